import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

from askwise.evaluation.trial import tickets
from askwise.models.features.hashing import word_spans
from askwise.service import ActiveLearner, InputError, Predictor
from askwise.service.core.instance import Instance
from askwise.service.core.occlusion import Effort, weigh
from askwise.service.core.training import Trained

DATA = tickets()
TEXTS = [DATA.instance(row)["text"] for row in range(len(DATA.Y))]
TAUGHT = len(TEXTS) * 2 // 3


def taught(**settings):
    learner = ActiveLearner(DATA.label_names, **settings)
    learner.teach(range(TAUGHT), DATA.Y[:TAUGHT], TEXTS[:TAUGHT])
    return learner


@pytest.fixture(scope="module")
def learner():
    return taught()


def blanked(text, spans):
    gone = {at for start, end in spans for at in range(start, end)}
    return "".join(" " if at in gone else sign for at, sign in enumerate(text))


def best(found):
    return found["labels"][0]["for"][0]


@pytest.mark.parametrize(
    "settings",
    [{}, {"word_vectors": False}, {"model": LogisticRegression(C=30), "strategy": "random"}],
)
def test_removing_the_top_words_costs_far_more_than_removing_random_ones(settings):
    learner, rng, falls = taught(**settings), np.random.default_rng(0), []
    for text in TEXTS[TAUGHT:][:30]:
        label = learner.explain(text, top=2, examples=0)["labels"][0]
        top = [span for reason in label["for"] for span in reason["spans"]]
        drawn = rng.permutation(list(word_spans(text)))[: len(top)]
        after = learner.predict_proba([blanked(text, top), blanked(text, drawn)])
        falls.append(label["probability"] - after[:, learner.labels.index(label["label"])])
    by_top, by_random = np.mean(falls, axis=0)
    assert by_top > max(0.3, 4 * by_random)


def test_spans_are_of_the_original_text_and_the_figures_can_be_checked(learner):
    text = "İ ﬁnd 😀 I don’t get a REFUND; ｒｅｆｕｎｄ, refunds!"  # noqa: RUF001
    reason = best(learner.explain(text, "Billing"))
    assert [text[a:b] for a, b in reason["spans"]] == ["REFUND", "ｒｅｆｕｎｄ", "refunds"]  # noqa: RUF001
    assert reason["word"] == "REFUND/refunds"
    after = learner.predict_proba([blanked(text, reason["spans"])])
    assert after[0, learner.labels.index("billing")] == pytest.approx(reason["without"], abs=1e-3)


def test_a_script_without_spaces_gets_pairs_that_do_not_overlap():
    learner = ActiveLearner(["a"], word_vectors=False)
    texts = [f"{a}{b}{c}" for a in ("我要", "请你") for b in ("退款", "登录") for c in "吧了啊"]
    learner.teach(range(12), [["a"] * ("退款" in text) for text in texts], texts)
    [label] = learner.explain("请你退款了", "a")["labels"]
    assert (label["for"][0]["word"], label["for"][0]["spans"]) == ("退款", [[2, 4]])
    assert not {"你退", "款了"} & {reason["word"] for reason in label["for"]}


def test_a_labels_name_gives_reasons_before_any_answer():
    found = ActiveLearner(["weather", "football"]).explain("we expect rain then", "weather")
    assert (best(found)["word"], found["examples"]) == ("rain", [])


def test_named_values_tags_and_prose_in_a_field():
    rng = np.random.default_rng(0)
    rows = [
        {
            "user": {"age": float(rng.normal(40, 10))},
            "tags": ["x", str(rng.choice(["vip", "new"]))],
            "note": f"they wrote of {rng.choice(['smoke', 'cake'])}",
        }
        for _ in range(80)
    ]
    Y = [[r["user"]["age"] > 45, "vip" in r["tags"], "smoke" in r["note"]] for r in rows]
    learner = ActiveLearner(["a", "b", "c"])
    learner.teach(range(80), np.array(Y), rows)
    row = {"user": {"age": 60}, "tags": ["x", "vip"], "note": "they wrote of smoke"}
    old, vip, fire = (each["for"][0] for each in learner.explain(row, list("abc"))["labels"])
    assert (old["feature"], old["value"]) == ("user.age", 60)
    assert (vip["feature"], vip["value"]) == ("tags", "vip")
    assert (fire["word"], fire["feature_spans"]) == ("smoke", {"note": [[14, 19]]})


@pytest.mark.parametrize("model", ["kernel", "svm", "cbm", "lpbhn"])
def test_vectors_in_every_form_and_for_every_model(model):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
    learner = ActiveLearner(["high", "low"], model=model, strategy="random")
    learner.teach(range(80), np.c_[X.b > 0.5, X.b <= 0.5], X)
    row = [0.0, 2.0, 0.1]
    forms = row, np.array(row), sp.csr_array([row]), pd.Series(row, list("abc")).iloc[::-1]
    found = [learner.explain(form, "high") for form in forms]
    assert all(best(each)["without"] == best(found[0])["without"] for each in found)
    assert best(found[0]).items() >= {"feature": "b", "column": 1, "value": 2.0}.items()
    assert found[0]["examples"][0]["answer"] == {"high": True}
    json.dumps(found, allow_nan=False)


def test_a_long_text_is_searched_within_the_bound(learner, monkeypatch):
    filler = [f"w{number}" for number in range(1500)]
    text = " ".join([*filler[:1000], "refund " * 40, *filler[1000:]])
    counts, predict = [], Trained.predict
    monkeypatch.setattr(Trained, "predict", lambda t, f: counts.append(len(f) - 1) or predict(t, f))
    weighed = weigh(learner._trained, Instance("x", text=text), ["billing"], Effort(trials=90))
    assert (weighed.reasons["billing"][0].part.name, weighed.complete) == ("refund", False)
    assert sum(counts) <= 91


def test_a_very_wide_sparse_vector():
    X = sp.lil_array((40, 2**20))
    X[np.arange(40), 1000 + np.arange(40) % 7], X[np.arange(20), 900_000] = 1, 1
    learner = ActiveLearner(["a"])
    learner.teach(range(40), np.arange(40)[:, None] < 20, X.tocsr())
    assert best(learner.explain(X.tocsr()[[0]], "a"))["column"] == 900_000


def test_erased_retracted_and_unjudged_examples_never_appear():
    learner = ActiveLearner(["billing", "bug"])
    texts = [f"refund my invoice {word}" for word in ("now", "today", "soon", "please", "then")]
    answers = [*[["billing"]] * 4, {"bug": False}, ["bug"]]
    learner.teach(list("abcdef"), answers, [*texts, "it crashes"])

    def shown(**given):
        found = learner.explain(label="billing", examples=9, **given)
        return {each["id"] for each in found["examples"]} - {"f"}

    assert shown(x="refund my invoice") == set("abcd")
    learner.erase(["a"])
    learner.retract(["b"])
    assert (shown(x="refund my invoice"), shown(id="c")) == (set("cd"), {"d"})
    assert [learner.explain(id=i)["labels"][0]["answered"] for i in "bc"] == [None, True]
    with pytest.raises(InputError, match="erased"):
        learner.explain(id="a")


def test_a_model_without_data_gives_words_and_no_examples(learner, tmp_path):
    learner.save_without_data(tmp_path / "m")
    found = Predictor(tmp_path / "m").explain("I want a refund", "billing")
    assert (best(found)["word"], found["examples"]) == ("refund", [])


@pytest.mark.parametrize("text", ["", " ", "..."])
def test_a_text_without_words_has_no_reasons(learner, text):
    assert learner.explain(text)["labels"][0]["for"] == []


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either one row"),
        ({"x": ["a", "b"]}, "one row, not 2"),
        ({"x": [1.0, 2.0]}, "learned from dicts or texts"),
        ({"x": "a", "label": "biling"}, "did you mean 'billing'"),
        ({"x": "a", "top": -1}, "top must be"),
        ({"id": "nobody"}, "is not known"),
    ],
)
def test_bad_questions_are_named(learner, given, cause):
    with pytest.raises(InputError, match=cause):
        learner.explain(**given)
