"""The tables and series of pandas, Polars and pyarrow: read alike, and matched by column name."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from askwise.service import ActiveLearner, InputError, KernelClassifier, Predictor

LABELS, ROWS = ["billing", "big"], 60
SIZES = np.random.default_rng(0).normal(size=ROWS).tolist()
MIXED = {
    "text": [None if n % 10 == 0 else f"{['refund', 'crash'][n % 2]} {n}" for n in range(ROWS)],
    "size": SIZES,
    "seats": [None if n % 7 == 0 else n % 5 for n in range(ROWS)],
    "plan": [[None, "free", "pro"][n % 3] for n in range(ROWS)],
    "tags": [["a", "b"][: n % 3] for n in range(ROWS)],
    "at": [datetime(2024, 1, 1 + n % 3) for n in range(ROWS)],
    "waited": [timedelta(minutes=n) for n in range(ROWS)],
}
NUMBERS = {"size": SIZES, "seats": MIXED["seats"], "odd": [n % 2 == 1 for n in range(ROWS)]}
Y = np.c_[np.arange(ROWS) % 2 == 0, np.array(SIZES) > 0].astype(int)
TICKETS = [f"t-{n}" for n in range(ROWS)]
TABLES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}

each_library = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
each_kind = pytest.mark.parametrize("columns", [MIXED, NUMBERS], ids=["mixed", "numbers"])


def learner(**settings):
    return ActiveLearner(LABELS, word_vectors=False, **settings)


def taught(X, Y=Y, ids=range(ROWS)):
    (found := learner()).teach(ids, Y, X)
    return found


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("table", [*TABLES.values(), pa.record_batch])
def test_a_table_is_read_as_its_rows_are(table):
    answers = table({"big": Y[:, 1], "billing": Y[:, 0]})
    for columns, rows in (MIXED, records(MIXED)), (NUMBERS, np.array([*NUMBERS.values()], float).T):
        found = taught(table(columns), answers).predict_proba(table(columns))
        np.testing.assert_allclose(found, taught(rows).predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize(
    "series",
    [list, pd.Series, lambda v: pd.Series(v, dtype="string"), pl.Series, pa.array],
)
def test_a_missing_text_is_empty(series):
    texts, empty = series(MIXED["text"]), [text or "" for text in MIXED["text"]]
    expected = taught(empty).predict_proba(empty)
    np.testing.assert_array_equal(taught(texts, ids=series(TICKETS)).predict_proba(texts), expected)
    classifier = KernelClassifier().fit(texts, series(["a", "b"] * (ROWS // 2)))
    np.testing.assert_array_equal(classifier.predict_proba(texts), classifier.predict_proba(empty))


@each_library
def test_a_table_in_which_every_text_is_missing(table):
    found = taught(table({"text": MIXED["text"]}))
    for gap in None, np.nan:
        assert (found.predict_proba(table({"text": [gap]})) == found.predict_proba([""])).all()


def test_sparse_and_nullable_columns_are_numbers():
    plain = pd.DataFrame(NUMBERS)
    typed = plain.astype({"size": "Sparse[float]", "seats": "Int64", "odd": "boolean"})
    rows = plain.to_numpy(float)
    np.testing.assert_allclose(taught(typed).predict_proba(rows), taught(rows).predict_proba(rows))


def test_an_index_gives_the_ids_and_is_no_feature():
    frame = pd.DataFrame(MIXED, index=range(500, 500 - ROWS, -1))
    asked = learner(budget="50%").query(frame, ids=frame.index)
    with pytest.warns(UserWarning, match="give ids=X.index") as said:
        assert asked == frame.index[learner(budget="50%").query(frame)].tolist()
    assert asked and said[0].filename == __file__
    stored = pa.Table.from_pandas(frame.set_axis(TICKETS))
    assert (taught(stored).predict_proba(frame) == taught(frame).predict_proba(frame)).all()


@each_library
@each_kind
@pytest.mark.filterwarnings("error")
def test_a_column_gives_the_ids_and_is_no_feature(table, columns):
    X, bare = table({"ticket": TICKETS, **columns}), table(columns)
    asked = learner(budget="50%").query(X, ids="ticket")
    assert asked and asked == [TICKETS[row] for row in learner(budget="50%").query(bare)]
    assert (taught(X, ids="ticket").predict_proba(X) == taught(bare).predict_proba(bare)).all()
    with pytest.raises(InputError, match=r"no column 'tiket', which `ids` names.*'ticket'"):
        learner().query(X, ids="tiket")
    with pytest.warns(UserWarning, match='give ids="id"'):
        learner().query(table({"id": TICKETS, **columns}))


@each_library
def test_label_gives_a_table_for_a_table(table):
    X = table({"ticket": TICKETS, **NUMBERS})
    result = learner(budget=20).label(X, lambda ids: Y[[*map(TICKETS.index, ids)]], ids="ticket")
    rows = np.array([*NUMBERS.values()], float).T
    expected = learner(budget=20).label(
        rows, lambda ids: Y[[*map(TICKETS.index, ids)]], ids=TICKETS
    )
    assert result.labels.equals(table(dict(zip(LABELS, expected.labels.T, strict=True))))
    assert result.likeliest_wrong(1) == [TICKETS[result.confidence.argmin()]]


def test_label_keeps_the_index():
    frame = pd.DataFrame(MIXED, index=range(ROWS, 0, -1))
    truth = pd.DataFrame(Y, frame.index, LABELS)
    for X in frame, frame["text"]:
        result = learner(budget=ROWS).label(X, lambda ids: truth.loc[ids], ids=X.index)
        pd.testing.assert_frame_equal(result.labels, truth)


def models_of(X, folder):
    (found := taught(X)).save(folder / "full")
    found.save_without_data(folder / "bare")
    opened = ActiveLearner.load(folder / "full"), Predictor(folder / "bare")
    return found, *opened, KernelClassifier().fit(X, Y)


@each_library
@each_kind
def test_columns_are_matched_by_name(table, columns, tmp_path):
    shuffled = {"note": ["a crash, and another crash"] * ROWS, **dict(reversed(columns.items()))}
    renamed = {name.replace("size", "Size"): values for name, values in columns.items()}
    for model in models_of(pd.DataFrame(columns), tmp_path):
        expected = model.predict_proba(pd.DataFrame(columns))
        np.testing.assert_allclose(model.predict_proba(table(shuffled)), expected, atol=1e-6)
        with pytest.raises(InputError, match=r"no column 'size'.*did you mean 'Size'"):
            model.predict(table(renamed))
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == ([*columns], len(columns))
    assert not hasattr(model.fit(np.eye(ROWS), Y), "feature_names_in_")


def test_a_model_of_dicts_or_texts_needs_their_names_in_a_table():
    for rows, name in (records(MIXED), "plan"), (MIXED["text"], "text"):
        for model in taught(rows), KernelClassifier().fit(rows, Y):
            assert model.predict(pl.DataFrame(MIXED)).shape == Y.shape
            with pytest.raises(InputError, match=f"no column '{name}'"):
                model.predict(pl.DataFrame(MIXED).rename({name: "other"}))


def test_a_model_of_arrays_takes_only_numbers_from_a_table():
    found = taught(rows := np.c_[SIZES])
    assert (found.predict(pl.DataFrame({"features": rows})) == found.predict(rows)).all()
    with pytest.raises(InputError, match="numbers in column 'ticket'"):
        found.predict(pd.DataFrame({"ticket": TICKETS, "size": SIZES}))


def test_a_refused_table_fixes_no_columns():
    with pytest.raises(InputError, match="infinite"):
        (found := learner()).query(pl.DataFrame({"other": [np.inf], "plan": ["pro"]}))
    found.teach(range(ROWS), Y, pl.DataFrame(NUMBERS))
    assert found.model_version == ROWS


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (pl.LazyFrame(NUMBERS), r"collect\(\)"),
        (pd.DataFrame([[1, 2]], columns=["size", "size"]), "two columns with the same name"),
        (pa.table([[1], [2]], names=["size", "size"]), "two columns with the same name"),
        *[(t(NUMBERS | {"seats": TICKETS}), "numbers in column 'seats'") for t in TABLES.values()],
        (pl.DataFrame(NUMBERS | {"seats": MIXED["at"]}), "numbers in column 'seats'"),
    ],
)
def test_what_cannot_be_read_is_named(X, cause):
    with pytest.raises(InputError, match=cause):
        taught(pd.DataFrame(NUMBERS)).predict(X)


@each_library
def test_a_row_of_a_table_is_explained(table):
    row = table({name: values[1:2] for name, values in NUMBERS.items()})
    assert (
        taught(table(NUMBERS)).explain(row, "billing")["labels"][0]["against"][0]["feature"]
        == "odd"
    )
