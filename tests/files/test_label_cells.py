import pytest

from askwise.service.errors import InputError
from askwise.service.files.columns.labels import read_cell


def table(*cells):
    rows = (f'row {n},"{cell.replace(chr(34), 2 * chr(34))}"' for n, cell in enumerate(cells))
    return "\n".join(["text,labels", *rows])


@pytest.mark.parametrize(
    "cell",
    [
        *("a|b c", "a; b c", "a\nb c", "[a, b c]", "(a, b c)", "<a><b c>", "'a', 'b c'"),
        *('["a", "b c"]', "['a', 'b c']", "['a' 'b c']", "['a'\n \"b c\"]", "('a', 'b c')"),
        *('{a,"b c"}', '{a,NULL,"b c"}', "{'a', 'b c'}", "frozenset({'a', 'b c'})"),
        *('c("a", "b c")', "array(['a', 'b c'], dtype='<U3')", "[np.str_('a'), np.str_('b c')]"),
        *('{"choices": ["a", "b c"]}', "[{'name': 'a', 'default': True}, {'name': 'b c'}]"),
        '{"edges": [{"node": {"name": "a"}}, {"node": {"name": "b c"}}]}',
    ],
)
def test_every_spelling_of_two_labels(rows_of, cell):
    assert rows_of(table(cell))[0].labels == ["a", "b c"]


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        *((empty, []) for empty in ("{}", "[]", "()", "set()", "[ ]", "array([], dtype=object)")),
        (r'{"a, b","say \"hi\"",it' + "'s}", ["a, b", 'say "hi"', "it's"]),
        ("['a' \"it's\"]", ["a", "it's"]),
        ("('a',)", ["a"]),
        ("{area:ui,type:bug}", ["area:ui", "type:bug"]),
        ("[ui] slow|crash [ios]", ["[ui] slow", "crash [ios]"]),
        ("(a) one|two (b)", ["(a) one", "two (b)"]),
        ("[fees (card), bug]", ["fees (card)", "bug"]),
        ("__label__a __label__b", ["a", "b"]),
        ("[ 3 17]", ["3", "17"]),
        ('[{"taxonomy": [["a", "b"], ["c"]]}]', ["a/b", "c"]),
        ("{'a': 1, 'b': False}", {"a": 1, "b": False}),
    ],
)
def test_a_cell(cell, items):
    assert read_cell(cell) == items


@pytest.mark.parametrize(
    "cell",
    [
        *("[1, 0, 1]", "[1 0 1]", "[1. 0. 1.]", "[1.0, 0.0, 1.0]", "{1,0,1}", "{t,f,t}", "1 0 1"),
        *("1|0|1", "(1, 0, 1)", "[ True False  True]", "[true, false, true]", "array([1, 0, 1])"),
        *("tensor([1., 0., 1.])", "[np.int64(1), np.int64(0), np.int64(1)]"),
    ],
)
def test_every_spelling_of_a_vector(rows_of, cell):
    assert [row.labels for row in rows_of(table(cell, ""), names="abc")] == [["a", "c"], None]
    with pytest.raises(InputError, match="--label-names FILE"):
        rows_of(table(cell))
    with pytest.raises(InputError, match="for the 4 names"):
        rows_of(table(cell), names="abcd")


def test_a_vector_of_two_is_told_from_label_numbers(rows_of):
    def labels(*cells, names="ab"):
        return [row.labels for row in rows_of(table(*cells), names=names)]

    assert labels("[0, 1]", "[1, 0]") == [["b"], ["a"]]
    assert labels("[0, 1]", "[1]") == [["a", "b"], ["b"]]
    assert labels("[0, 1]", names="abc") == [["a", "b"]]


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["c#", "java", "c##java"], ["c#", "java"]),
        (["a b", "a b#c"], ["a b", "c"]),
        (["FOOD#PRICE", "FOOD#QUALITY"], ["FOOD#QUALITY"]),
        (["a", "b", "c", "a b", "b c"], ["b", "c"]),
        (["[a]", "[b]", "[c]", "[a b]", "[b c]"], ["b", "c"]),
        (["bug", "help wanted", "bug report"], ["bug report"]),
    ],
)
def test_a_hash_or_space_separates_only_names_that_stand_alone(rows_of, cells, last):
    assert rows_of(table(*cells))[-1].labels == last
