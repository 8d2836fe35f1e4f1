"""A later sitting's `--labels`, after a label was added in another way."""

import shlex
from contextlib import closing

import pytest

from askwise.service.errors import InputError
from askwise.service.oracles.web.finding import add_label
from askwise.service.oracles.web.forms import LabelForm
from askwise.service.settings import Topics, load_settings
from askwise.service.storage.journal import Journal
from askwise.service.transports import connect
from support.backlog import (
    BY_KEYWORD,
    LABELS,
    broker,
    label,
    ledger,
    run,
    status,
    texts,
    truth,
    write_csv,
)


def add_on_the_page(name):
    settings = load_settings(broker="t.csv.labelling/askwise.db")
    with connect(settings) as log, closing(Journal(log, Topics.of(settings).journal)) as journal:
        journal.catch_up()
        add_label(journal, settings, LabelForm(annotator="ada", name=name, description="Rare"))


def test_only_a_label_that_the_command_gave_is_retired_by_leaving_it_out():
    def beyond_the_first(more):
        label("t.csv", "--labels", LABELS + more, "--budget", 2, *BY_KEYWORD)
        return set(ledger("t.csv").config.labels) - set(LABELS.split(","))

    write_csv("t.csv", ["text"], zip(texts(10)))
    assert beyond_the_first("") == set()
    add_on_the_page("warranty")
    assert beyond_the_first("") == {"warranty"}
    assert beyond_the_first(",x") == {"warranty", "x"}
    add_on_the_page("theft")
    assert beyond_the_first(",x") == {"warranty", "x", "theft"}
    assert beyond_the_first(",y") == {"warranty", "y", "theft"}
    assert ledger("t.csv").config.label_descriptions == {"warranty": "Rare", "theft": "Rare"}


def sit(labels):
    return label("t.csv", "--labels", labels, "--budget", 8, "--oracle", "support.backlog:nothing")


@pytest.mark.parametrize(
    "command", ["label t.csv", "configure --broker t.csv.labelling/askwise.db"]
)
def test_a_list_that_would_leave_answers_out_stops_and_names_the_way(command):
    write_csv("t.csv", ["text"], zip(texts(10)))
    sit("biling,bug")
    with pytest.raises(InputError, match="lack 'biling'") as stopped:
        run(*command.split(), "--labels", "billing,bug")
    assert ledger("t.csv").config.labels == ("biling", "bug")
    _, rename, retire = str(stopped.value).splitlines()
    assert "--rename-label biling=billing" in rename and "--retire-label biling" in retire
    run(*shlex.split(rename)[1:])
    for labels in ("biling,bug", "billing,bug", "biling,bug"):
        assert "8 answered" in sit(labels)
        assert ledger("t.csv").config.labels == ("billing", "bug")


def test_the_old_list_brings_a_retired_label_back_with_its_answers():
    write_csv("t.csv", ["text"], zip(texts(10)))
    sit("biling,bug")
    run("configure", "--retire-label", "biling", "--broker", broker("t.csv"))
    assert "8 partly answered" in sit("billing,bug")
    assert "8 answered" in sit("biling,bug")
    assert ledger("t.csv").config.labels == ("biling", "bug")


def test_a_file_with_labels_needs_no_list_of_them():
    rows = [(text, "|".join(truth(text)) * (n < 8)) for n, text in enumerate(texts(20))]
    write_csv("t.csv", ["text", "labels"], rows)
    assert "those in the file: billing, bug, praise." in label("t.csv", "--budget", 2, *BY_KEYWORD)
    assert status("t.csv")["config"]["labels"] == LABELS.split(",")


def test_the_first_command_can_be_repeated_after_a_rename():
    write_csv("t.csv", ["text"], zip(texts(20)))
    first = ["t.csv", "--labels", LABELS, "--budget", 4, *BY_KEYWORD, "--decide", "bug=0.7"]
    first += ["--rule", "at most one of bug, praise", "--label-description", "bug=It crashes."]
    label(*first)
    run("configure", "--rename-label", "bug=fault", "--broker", broker("t.csv"))
    before = status("t.csv")["config"]
    label(*first)
    assert status("t.csv")["config"] == before
    assert before["decide"] == {"fault": "0.7"}
