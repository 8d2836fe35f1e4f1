import json

import pytest

from askwise.service.worker.metrics import Metrics
from support.stream import rows

BAD_INSTANCES = [
    (b'{"id":"x","features":[1,NaN,3]}', "not_finite", "features[1] is NaN"),
    (b'{"id":"x","features":[1,2,-Infinity]}', "not_finite", "features[2] is infinite"),
    (b'{"id":"x","features":[1e999,2,3]}', "not_finite", "features[0] is infinite"),
    (b'{"id":"x","features":[1,2,1%s]}' % (b"0" * 400), "not_finite", "features[2] is beyond"),
    (b'{"id":"x","features":{"a":{"b":NaN}}}', "not_finite", "features['a']['b'] is NaN"),
    (b'{"id":"x","text":"a","meta":{"a":[NaN]}}', "not_finite", "meta['a'][0] is NaN"),
    (b'{"id":"x","features":[1,2]}', "wrong_width", "2 values where 3 are expected"),
    (b'{"id":"x","features":[1,"2",3]}', "invalid_instance", "features[1] must be a number"),
    (b'{"id":"x","features":"1,2,3"}', "invalid_instance", "must be a list or an object"),
    (b'{"id":"x","text":7}', "invalid_instance", "text must be a string"),
    (b'{"id":"x","meta":{}}', "invalid_instance", "needs features or text"),
    (b'{"id":"x","text":"caf\xe9"}', "invalid_utf8", "text is not valid UTF-8 at character 3"),
    (b'{"id":"x","features":{"\\ud800":1}}', "invalid_utf8", "a name in features"),
    (b'{"id":"x","text":"%s"}' % (b"a" * 600_000), "too_large", "over the limit of 500,000"),
    (b'{"id":"x","text":"","meta":{"a":%s}}' % (b"[" * 40 + b"]" * 40), "too_deep", "over 32"),
    (b'{"id":"x","text":"","meta":{"a":%s}}' % (b"[" * 9999 + b"]" * 9999), "too_deep", "meta"),
    (b'{"id":1.5,"text":"a"}', "invalid_id", "string or an integer"),
    (b'{"id":"","text":"a"}', "invalid_id", "1 to 1000 characters"),
    (b"null", "invalid_instance", "an object, not null"),
]
BAD_RECORDS = [
    (None, "invalid_json", "the record is null"),
    (b"", "invalid_json", "the record is empty"),
    (b'{"instances": [{"id": ', "invalid_json", "line 1 column 23"),
    (b"\xff\xfe{\x00", "invalid_utf8", "at byte 0"),
    (b"[" * 100_000, "too_deep", "nested"),
    (b"42", "invalid_instance", "not a number"),
]
BAD_ANSWERS = [
    ({"id": "nobody", "labels": []}, "unknown_id", "'nobody' was never asked for"),
    ({"id": "r0", "labels": ["bugs"]}, "unknown_label", "did you mean 'bug'"),
    ({"id": "r0", "labels": {"bug": "yes"}}, "invalid_answer", "object of true and false"),
    ({"id": "r0", "labels": "bug"}, "invalid_answer", "list of names"),
    ({"id": "r0", "labels": {"bug": True, "BUG": False}}, "invalid_answer", "both true and false"),
    ({"id": "r0", "labels": ["bug"], "skip": True}, "invalid_answer", "not both"),
    ({"id": "r0", "labels": [], "annotator": 5}, "invalid_answer", "annotator"),
    ({"id": "r0", "labels": [], "annotator": "\ud800"}, "invalid_answer", "annotator"),
    ({"id": "r0"}, "invalid_answer", 'needs "labels"'),
    ({"labels": []}, "invalid_answer", "needs an id"),
    ({"id": "s", "labels": [], "instance": {"features": [1]}}, "wrong_width", "1 values where 3"),
    ({"id": "s", "labels": [], "instance": {"text": "a" * 600_000}}, "too_large", "instance: "),
    ([], "invalid_answer", "one object"),
    (None, "invalid_json", "null"),
]


def assert_letters(letters, cases):
    assert [letter["reason"] for letter in letters] == [reason for _, reason, _ in cases]
    for letter, (_, _, words) in zip(letters, cases, strict=True):
        assert words in letter["error"]


def test_a_bad_instance_is_a_dead_letter_and_its_batch_is_served(each_stream):
    metrics = Metrics()
    worker = each_stream.worker(metrics=metrics)
    for n, (bad, _, _) in enumerate(BAD_INSTANCES):
        before, after = (json.dumps(row).encode() for row in rows(2 * n, 2 * n + 2))
        each_stream.send(b'{"instances":[%s,%s,%s]}' % (before, bad, after))
    each_stream.drain(worker)
    letters = sorted(each_stream.dead_letters(), key=lambda letter: letter["offset"])
    assert_letters(letters, BAD_INSTANCES)
    assert all(letter["error"].startswith("instances[1]: ") for letter in letters)
    assert letters[0] | {"error": ""} == {
        "topic": each_stream.topics.instances,
        "partition": 0,
        "offset": 0,
        "id": "x",
        "reason": "not_finite",
        "error": "",
        "original": '{"id": "x", "features": [1, NaN, 3]}',
        "truncated": False,
    }
    served = [row["id"] for row in rows(0, 2 * len(BAD_INSTANCES))]
    assert [row["id"] for row in each_stream.predictions()] == served
    assert metrics.registry.get_sample_value("askwise_instances_total") == len(served)
    sample = ("askwise_dead_letters_total", {"reason": "too_deep"})
    assert metrics.registry.get_sample_value(*sample) == 2


def test_a_bad_record_is_a_dead_letter_and_the_worker_goes_on(each_stream):
    worker = each_stream.worker()
    each_stream.send(*(record for record, _, _ in BAD_RECORDS), rows(0, 1))
    each_stream.drain(worker)
    assert_letters(each_stream.dead_letters(), BAD_RECORDS)
    assert len(each_stream.predictions()) == 1


def test_a_bad_answer_is_a_dead_letter(stream):
    worker = stream.worker(budget="100%")
    stream.send(rows(0, 1))
    stream.drain(worker)
    stream.answer(*(answer for answer, _, _ in BAD_ANSWERS), {"id": "r0", "labels": [" Bug"]})
    stream.drain(worker)
    assert_letters(stream.dead_letters(), BAD_ANSWERS)
    assert worker.trained.version == 1


def test_what_is_unusual_but_valid_is_served(stream):
    worker = stream.worker(budget="100%")
    unusual = [
        {"id": 10**30, "features": [None, True, 2], "unknown": 1, "meta": {"n": 10**30}},
        {"features": {"tags": ["a"], "price": None, "user": {"age": 3}}, "text": "日本語"},
        {"id": "empty", "text": ""},
    ]
    stream.send(b"\xef\xbb\xbf" + json.dumps(unusual).encode(), [])
    stream.drain(worker)
    ids = [str(10**30), "test.instances-0-0-1", "empty"]
    assert [row["id"] for row in stream.predictions()] == ids
    assert stream.predictions()[0]["meta"] == {"n": 10**30}
    queries = {query["id"]: query["instance"] for query in stream.queries()}
    assert queries[ids[0]]["features"] == [None, 1, 2]
    assert queries[ids[1]] == {"id": ids[1], **unusual[1]}
    stream.answer(*({"id": id_, "labels": ["bug"]} for id_ in [10**30, *ids[1:]]))
    stream.drain(worker)
    assert (worker.trained.version, stream.dead_letters()) == (3, [])


def test_a_first_record_of_the_wrong_width_does_not_set_the_width(stream):
    worker = stream.worker()
    for batch in ({"id": "odd", "features": [1]}, rows(0, 5), {"features": [1]}, rows(5, 30)):
        stream.send(batch)
        stream.drain(worker)
    assert worker.ledger.width == 3
    assert [letter["offset"] for letter in stream.dead_letters()] == [2]


@pytest.mark.parametrize("filler", [b"\x01", b"\xff"])
def test_an_original_is_cut_to_fit(stream, filler):
    worker = stream.worker()
    stream.send(filler * 900_000)
    stream.drain(worker)
    [letter] = stream.dead_letters()
    assert letter["truncated"] and 100_000 < len(letter["original"]) < 900_000


def test_rule_1_no_instance_is_chosen_that_the_journal_cannot_take(each_stream):
    worker = each_stream.worker(budget="100%", max_instance_bytes=10**8)
    room = each_stream.transport.max_record_bytes(each_stream.topics.journal)
    each_stream.send(*({"id": n, "text": "a" * (room - n)} for n in (100, 20_000)))
    each_stream.drain(worker)
    assert [letter["id"] for letter in each_stream.dead_letters()] == ["100"]
    assert [query["id"] for query in each_stream.queries()] == ["20000"]
