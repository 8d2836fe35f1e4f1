"""Small messages that could stand for a great deal of memory."""

import numpy as np
import pytest

from askwise.models.features import Features
from askwise.models.features import features as feature_rows
from askwise.service import ActiveLearner
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance
from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings.fields import FieldMap
from askwise.service.transports.base import Record
from support.memory import allocating_under


def wide(seed, width=30_000):
    return {"features": np.random.default_rng(seed).integers(1, 9, width).tolist()}


@pytest.mark.slow
@pytest.mark.parametrize("examples", [0, 4])
def test_a_wide_vector_does_not_widen_the_texts_beside_it(stream, examples):
    worker = stream.worker(budget="5")
    stream.answer(*({"instance": wide(n), "labels": ["bug"][: n % 2]} for n in range(examples)))
    stream.drain(worker)
    stream.send([{"text": f"word{n}"} for n in range(3000)], wide(9))
    with allocating_under(400_000_000):
        stream.drain(worker)
    assert len(stream.predictions()) == 3001 and len(stream.queries()) == 5


@pytest.mark.parametrize("model", ["kernel", "svm", "lpbhn", "cbm", "river"])
def test_gaps_between_vectors_change_no_prediction(model, monkeypatch):
    X = [wide(n, 4) if n % 3 else {"text": f"word{n % 2}"} for n in range(40)]

    def probabilities():
        learner = ActiveLearner(["a", "b"], model=model, strategy="random")
        learner.teach(range(40), [["ab"[n % 2]] for n in range(40)], X=X)
        return learner.predict_proba(X)

    padded = probabilities()
    monkeypatch.setattr(feature_rows, "_MOST_PADDING", 0)
    np.testing.assert_allclose(probabilities(), padded, atol=1e-5)


def test_rows_with_gaps_are_joined_and_taken_like_an_array(monkeypatch):
    monkeypatch.setattr(feature_rows, "_MOST_PADDING", 0)
    text, gap = Instance("t", text="a"), [np.nan] * 2
    mixed = encode([text, Instance("v", np.array([1.0, 2]))])
    joined = Features.concat([encode([text]), mixed, Features.of([[3, 4]])])
    np.testing.assert_equal(np.asarray(joined.blocks["vector"]), [gap, gap, [1, 2], [3, 4]])
    taken = joined.take(np.array([3, 0, 2, 3])).blocks["vector"]
    np.testing.assert_equal(np.asarray(taken), [[3, 4], gap, [1, 2], [3, 4]])
    np.testing.assert_equal([taken[1], taken[2]], [gap, [1, 2]])


@pytest.mark.slow
@pytest.mark.parametrize("items", [[1] * 20_000, ["a"] * 20_000, dict.fromkeys(range(20_000), 1)])
def test_a_long_name_over_many_items_is_served_and_learned_at_every_start(stream, items):
    instance = {"features": {"n" * 100_000: items}}
    worker = stream.worker()
    stream.send(instance)
    stream.answer({"instance": instance, "labels": ["bug"]})
    with allocating_under(200_000_000):
        stream.drain(worker)
        assert stream.worker().trained.version == 1
    assert len(stream.predictions()) == 1 and not stream.dead_letters()


@pytest.mark.parametrize("width", [None, 1])
@pytest.mark.parametrize(
    ("item", "count", "cause"),
    [
        (b'{"features":[1]}', 100_001, "100,001 instances, over the limit of 100,000"),
        (b"{}", 3_000_000, "values, over the limit of 5,000,000"),
    ],
)
def test_a_record_of_too_many_parts_is_refused_whole(item, count, cause, width):
    values = [b"[%s]" % b",".join([item] * count), b'{"id": "next", "features": [1]}']
    records = [Record("t", 0, offset, 0, None, value) for offset, value in enumerate(values)]
    with allocating_under(100_000_000):
        batch, [fault] = InstanceReader(FieldMap(), 500_000).instances(records, width)
    assert batch.ids == ["next"] and fault.reason == "too_large" and cause in fault.error
