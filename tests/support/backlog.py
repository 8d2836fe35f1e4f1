"""Files for `askwise label`, and sittings on them."""

import csv
import json
from pathlib import Path

from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.settings import Settings
from askwise.service.storage.journal import ledger_of

WORDS = {"billing": "invoice", "bug": "crash", "praise": "thanks"}
LABELS = ",".join(WORDS)
BY_KEYWORD = ("--oracle", "support.backlog:by_keyword")


def truth(text):
    return [name for name, word in WORDS.items() if word in text]


def by_keyword(query):
    return truth(query["instance"]["text"])


def nothing(query):
    return []


def broken(query):
    raise ConnectionError("no route")


def texts(count, start=0):
    words = [*WORDS.values(), "hello"]
    return [f"about the {words[n % 4]} of customer c{n}" for n in range(start, start + count)]


def write_csv(path, header, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def run(*arguments, exit_code=0):
    """Left to itself, `label` would fetch an embedding, and serve its page until it is stopped."""
    env = {"ASKWISE_EMBEDDING": "off"} if arguments[0] == "label" else None
    if env and "--no-browser" not in arguments:
        env["ASKWISE_WEB_HTTP"] = "off"
    result = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def label(*arguments, exit_code=0):
    """One sitting in this process. Returns all that it printed."""
    return run("label", *arguments, exit_code=exit_code).output


def broker(file):
    return f"{file}.labelling/askwise.db"


def ledger(file):
    return ledger_of(Settings(broker=broker(file)))


def status(file):
    return json.loads(
        CliRunner().invoke(app, ["status", "--json", "--broker", broker(file)]).stdout
    )
