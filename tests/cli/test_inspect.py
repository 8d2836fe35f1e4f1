import gzip
import json

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.errors import InputError
from support.data import shared_file

TICKETS = "id,text,price,labels\n1,Hi,2.5,a|b\n2,Ho,3,A\n3,Hm,4,\n"


def inspect(*arguments, **more):
    arguments = ["inspect", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False, **more)


def figures(*arguments, **more):
    return json.loads(inspect(*arguments, "--json", **more).stdout)


@pytest.mark.parametrize(
    ("name", "rows", "features", "labels", "cardinality"),
    [
        ("mulan_dense_emotions.arff", 593, 72, 6, 1.868),
        ("mulan_sparse_medical.arff", 978, 1449, 45, 1.245),
        ("mulan_nominal_flags.arff", 194, 19, 7, 3.392),
        ("meka_positive_Music.arff", 592, 71, 6, 1.870),
        ("meka_negative_Music-test.arff", 101, 71, 6, 1.941),
        ("libsvm_yeast_test.txt", 500, 103, 14, 4.282),
        ("doccano_export_example.jsonl", 3, 0, 2, 1),
        ("doccano_import_fixture.jsonl", 3, 0, 2, 1),
    ],
)
def test_files_of_other_tools(name, rows, features, labels, cardinality):
    found = figures(shared_file(f"data/files/{name}"))
    assert (found["rows"], found["features"], len(found["labels"])) == (rows, features, labels)
    assert found["cardinality"] == pytest.approx(cardinality, abs=5e-4)


def test_a_row_of_chermans_table_7():
    found = figures(shared_file("data/files/mulan_sparse_medical.arff"))
    assert (found["distinct_label_sets"], round(found["density"], 3)) == (94, 0.028)
    assert list(found["label_counts"].values()) == [1, 2, 8, 34, 266]


def test_goemotions_needs_column_flags_alone():
    path = shared_file("data/text/goemotions_test.tsv.gz")
    flags = ["--text-column", 1, "--label-columns", 2, "--id-column", 3]
    found = figures(path, *flags)
    assert (found["rows"], found["features"], len(found["labels"])) == (5427, 0, 28)
    names = shared_file("data/text/goemotions_emotions.txt.gz")
    named = figures(path, *flags, "--label-names", names)
    assert named["labels"]["neutral"] == found["labels"]["27"] == 1787


def test_standard_input_and_what_is_said():
    result = inspect("-", input=gzip.compress(TICKETS.encode()))
    assert result.stderr == (
        "Reading standard input as csv: id 'id'; text 'text'; labels 'labels'; features 'price'; "
        "an empty label cell is not judged, though `send --labelled` reads it as no.\n"
    )
    assert "1.500 labels a row" in result.stdout
    assert figures("-", "--empty-label", "no", input=TICKETS)["labelled_rows"] == 3
    assert figures("-", input=TICKETS)["labels"] == {"a": 2, "b": 1}


def test_a_column_that_is_not_there_gets_a_suggestion():
    with pytest.raises(InputError, match=r"--label-columns: .*did you mean 'labels'"):
        inspect("-", "--label-columns", "lables", input=TICKETS)


def test_the_settings_name_the_fields_of_json():
    record = json.dumps({"t": {"words": "hi"}, "n": 3, "label": ["a"]})
    found = figures("-", input=record, env={"ASKWISE_TEXT_FIELDS": "t.words"})
    assert (found["features"], found["columns"]["n"], found["labels"]) == (0, "ignored", {"a": 1})


def test_every_command_that_reads_a_file_has_the_same_flags():
    commands = get_command(app).commands
    wanted = {each.name for each in commands["inspect"].params} - {"file", "as_json", "labels"}
    others = [commands[name] for name in ("send", "predict", "evaluate", "simulate", "demo")]
    for command in [*others, commands["oracle"].commands["replay"]]:
        assert wanted <= {each.name for each in command.params}
