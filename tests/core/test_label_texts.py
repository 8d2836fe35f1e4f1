"""What names, descriptions and keywords do in Python, and the file that holds them."""

import numpy as np
import pytest

from askwise.service import ActiveLearner
from askwise.service.errors import InputError
from askwise.service.settings import load_settings

TEXTS = ["I want a refund of my money", "the app crashes on start"]
TOML = """
T2 = "The program crashes or freezes"
[T1]
keywords = ["refund", "money back"]
["no. 3"]
"""


def test_before_the_first_answer_names_give_probabilities_and_labels_only_if_asked():
    learner = ActiveLearner(["refund", "appCrash"])
    assert learner.predict_proba(TEXTS).argmax(axis=1).tolist() == [0, 1]
    assert not learner.predict(TEXTS).any()
    eager = ActiveLearner(["refund", "appCrash"], predict_from_names=True)
    assert eager.predict(TEXTS).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "given",
    [
        {"label_descriptions": {"t1": "Refunds and payments", " T2": "The program crashes"}},
        {"label_keywords": {"t1": ["money back", "reimburse"], "T2": ["crash"]}},
        {"label_keywords": {"T1": ["refund"], "T2": ["app crash"]}, "word_vectors": False},
    ],
)
def test_descriptions_and_keywords_help_an_opaque_name(given):
    def margins(**settings):
        found = ActiveLearner(["T1", "T2"], **settings).predict_proba(TEXTS)
        return np.diag(found) - np.diag(found[::-1])

    assert margins().max() < 0.05 and margins(**given).min() > 0.1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"label_descriptions": {"biling": "x"}}, "no label 'biling' .did you mean 'billing'"),
        ({"label_keywords": {"biling": ["x"]}}, "no label 'biling' .did you mean 'billing'"),
        ({"label_descriptions": {"billing": "x" * 1001}}, "at most 1,000 characters"),
        ({"label_keywords": {"billing": ["x" * 101]}}, "100 characters each"),
        ({"label_keywords": {"billing": list(map(str, range(101)))}}, "at most 100 keywords"),
        ({"label_descriptions": dict.fromkeys(map(str, range(60)), "é" * 999)}, "100,000 bytes"),
        ({"label_keywords": {"billing": [1]}}, "label_keywords.billing.0"),
    ],
)
def test_bad_ones_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        ActiveLearner(["billing", *map(str, range(60))], **given)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.toml", TOML),
        ("labels.json", '{"T2": "It crashes", "T1": {"keywords": ["refund"]}, "no. 3": {}}'),
    ],
)
def test_a_structured_file_describes_its_labels(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    for path in (tmp_path / name, str(tmp_path / name)):
        learner = ActiveLearner(path)
        assert learner.labels == ["T2", "T1", "no. 3"]
        assert learner.predict_proba(TEXTS).argmax(axis=1).tolist() == [1, 0]
    settings = load_settings(labels=str(tmp_path / name), label_descriptions={"T1": "Money"})
    assert (
        settings.label_descriptions["T1"] == "Money"
        and "crashes" in settings.label_descriptions["T2"]
    )


def test_only_a_files_suffix_makes_labels_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("spam", "a,b.txt", "labels.txt"):
        (tmp_path / name).write_bytes("\ufeffone, or two\r\n\r\n #größe \r\n".encode())
    assert load_settings(labels="spam").labels == ("spam",)
    assert load_settings(labels="a,b.txt").labels == ("a", "b.txt")
    monkeypatch.setenv("ASKWISE_LABELS", "labels.txt")
    assert load_settings().labels == ("one, or two", "#größe")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "labels.toml: No such file"),
        ("", "names no label"),
        ("[a]\nkeyword = ['x']", "labels.toml: a.keyword: there is no such setting"),
        ("a = ['x']", "a: give a description, or a table"),
        ("[a", "labels.toml cannot be read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "labels.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_settings(labels=str(tmp_path / "labels.toml"))
