import doctest
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from askwise.service import ActiveLearner, InputError
from askwise.service.learner import active_learner as learner_module
from askwise.strategies import Strategy
from support.tasks import micro_f1, numbers_task

LABELS = ["a", "b", "c"]
X, Y = numbers_task(900)
COLUMNS = [f"x{n}" for n in range(X.shape[1])]
FORMS = {
    "array": lambda X: X,
    "lists": lambda X: X.tolist(),
    "sparse": sp.coo_matrix,
    "frame": lambda X: pd.DataFrame(X, columns=COLUMNS),
    "mixed frame": lambda X: pd.DataFrame(X, columns=COLUMNS).assign(kind="x", gap=pd.NA),
    "dicts": lambda X: [dict(zip(COLUMNS, row, strict=True)) for row in X],
    "texts": lambda X: [" ".join(f"x{n}is{x // 1 + 9}" for n, x in enumerate(r[:2])) for r in X],
}


class FirstColumn(Strategy):
    def select(self, model, pool, k, context):
        scores = pool.blocks["vector"][:, 0]
        rows = np.argsort(-scores)[:k]
        return rows, scores[rows]


def run(learner, form=FORMS["array"], start=0, stop=600):
    asked = []
    for first in range(start, stop, 100):
        ids = learner.query(form(X[first : first + 100]), ids=range(first, first + 100))
        learner.teach(ids, Y[ids])
        asked += ids
    return asked


def test_the_docstring_runs():
    failed, attempted = doctest.testmod(learner_module)
    assert attempted and not failed


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_input_is_learned_and_saved(form, tmp_path):
    learner = ActiveLearner(LABELS, budget=0.2)
    assert not learner.predict(form(X[:5])).any()
    assert len(set(run(learner, form, stop=300))) == 60
    learner.save(tmp_path / "model")
    loaded = ActiveLearner.load(tmp_path / "model")
    assert run(loaded, form, start=300) == run(learner, form, start=300)
    held = form(X[600:])
    np.testing.assert_allclose(loaded.predict_proba(held), learner.predict_proba(held), atol=1e-5)
    assert micro_f1(learner.predict(held), Y[600:]) > 0.75


def test_rule_9_the_model_does_not_depend_on_how_answers_were_batched():
    whole, piecemeal = ActiveLearner(LABELS), ActiveLearner(LABELS)
    whole.teach(range(150), Y[:150], X=X[:150])
    for rows in np.array_split(np.arange(150), 40):
        piecemeal.teach(rows, Y[rows], X=X[rows])
    np.testing.assert_allclose(whole.predict_proba(X), piecemeal.predict_proba(X), atol=1e-4)


def test_every_form_of_answer_means_the_same():
    names = [[name for name, y in zip(LABELS, row, strict=True) if y] for row in Y[:30]]
    frame = pd.DataFrame(Y[:30], columns=LABELS)[["c", "a", "b"]]
    shouted = [[f" {name.upper()}" for name in row] for row in names]
    results = []
    for answers in (Y[:30], Y[:30] > 0, sp.csr_array(Y[:30]), names, frame, shouted):
        learner = ActiveLearner(LABELS)
        learner.teach(range(30), answers, X=X[:30])
        results.append(learner.predict_proba(X[30:40]))
    assert all(np.array_equal(results[0], result) for result in results)


def test_examples_that_were_not_asked_for_cost_nothing_and_are_not_asked():
    learner = ActiveLearner(LABELS, budget="50%")
    learner.teach(range(10), Y[:10], X=X[:10])
    assert sorted(learner.query(X[:20])) == list(range(10, 20))


def test_repeats_count_for_the_budget_but_are_asked_once():
    learner = ActiveLearner(LABELS, budget="50%")
    assert sorted(learner.query(X[:6], ids=["p", "q", "r"] * 2)) == ["p", "q", "r"]
    assert learner.query(X[:3], ids=["p", "q", "r"]) == []


def test_the_shortlist_carries_the_best_candidate_across_small_pools():
    learner = ActiveLearner(
        LABELS, budget=f"{100 / 899:.4f}%", strategy=FirstColumn(), audit_share=0
    )
    buffer, asked = np.empty((3, X.shape[1])), []
    for start in range(0, 900, 3):
        buffer[:] = X[start : start + 3]
        asked += learner.query(buffer)
    assert asked == [X[:, 0].argmax()]


def test_the_shortlist_stays_bounded_and_fresh_while_asking_is_paused():
    learner = ActiveLearner(LABELS, "100%", strategy=FirstColumn(), max_pending=1, audit_share=0)
    first = learner.query(np.full((2, 1), 9.0))
    for _ in range(30):
        assert learner.query(np.zeros((600, 1))) == []
    assert len(learner._stream.proposer.candidates.recent) < 600
    learner.skip(first)
    assert learner.query(np.zeros((0, 1)))[0] > 1


@pytest.mark.parametrize("pool", [pytest.param(7, marks=pytest.mark.slow), 400])
def test_a_tenth_of_the_queries_is_a_uniform_sample(pool):
    values = np.random.default_rng(0).random((28_000, 1))
    learner = ActiveLearner(LABELS, "20%", strategy=FirstColumn(), max_pending=10_000)
    for start in range(0, len(values), pool):
        learner.query(values[start : start + pool])
    audits = [q.asked for q in learner._ledger.queries.first.values() if q.asked.reason == "audit"]
    assert len(audits) == 560
    assert np.mean([each.instance.features[0] for each in audits]) == pytest.approx(0.5, abs=0.04)
    assert sum(each.stands_for for each in audits) == pytest.approx(len(values))


def test_an_expired_query_frees_its_slot():
    learner = ActiveLearner(LABELS, "100%", max_pending=2, query_ttl=0)
    first = learner.query(X[:5])
    assert len(learner.query(X[5:10])) == 2
    learner.teach(first, Y[first])
    assert learner.model_version == 2


def test_columns_are_matched_by_name():
    learner, frame = ActiveLearner(LABELS), FORMS["frame"](X[:50])
    learner.teach(range(50), Y[:50], X=frame)
    for same in (frame[COLUMNS[::-1]], frame.to_dict("records"), X[:50]):
        np.testing.assert_allclose(
            learner.predict_proba(same), learner.predict_proba(frame), atol=1e-6
        )
    with pytest.raises(InputError, match="column 'x0'"):
        learner.predict(frame.drop(columns="x0"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda each: each.query(X[:3, :2]), "2 features where 6"),
        (lambda each: each.query(X[0]), "rows x features"),
        (lambda each: each.query("text"), "wrap it in a list"),
        (lambda each: each.query(X[:3], ids=[1]), "1 ids for the 3 rows"),
        (lambda each: each.query(X[:1], ids=[1.5]), "string or an integer"),
        (lambda each: each.query(np.full((2, 6), np.inf)), r"X\[0, 0\] is infinite"),
        (lambda each: each.query([{"a": 1}, {"a": np.inf}]), r"X\[1\]: features\['a'\]"),
        (lambda each: each.teach([*each.pending, "?"], Y[:3]), "never asked for"),
        (lambda each: each.teach(each.pending, [["a"], ["d"]]), "'d' is unknown"),
        (lambda each: each.teach(each.pending, [[1, 0, 0], [2, 0, 0]]), r"Y\[1\] has 2"),
        (lambda each: each.teach(each.pending, [[1, 0], [1, 0]]), "2 values for 3 labels"),
        (lambda each: each.teach(each.pending, ["a", "b"]), "list of label names"),
        (lambda each: each.skip("?"), "must be a list"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(call, message):
    learner = ActiveLearner(LABELS, budget=0.1)
    pending = learner.query(X[:20])
    with pytest.raises(InputError, match=message):
        call(learner)
    assert (learner.pending, learner.model_version) == (pending, 0)
    assert len(learner.query(X[20:29])) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": []}, "at least one"),
        ({"labels": ["a", "A "]}, "the same label"),
        ({"budget": 1}, "ambiguous"),
        ({"model": "kernal"}, "did you mean 'kernel'"),
        ({"model_params": {"nope": 1}}, "nope"),
        ({"strategy": "no_such_module:make"}, "cannot load"),
    ],
)
def test_bad_settings_are_refused_at_once(arguments, message):
    with pytest.raises(InputError, match=message):
        ActiveLearner(**{"labels": LABELS, **arguments})


def test_loading_runs_no_code_that_the_file_names(tmp_path):
    ActiveLearner(LABELS, strategy="askwise.strategies.uniform:Random").save(tmp_path / "model")
    with pytest.raises(InputError, match="pass it as strategy="):
        ActiveLearner.load(tmp_path / "model")


def test_a_damaged_file_is_refused(tmp_path):
    learner, path = ActiveLearner(LABELS, budget=0.2), tmp_path / "model"
    run(learner, stop=200)
    learner.save(path)
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as file:
        largest = max(file.infolist(), key=lambda member: member.compress_size)
    middle = largest.header_offset + largest.compress_size // 2
    for damaged in (b"", whole[:middle], whole[:middle] + b"damage" + whole[middle + 6 :]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            ActiveLearner.load(path)


def test_second_opinions_are_asked_for():
    learner = ActiveLearner(["a", "b"], budget=10, second_opinions=1.0)
    ids = learner.query(["one", "two"])
    learner.teach(ids, [["a"], ["b"]], annotator="first")
    assert sorted(learner.query([])) == sorted(ids) == [0, 1]


def test_an_unknown_parameter_is_refused_with_the_valid_ones():
    with pytest.raises(InputError, match=r"did you mean 'landmarks'.*it takes landmarks, favour"):
        ActiveLearner(["a"], model_params={"landmark": 9})
