import pytest
from fuzz.checks import CHECKS, SEEDS, streamed

from askwise.service.errors import InputError
from askwise.service.files import ReadOptions, load_dataset
from askwise.service.files.columns.labels import read_cell


@pytest.mark.parametrize("parser", CHECKS)
def test_the_checks_hold_for_their_seeds_cut_anywhere(parser):
    for seed in SEEDS[parser]:
        for end in range(len(seed), 0, -3):
            CHECKS[parser](seed[:end])


@pytest.mark.parametrize("piece", range(1, 30))
def test_a_piece_of_json_may_end_inside_a_number_or_a_wrapper(piece):
    page = b'{"data": [{"text": "a"}, {"text": "b"}], "took": 1.25e+61, "n": 2.5}\n'
    assert streamed(page * 2, piece) == [{"text": "a"}, {"text": "b"}] * 2


@pytest.mark.parametrize(
    "name",
    ["no\xa0break", "a\tb", "👩\u200d💻", "flag\U000e0067", "np.True_", "np.str_('a')", "a\\n"],
)
def test_a_name_in_a_python_list_comes_back_whole(name):
    assert read_cell(repr([name, "b"])) == [name, "b"]


def test_a_banner_of_hashes_does_not_hang_the_search_for_the_format(tmp_path):
    (path := tmp_path / "a.csv").write_text("# " * 60 + ",labels\na,b\n")
    assert load_dataset(path, ReadOptions(text_column=["1"])).X == ["a"]


ARFF = "@relation 'r: -C 1'\n@attribute {} {{0,1}}\n@attribute x numeric\n@data\n{{0 1}}\n{{1 2}}"


def test_an_arff_label_needs_a_name(tmp_path):
    (path := tmp_path / "a.arff").write_text(ARFF.format("' '"))
    with pytest.raises(InputError, match="line 2: a label needs a name"):
        load_dataset(path)


def test_a_sparse_row_may_leave_out_its_only_category(tmp_path):
    (path := tmp_path / "a.arff").write_text(ARFF.format("a"))
    read = load_dataset(path, ReadOptions(category_columns=["x"]))
    assert [read.instance(row)["features"] for row in (0, 1)] == [{}, {"x": "2"}]


@pytest.mark.parametrize("text", ['text,labels\na,"{"" "": 1}"\n', "text,label:\na,1\nb,0\n"])
def test_a_label_in_a_cell_or_a_header_needs_a_name(tmp_path, text):
    (path := tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match="line 2: a label needs a name"):
        load_dataset(path)
