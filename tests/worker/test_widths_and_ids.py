from contextlib import closing

import numpy as np
import pytest
import scipy.sparse as sp

from askwise.service import ActiveLearner
from askwise.service.errors import InputError
from askwise.service.operations.configure import resize
from askwise.service.storage.archive import Archive, read_archive, write_archive
from askwise.service.storage.journal import Journal
from askwise.service.storage.output import OWN_STATE, Output
from support.stream import rows, truth

SMOKE = {"id": "smoke", "features": [1, 2]}


def examples(instances):
    return [{"instance": each, "labels": truth(each)} for each in instances]


def set_width(stream, width):
    with closing(Journal(stream.transport, stream.topics.journal)) as journal:
        journal.catch_up()
        return resize(journal, width)


def refused(stream):
    return [(letter["id"], letter["reason"]) for letter in stream.dead_letters()]


def test_the_commonest_width_among_examples_rules(stream):
    worker = stream.worker()
    stream.answer(*examples([SMOKE, *rows(0, 3)]))
    stream.drain(worker)
    assert (worker.ledger.width, refused(stream)) == (3, [("smoke", "wrong_width")])


def test_instances_that_were_only_seen_outvote_an_example(stream):
    worker = stream.worker()
    stream.send(rows(0, 5))
    stream.drain(worker)
    stream.answer(*examples([SMOKE]))
    stream.drain(worker)
    assert (worker.ledger.width, refused(stream)) == (None, [("smoke", "wrong_width")])


@pytest.mark.parametrize("model", ["kernel", "svm", "sklearn.linear_model:SGDClassifier"])
def test_a_new_width_is_the_way_out_of_a_smoke_test(stream, tmp_path, model):
    flags = {"budget": "100%", "model": model, "strategy": "random"}
    worker = stream.worker(**flags)
    stream.send(SMOKE | {"id": "asked"})
    stream.answer(*examples({"id": f"r{n}", "features": [n - 20, n % 3 - 1]} for n in range(40)))
    stream.drain(worker)
    stream.send(rows(100, 101))
    stream.drain(worker)
    assert "`askwise configure --width N`" in stream.dead_letters()[0]["error"]

    assert (set_width(stream, 3), set_width(stream, 3)) == ({"width": (2, 3)}, {})
    status = stream.status()
    assert (status["pending"], len(status["set_aside"])) == (0, 40)
    assert status["set_aside"]["r0"] == "it has 2 features where 3 are expected"
    stream.send(rows(100, 105))
    stream.answer(*examples(rows(0, 39)), {"id": "asked", "labels": []})
    stream.drain(worker)
    assert refused(stream)[1:] == [("asked", "wrong_width")]
    assert list(stream.status()["set_aside"]) == ["r39"]
    assert all(row["probabilities"] for row in stream.predictions())
    assert len(worker.ledger.pending) == 5

    write_archive(Output(tmp_path / "saved", OWN_STATE), Archive.of(worker.ledger, worker.trained))
    saved = read_archive(tmp_path / "saved").restore(worker.trained.pipeline)
    features = worker.trained.lessons.features(worker.trained.lessons.current())
    assert (len(features), saved.version) == (39, worker.trained.version)
    for other in (saved, stream.worker(**flags).trained):
        np.testing.assert_allclose(
            other.predict(features).probabilities,
            worker.trained.predict(features).probabilities,
            atol=1e-4,
        )


def test_setting_the_width_back_brings_the_answers_back(stream):
    worker = stream.worker()
    stream.answer(*examples(rows(0, 6)))
    for width, learned in [(3, 6), (7, 0), (3, 6)]:
        set_width(stream, width)
        stream.drain(worker)
        assert len(worker.trained.lessons.current()) == learned
        assert len(stream.status()["set_aside"]) == 6 - learned


@pytest.mark.parametrize("known_from", ["a query", "an earlier example", "the same poll"])
@pytest.mark.parametrize("id_place", ["instance", "answer"])
def test_a_known_id_with_other_content_is_a_dead_letter(stream, known_from, id_place):
    worker, first = stream.worker(budget="100%"), {"id": "x", "text": "it crashed"}
    if known_from == "a query":
        stream.send(first)
    else:
        stream.answer({"instance": first, "labels": ["bug"]})
    if known_from != "the same poll":
        stream.drain(worker)
    other = {"instance": {"text": "charged twice"}, "labels": ["billing"]}
    (other if id_place == "answer" else other["instance"])["id"] = "x"
    stream.answer(other)
    stream.drain(worker)
    assert refused(stream) == [("x", "reused_id")]
    assert (
        "'x' already stands for other features or another text" in stream.dead_letters()[0]["error"]
    )
    assert worker.ledger.examples.version == (known_from != "a query")


@pytest.mark.parametrize(
    "echo",
    [
        {"features": {"size": 0.1, "tags": ["a"]}, "text": "hi", "meta": {"seen": True}},
        {"features": {"tags": ["a"], "size": float(np.float32(0.1)), "none": None}},
        {"text": "hi"},
        {},
    ],
)
def test_an_answer_may_bring_the_instance_back_or_a_part_of_it(stream, echo):
    worker = stream.worker(budget="100%")
    stream.send({"id": "x", "features": {"size": 0.1, "tags": ["a"]}, "text": "hi"})
    stream.drain(worker)
    stream.answer({"id": "x", "instance": echo, "labels": ["bug"]})
    stream.drain(worker)
    assert (refused(stream), worker.ledger.examples.version) == ([], 1)


def test_the_learner_refuses_a_reused_id_and_learns_nothing_of_that_call():
    learner = ActiveLearner(["a"])
    learner.teach([1], [[1]], X=[[0, 1]])
    learner.teach([1], [[0]], X=sp.csr_array([[0.0, 1.0]]))
    for ids in ([2, 1], [2, 2]):
        with pytest.raises(InputError, match="already stands for other features"):
            learner.teach(ids, [[1], [1]], X=[[5, 5], [6, 6]])
    assert learner.model_version == 2
