"""How long a person waits for `askwise label` on a large sorted file, and its peak memory."""

import argparse
import atexit
import csv
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from importlib.resources import files
from pathlib import Path

import numpy as np
from measuring import heading, row

from askwise.service.settings import Settings, Topics
from askwise.service.transports import connect


def tickets():
    with (files("askwise.evaluation") / "tickets.csv").open(encoding="utf-8") as file:
        return sorted(csv.DictReader(file), key=lambda ticket: ticket["labels"])


def write(path, count):
    """The tickets in the order of their labels, each many times over with other last words."""
    known, rng = tickets(), random.Random(0)
    words = sorted({word for ticket in known for word in re.findall(r"[a-z]+", ticket["text"])})
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text"])
        for number in range(count):
            text = known[number * len(known) // count]["text"]
            writer.writerow([number, f"{text} {' '.join(rng.choices(words, k=3))} {number}"])


class Sitting:
    """The command, and an annotator who holds every open query, so that a new one is fresh."""

    def __init__(self, path, *flags):
        self.began, self.held = np.array([time.monotonic(), 0]), []
        command = [sys.executable, "-m", "askwise.cli", "label", path, "--no-browser", *flags]
        command += ["--embedding", "off"]
        output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, **output)
        atexit.register(self.process.kill)
        said = ""
        for line in self.process.stderr:
            said += line
            if found := re.match(r"Answer at http://(\S+)", line):
                self.page = HTTPConnection(found[1])
                break
        else:
            sys.exit(said)
        self.hold(1)
        self.first_query = self.clocks() - self.began

    def clocks(self):
        """The wall clock, and the command's CPU time, which a busy machine stretches far less."""
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return np.array([time.monotonic(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")])

    def post(self, route, **body):
        while True:
            form = json.dumps(body if route == "rows" else {"annotator": "benchmark", **body})
            self.page.request("POST", f"/api/{route}", form, {"Content-Type": "application/json"})
            reply = self.page.getresponse()
            content = reply.read()
            self.page.close()  # or the server would, during a long pause
            if reply.status != 503:
                return json.loads(content)

    def hold(self, count):
        while len(self.held) < count:
            leased = self.post("lease", keep=[{"id": id_} for id_ in self.held], count=4)
            self.held += [query["id"] for query in leased["queries"]]

    def answer(self, labels_of):
        """The row's number, and the seconds until the query that takes its place."""
        id_, start = self.held.pop(0), self.clocks()
        self.post("answers", answers=[{"id": id_, "labels": labels_of(int(id_))}])
        self.hold(4)
        return int(id_), self.clocks() - start

    def stop(self, write):
        """The seconds that it takes to end, and the sitting's peak megabytes."""
        start = self.clocks()
        self.process.send_signal(signal.SIGTERM if write else signal.SIGKILL)
        said = self.process.stderr.read()
        _, status, usage = os.wait4(self.process.pid, 0)
        if write and status:
            sys.exit(said)
        end = np.array([time.monotonic(), usage.ru_utime + usage.ru_stime])
        return end - start, usage.ru_maxrss / 1024


def look_at_results(sitting):
    """As the page does, which asks again every second until the list is complete."""
    waits = []

    def complete(**filters):
        start = sitting.clocks()
        while True:
            asked = sitting.clocks()
            found = sitting.post("rows", show="all", **filters)
            waits.append(1000 * (sitting.clocks() - asked))
            if not (found["unfinished"] or "").startswith("Search" if filters else "Sort"):
                return sitting.clocks() - start
            time.sleep(1)

    row("seconds until Results has sorted every row", shown(complete(), ".0f"))
    row("seconds to search for a rare word", shown(complete(words="kettle", label=0)))
    row("seconds to search for a common word", shown(complete(words="the")))
    row("ms to a page of Results meanwhile, median", shown(np.median(waits, axis=0), ".0f"))
    again = [1000 * complete() for _ in range(9)]
    row("ms to a page of Results after that, median", shown(np.median(again, axis=0), ".0f"))


def rows_taken_in(path):
    settings = Settings(broker=f"{path}.labelling/askwise.db")
    topics = Topics.of(settings)
    with connect(settings) as transport:
        positions = transport.committed(topics.group("workers"), topics.instances)
    return sum(json.loads(position.metadata)["seen"] for position in positions.values())


def shown(seconds, form=".1f"):
    return f"{seconds[0]:{form}} ({seconds[1]:{form}})"


def measure(path, count, args):
    known = [list(filter(None, ticket["labels"].split("|"))) for ticket in tickets()]
    names = ",".join(sorted({name for labels in known for name in labels}))
    write(path, count)
    sitting = Sitting(path, "--labels", names, "--budget", str(count))
    row("seconds to the first query", shown(sitting.first_query))
    asked, loads = [], []

    def answer():
        number, wait = sitting.answer(lambda number: known[number * len(known) // count])
        asked.append(number / count)
        loads.append(os.getloadavg()[0])
        return 1000 * wait

    def show(when, waits):
        for name, share in (("median", 50), ("p95", 95)) if waits else ():
            figures = shown(np.percentile(waits, share, axis=0), ".0f")
            row(f"ms to a fresh query, {name} of {len(waits)} {when}", figures)

    waits = []
    while rows_taken_in(path) < count:
        time.sleep(args.pause)
        waits.append(answer())
    row("seconds until every row is taken in", shown(sitting.clocks() - sitting.began, ".0f"))
    show("until then", waits)
    show("after that", [answer() for _ in range(args.answers)])
    row("queries from each fifth", ", ".join(map(str, np.histogram(asked, 5, (0, 1))[0])))
    look_at_results(sitting)
    writing, peak = sitting.stop(args.output)
    if args.output:
        row("seconds to write the output", shown(writing, ".0f"))
    row("peak memory, MB", f"{peak:.0f}")
    row("the machine's mean load", f"{np.mean(loads):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--pause", type=float, default=3, help="between answers, in seconds")
    parser.add_argument("--answers", type=int, default=60, help="once every row is taken in")
    parser.add_argument("--output", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    for count in args.rows:
        heading(f"{count:,} rows", "wall clock (CPU time)")
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder, "tickets.csv"), count, args)


if __name__ == "__main__":
    main()
