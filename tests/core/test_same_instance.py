import numpy as np
import pytest

from askwise.service.core.instance import Instance, SparseVector, content_key, is_part_of, is_same


def instance(**fields):
    return Instance.from_json(fields, "a")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"text": "Hi\r\n\r\nit  broke "}, {"text": "it broke\n\nHi", "meta": {"n": 1}}, True),
        ({"features": {"a": 2, "b": "X"}}, {"features": {"b": "x", "a": 2.0}}, True),
        ({"features": [2, None]}, {"features": [2.0, None]}, True),
        ({"text": "Hi", "features": {"bug": 1}}, {"text": "Hi"}, True),
        ({"text": "Hi", "features": {"age": 7}}, {"text": "Hi"}, False),
        ({"text": "Hi"}, {"text": "Ho"}, False),
        ({"text": ""}, {"text": "Ho"}, False),
        ({"features": {"a": 1}}, {"features": {"a": 0}}, False),
        ({"features": [1, 2]}, {"features": [1, 2, 0]}, False),
    ],
)
def test_the_comparison_and_the_stored_key_agree(one, other, same):
    assert is_same(instance(**one), instance(**other)) is same
    assert (content_key(one) == content_key(other)) is same


def test_a_vector_may_be_sparse_or_in_single_precision():
    sparse = SparseVector(3, np.array([1]), np.array([0.1], dtype=np.float32))
    assert is_same(Instance("a", sparse), instance(features=[0, 0.1, 0]))
    assert not is_same(Instance("a", sparse), instance(features=[0, 0.1001, 0]))


def test_an_oracle_may_send_back_a_part_but_no_other():
    known = instance(text="Hi", features={"vip": 1})
    assert is_part_of(instance(text="Hi"), known)
    assert is_part_of(instance(features={"vip": 1}), known)
    assert not is_part_of(instance(features={"vip": 0}), known)
    assert not is_part_of(instance(text="Ho"), known)


def test_the_stored_key_never_changes():
    row = {"text": "b\n\na", "features": {"z": " É ", "n": 3, "flag": 1}}
    assert content_key(row) == '[[["n","z"],[3.0,"é"]],"a\\n\\nb"]'.encode()
