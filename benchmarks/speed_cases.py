"""What speed.py times.

A case is a generator. Given a contender and the sizes, it yields a cost for each size, or the
costs of several steps by name. What it does before its first measurement is not timed.
"""

import csv
import json
import re
import shutil
import time
from collections.abc import Callable
from contextlib import closing, contextmanager
from functools import cache
from itertools import count, islice
from typing import NamedTuple

from live import BATCH, live_stream
from openpyxl import Workbook
from speed_contender import cost_so_far
from speed_data import TAUGHT, saved
from speed_timer import in_calls
from typer.main import get_command

from askwise.cli.main import app
from askwise.service.core.instance import Instance
from askwise.service.core.state.entries import (
    Answered,
    Asked,
    Erased,
    Progress,
    Source,
    encode_entry,
)
from askwise.service.core.state.taking_back import id_digests
from askwise.service.settings import Settings, Topics
from askwise.service.transports import connect
from askwise.service.transports.base import Outgoing
from askwise.service.transports.reading import scan

ERASURES = 20
PAGE_ANSWERS = 20
NEVER_PAUSE = "--max-pending", "1000000"  # for streams whose queries nobody answers


class Case(NamedTuple):
    name: str
    size: int | None  # the usual one
    unit: str
    run: Callable
    is_new: bool = False  # the release lacks it
    peer: tuple[str, str] | None = None  # a function of speed_timer.py, and its data
    rounds: int = 1


def texts(who, name="comments"):
    return saved(who.folder.parent, name)


def labels(who, name="comments"):
    return "--labels", ",".join(texts(who, name).labels)


def in_python(function, data):
    return lambda who, sizes: (who.time(function, data, size) for size in sizes)


def table(who, size, suffix="csv", name="comments", first=TAUGHT, labelled=False):
    """A file of texts, which the contender has to itself."""
    data, path = texts(who, name), who.folder / f"{name}-{first}-{size}-{labelled}.{suffix}"
    rows = [["id", "text", *["labels"] * labelled]]
    for n in range(first, first + size):
        text = re.sub(r"[\0-\x1f]", " ", data.text(n))  # a workbook holds no control character
        rows.append([n, text, *["|".join(data.answer(n))] * labelled])
    if suffix == "csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    elif not path.exists():
        sheet = (book := Workbook(write_only=True)).create_sheet()
        list(map(sheet.append, rows))
        book.save(path)
    return path


_names = count()


def new(suffix):
    return f"new-{next(_names)}.{suffix}"


def every_help(who, sizes):
    commands = get_command(app).commands
    names = ["", *commands, *(f"oracle {name}" for name in commands["oracle"].commands)]
    return (max(who.run(*name.split(), "--help") for name in names) for _ in sizes)


def own_help(who, sizes):
    return (who.run("label", "--help") for _ in sizes)


def sending(suffix):
    return lambda who, sizes: (
        who.run("send", table(who, size, suffix), "--broker", new("db")) for size in sizes
    )


def predicting(suffix):
    return lambda who, sizes: (
        who.run("predict", table(who, size, suffix), "--model", who.model, "--out", new(suffix))
        for size in sizes
    )


def evaluating(who, sizes):
    for size in sizes:
        yield who.run("evaluate", table(who, size, labelled=True), "--model", who.model)


def label(who, rows, *flags, oracle="oracle"):
    file, state = table(who, rows, name="intents", first=0), ("--state", new("labelling"))
    flags += (*labels(who, "intents"), "--oracle", f"speed_data:{oracle}", "--embedding", "off")
    return who.run("label", file, *state, "--out", new("csv"), *flags)


def labelling(*flags, oracle="oracle"):
    return lambda who, sizes: (
        label(who, 3000, "--budget", size, *flags, oracle=oracle) for size in sizes
    )


def labelling_until(who, sizes):
    return (label(who, size, "--until", "f1>=0.9", "--budget", size) for size in sizes)


@cache
def _first_entry(who):
    settings = Settings(broker=str(who.folder / new("db")))
    with who.serving(
        "serve", "--broker", settings.broker, *labels(who), "--budget", "5%"
    ) as worker:
        worker.request("/readyz")
    with connect(settings) as log, closing(scan(log, Topics.of(settings).journal)) as records:
        return next(records).value


def _entries(data, answers, erasures):
    """The erasures are spread evenly, and each is of an instance from half as long ago."""
    guess = {label: 0.01234 * (10 - at) for at, label in enumerate(data.labels[:10])}
    erase_at = {answers * (at + 1) // erasures for at in range(erasures)}
    for n in range(1, answers + 1):
        instance, present = Instance(str(n), text=data.text(n)), tuple(data.answer(n))
        progress = {0: Progress(20 * n, 20 * n)}
        yield Asked(instance, "strategy", 0.5, 0, progress, 1, n - 1, present[:1], guess)
        yield Answered(instance.id, "oracle", Source(n, 0, n), 1, present, None)
        if n in erase_at:
            yield Erased(id_digests([str(n // 2)]))


@cache
def stream(who, answers, erasures=0):
    """The flags for an embedded log with so many answered queries, in the contender's format."""
    settings, first = Settings(broker=str(who.folder / new("db"))), _first_entry(who)
    topics, version = Topics.of(settings), first.partition(b",")[0] + b","
    entries = map(encode_entry, _entries(texts(who), answers, erasures))
    values = [first, *(version + entry.partition(b",")[2] for entry in entries)]
    with connect(settings) as log:
        log.ensure_topics(topics.specs())
        log.publish([Outgoing(topics.journal, value, partition=0) for value in values])
    return "--broker", settings.broker


def on_stream(*words, out=None, erasures=0):
    return lambda who, sizes: (
        who.run(*words, *([new(out)] if out else []), *stream(who, size, erasures))
        for size in sizes
    )


def restarting(who, sizes):
    for size in sizes:
        costs, log = {}, shutil.copy(stream(who, size)[1], who.folder / new("db"))
        for step in ("replay", "from a snapshot"):
            with who.serving("serve", "--broker", log) as worker:
                worker.request("/readyz")
                costs[step] = cost_so_far(worker.process)
                worker.process.terminate()  # which saves the snapshot
                worker.process.wait()
        yield costs


def _instances(data, numbers):
    return [{"id": str(number), "text": data.text(number)} for number in numbers]


def posting(at_once, path="/predict"):
    def case(who, sizes):
        numbers, costs = count(TAUGHT), {}
        with who.serving("predict", "--model", who.model) as server:
            server.request(path, _instances(texts(who), [0]))
            for size in sizes:
                with server.timed(costs, ""):
                    for _ in range(-(-size // at_once)):
                        server.request(path, _instances(texts(who), islice(numbers, at_once)))
                yield costs[""]

    return case


def _rows_taken_in(state):
    settings = Settings(broker=str(state / "askwise.db"))
    topics = Topics.of(settings)
    with connect(settings) as log:
        positions = log.committed(topics.group("workers"), topics.instances)
    return sum(json.loads(position.metadata)["seen"] for position in positions.values())


def _hold(page, held, wanted):
    """With all open queries held, the next one is chosen after the last answer."""
    while len(held) < wanted:
        form = {"annotator": "benchmark", "keep": [{"id": id_} for id_ in held], "count": 4}
        held += [query["id"] for query in json.loads(page.request("/api/lease", form))["queries"]]
        time.sleep(0.02)


def annotating(who, sizes):
    for size in sizes:
        costs, held, state = {}, [], who.folder / new("labelling")
        flags = *labels(who), "--no-browser", "--embedding", "off", "--out", new("csv")
        with who.serving("label", table(who, size), "--state", state, *flags) as page:
            _hold(page, held, 1)
            costs["to the first query"] = cost_so_far(page.process)
            while _rows_taken_in(state) < size:
                time.sleep(0.2)
            costs["to the last row read"] = cost_so_far(page.process)
            with page.timed(costs, f"{PAGE_ANSWERS} answers"):
                for _ in range(PAGE_ANSWERS):
                    answer = {"id": held[0], "labels": texts(who).answer(held.pop(0))}
                    page.request("/api/answers", {"annotator": "benchmark", "answers": [answer]})
                    _hold(page, held, 4)
        yield costs


def listing(who, sizes):
    for size in sizes:
        costs, flags = {}, (*labels(who), "--no-browser", "--embedding", "off")
        flags += "--state", new("labelling"), "--out", new("csv")
        with who.serving("label", table(who, size), *flags) as page:
            _hold(page, [], 1)
            for step, words in ("sorted", ""), ("a search", "the"):
                form = {"show": "all", "words": words}
                with page.timed(costs, step):
                    while json.loads(page.request("/api/rows", form))["unfinished"]:
                        time.sleep(0.2)
            with page.timed(costs, "20 pages"):
                for _ in range(20):
                    page.request("/api/rows", {"show": "all"})
        yield costs


class TextTask:
    """For `live_stream`."""

    def __init__(self, data):
        self.data, self.labels, self.answer = data, data.labels, data.answer

    def record(self, first):
        return json.dumps(_instances(self.data, range(first, first + BATCH))).encode()

    def teach(self, live, numbers):
        for part in in_calls(numbers):
            examples = (
                {"id": f"e-{n}", "instance": {"text": self.data.text(n)}, "labels": self.answer(n)}
                for n in part
            )
            live.transport.publish(
                [Outgoing(live.topics.labels, json.dumps(each).encode()) for each in examples]
            )
        live.wait_for_version(numbers.stop)


@contextmanager
def _worker(who, name, *flags):
    with live_stream(TextTask(texts(who, name)), who.broker) as live:
        worker = live.start_worker(*flags, python=who.python)
        live.wait_for_partitions()
        yield live, worker


def serving(*flags):
    def case(who, sizes):
        with _worker(who, "comments", "--budget", "5%", *NEVER_PAUSE, *flags) as (live, worker):
            live.task.teach(live, range(TAUGHT))
            live.sent = TAUGHT
            live.feed(BATCH, answering=False)
            for size in sizes:
                before = cost_so_far(worker)
                live.feed(size, answering=False)
                yield cost_so_far(worker).since(before)

    return case


def from_the_start(work, name, *flags):
    def case(who, sizes):
        for size in sizes:
            with _worker(who, name, *flags) as (live, worker):
                before = cost_so_far(worker)
                work(live, size)
                cost = cost_so_far(worker).since(before)
            yield cost

    return case


def _python(name, size, unit, function, data, peer=None, **rest):
    run = in_python(function, data)
    return Case(f"python/{name}", size, unit, run, peer=peer and (peer, data), **rest)


_learning = from_the_start(lambda live, size: live.task.teach(live, range(size)), "comments")
_cascading = from_the_start(lambda live, size: live.feed(size), "reuters", "--agreement", "0.9")
_FASTTEXT = "fasttext", "comments"
CASES = [
    _python("predict-short", 1000, "texts", "predict", "comments", "fasttext", rounds=5),
    _python("predict-long", 200, "texts", "predict", "reuters", "fasttext", rounds=3),
    _python("predict-one", 30, "calls", "predict_singly", "comments", "fasttext_singly", rounds=3),
    _python("predict-dense", 1000, "rows", "predict", "scene", "wabbit", rounds=5),
    _python("predict-sparse", 1000, "rows", "predict", "bibtex", "wabbit", rounds=3),
    _python("predict-frame", 1000, "rows", "predict_frame", "comments", is_new=True, rounds=3),
    _python("query", 1000, "texts", "query", "comments", rounds=3),
    _python("teach-text", 300, "answers", "teach", "comments"),
    _python("teach-dense", 200, "answers", "teach", "scene", "wabbit_teach"),
    _python("label-until", 300, "texts", "label_until", "intents", is_new=True),
    _python("cascade", 300, "texts", "cascade", "reuters", is_new=True),
    _python("evaluate", 1000, "texts", "evaluate", "comments", is_new=True),
    _python("explain", 5, "texts", "explain", "comments"),
    _python("save-load", 100, "answers", "save_and_load", "comments", rounds=3),
    Case("command/help", None, "", own_help, rounds=3),
    Case("command/slowest-help", None, "", every_help, is_new=True),
    Case("command/send", 10_000, "rows", sending("csv")),
    Case("command/predict", 10_000, "rows", predicting("csv"), peer=_FASTTEXT),
    Case("command/predict-xlsx", 2000, "rows", predicting("xlsx"), is_new=True),
    Case("command/evaluate", 2000, "rows", evaluating, is_new=True),
    Case("command/label", 100, "answers", labelling()),
    Case(
        "command/label-single",
        100,
        "answers",
        labelling("--single-label", oracle="first_label"),
        is_new=True,
    ),
    Case("command/label-until", 300, "rows", labelling_until, is_new=True),
    Case("command/status", 2000, "answers", on_stream("status")),
    Case("command/status-erased", 2000, "answers", on_stream("status", erasures=ERASURES)),
    Case("command/export", 2000, "answers", on_stream("export", out="csv")),
    Case("command/backup", 2000, "answers", on_stream("backup", out="backup")),
    Case("command/review", 200, "answers", on_stream("review")),
    Case("command/restart", 2000, "answers", restarting),
    Case("http/one", 50, "requests", posting(1)),
    Case("http/batch", 2000, "texts", posting(100)),
    Case("page/annotate", 10_000, "rows", annotating),
    Case("page/rows", 10_000, "rows", listing, is_new=True),
    Case("kafka/predict", 5000, "texts", serving()),
    Case("kafka/results", 5000, "texts", serving("--results"), is_new=True),
    Case("kafka/learn", 500, "examples", _learning),
    Case("kafka/cascade", 300, "texts", _cascading, is_new=True),
]
