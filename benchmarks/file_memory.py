"""Peak memory of `askwise send`, for a file and for one ten times larger, in each format."""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from importlib.resources import files
from itertools import cycle, islice
from pathlib import Path

from askwise.service.storage.output import OWN_STATE, Output

FORMATS = ("csv", "jsonl", "json", "parquet", "xlsx")


def tickets(count):
    with (files("askwise.evaluation") / "tickets.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for number, row in enumerate(islice(cycle(rows), count)):
        yield row | {"id": f"t-{number}", "text": f"{row['text']} Order {number}."}


def write(path, count):
    rows, names = tickets(count), ["id", "text", "labels"]
    if path.suffix == ".xlsx":
        from openpyxl import Workbook

        book = Workbook(write_only=True)
        sheet = book.create_sheet()
        for cells in (names, *(list(row.values()) for row in rows)):
            sheet.append(cells)
        book.save(path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(list(rows)))
    else:
        from askwise.service.files.writing import write_lines, write_table

        if path.suffix == ".jsonl":
            write_lines(Output(path, OWN_STATE), rows)
        else:
            write_table(Output(path, OWN_STATE), dict.fromkeys(names, str), rows)


def send(path):
    """Peak megabytes and CPU seconds of the process."""
    command = [sys.executable, "-m", "askwise.cli", "send", path, "--broker", f"{path}.db"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"sending {path.name} failed")
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return usage.ru_maxrss / unit, usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="in the smaller file")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--write", type=Path, help="only write this file")
    given = parser.parse_args()
    if given.write:
        write(given.write, given.rows)
        return
    print(f"| format | {given.rows:,} rows | {10 * given.rows:,} rows | ratio | rows a second |")
    print("|---|---|---|---|---|")
    for format in given.formats:
        peaks = []
        with tempfile.TemporaryDirectory() as folder:
            for count in (given.rows, 10 * given.rows):
                path = Path(folder) / f"{count}.{format}"
                # In another process, as a child's peak starts from its parent's size.
                writer = [sys.executable, __file__, "--rows", str(count), "--write", path]
                subprocess.run(writer, check=True)
                peak, seconds = send(path)
                peaks.append(peak)
        small, large = peaks
        cells = f"{small:.0f} MB | {large:.0f} MB | {large / small:.2f} | {count / seconds:,.0f}"
        print(f"| {format} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
