"""The README's examples, run as they are written."""

import re
import shlex

import pytest

from askwise.evaluation.measures import micro_f1
from support.backlog import texts, write_csv
from support.data import ROOT
from support.processes import Processes, wait_for
from support.public_topics import public_topics

README = (ROOT / "README.md").read_text(encoding="utf-8")


def example(language, containing):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", README, re.DOTALL | re.MULTILINE)
    (block,) = [block for block in blocks if containing in block]
    return block


@pytest.fixture
def processes(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKWISE_HTTP", "off")  # the default port may be taken
    with Processes(tmp_path) as processes:
        yield processes


def wait_for_two_answers(processes, *stream):
    expected = {"seen": 4, "asked": 2, "answered": 2}
    wait_for(lambda: expected.items() <= processes.status(*stream).items(), expected)


@pytest.mark.slow
def test_the_three_commands(processes, tmp_path):
    (tmp_path / "tickets.jsonl").write_text(example("json", "t-1"))
    lines = example("sh", "askwise serve").splitlines()
    worker, oracle, sender = [
        processes.askwise(*shlex.split(line, comments=True)[1:]) for line in lines
    ]
    sender.finish()
    worker.wait_for_log("serving stream")
    wait_for_two_answers(processes)
    worker.stop()
    oracle.stop()


@pytest.mark.slow
def test_the_commands_for_a_file(processes, tmp_path):
    write_csv(tmp_path / "tickets.csv", ["text"], zip(texts(300)))
    (tmp_path / "mine.py").write_text(
        "def bug(q): return ['bug'] * ('crash' in str(q['instance']))"
    )
    label, review = (
        shlex.split(line, comments=True)[1:] for line in example("sh", "askwise label").splitlines()
    )
    assert "f1>=0.9 is met" in processes.askwise(*label, "--oracle", "mine:bug").finish()
    assert "Unanswered rows" in processes.askwise(*review).finish()


def test_the_python_example():
    names = {}
    exec(example("python", "ActiveLearner"), names)
    learner, X, Y = names["learner"], names["X"], names["Y"]
    assert learner.model_version == 100
    assert micro_f1(Y, learner.predict(X)) > micro_f1(Y, Y * 0 + 1) + 0.1


def test_the_producer_and_the_oracle(processes, kafka_broker, stream_name):
    def here(text):
        text = text.replace('"askwise.', f'"{stream_name}.').replace('"me"', f'"{stream_name}"')
        return text.replace("localhost:9092", kafka_broker)

    producer, oracle = example("python", "askwise.instances"), example("python", "KafkaConsumer")
    assert max(len(code.splitlines()) for code in (producer, oracle)) <= 10
    serve = re.search(r"`askwise (serve --broker [^`]+)`", README)[1]
    worker = processes.askwise(*here(serve).split(), "--name", stream_name)
    worker.wait_for_log("serving stream")
    processes.python("-c", here(oracle))
    processes.python("-c", here(producer)).finish()
    wait_for_two_answers(processes, "--broker", kafka_broker, "--name", stream_name)
    worker.stop()

    truth = {"t-0": ["billing"], "t-1": ["bug"], "t-2": ["billing", "bug"], "t-3": []}
    with public_topics(kafka_broker, stream_name) as public:
        assert [answer["labels"] == truth[answer["id"]] for answer in public.answers()] == [
            True
        ] * 2
        (batch,) = public.messages(public.topics.predictions)
    assert [each["id"] for each in batch["predictions"]] == list(truth)
