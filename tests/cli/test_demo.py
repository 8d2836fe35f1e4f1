import json
import re
import socket
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.evaluation import trial
from askwise.service.errors import InputError
from support.processes import Processes, fetch, wait_for


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_rows(labelled, unlabelled=0):
    with Path("rows.jsonl").open("w") as file:
        for row, x in enumerate(np.random.default_rng(0).normal(size=(labelled + unlabelled, 3))):
            labels = (
                {"labels": {"a": bool(x[0] > 0), "b": bool(x[1] > 0)}} if row < labelled else {}
            )
            print(json.dumps({"id": f"[/b]\x1b{row}", "features": x.tolist(), **labels}), file=file)


def demo(*arguments, file=("rows.jsonl",)):
    result = CliRunner().invoke(app, ["demo", *file, *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.slow
def test_it_reports_its_runs_and_follows_no_setting(monkeypatch):
    write_rows(90)
    output = demo("--budget", "20%", "--seed", "3")
    assert "[/b]?" in output
    assert "\x1b" not in output
    table = np.array(re.findall(r"^ +(\d) +(0\.\d+) +(0\.\d+)$", output, re.MULTILINE), dtype=float)
    assert table[:, 0].tolist() == [3, 4, 5, 6, 7]
    means = re.search(
        r"After 12 answers.* was (\S+) with chosen queries and (\S+)", " ".join(output.split())
    )
    assert list(map(float, means.groups())) == pytest.approx(table[:, 1:].mean(axis=0), abs=1e-3)
    assert Path("askwise-demo.png").read_bytes().startswith(b"\x89PNG")

    for name in ("BROKER", "CONFIG", "BUDGET", "MODEL", "POOL_SIZE", "TOPICS__LABELS"):
        monkeypatch.setenv(f"ASKWISE_{name}", "not mine.db")
    assert demo("--budget", "20%", "--seed", "3") == output
    assert sorted(path.name for path in Path().iterdir()) == ["askwise-demo.png", "rows.jsonl"]


@pytest.mark.slow
def test_it_leads_with_text_and_the_names_head_start_and_needs_no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    monkeypatch.setattr(trial, "MOST_ROWS", 120)
    output = " ".join(demo("--out", "curves.svg", file=()).split())
    assert "300 support tickets, which a language model wrote and labelled" in output
    assert float(re.search(r"names alone gave a micro-F1 of (0\.\d+)", output)[1]) > 0.1
    assert "using them did better" in output
    assert "After 20 answers" in output
    assert "names hidden" in Path("curves.svg").read_text()


def test_yeast_is_there_by_a_flag_and_has_no_names_to_hide(monkeypatch):
    monkeypatch.setattr(trial, "MOST_ROWS", 60)
    output = " ".join(demo("--yeast", file=()).split())
    assert "yeast has 2,417 rows and 14 labels" in output
    assert "After 4 answers" in output
    assert "names" not in output


def test_it_says_which_rows_it_leaves_out(monkeypatch):
    monkeypatch.setattr(trial, "MOST_ROWS", 60)
    write_rows(100, unlabelled=7)
    output = " ".join(demo("--out", "curves.svg").split())
    assert "left out (7). To stay quick, the demo uses a random sample of 60." in output
    assert Path("curves.svg").is_file()


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ((0, 100), [], "rows.jsonl has no row with a label"),
        ((10, 100), [], "too few labelled rows for a learning curve: 10, and it takes 60"),
        ((90,), ["--budget", "1%"], "1% allows fewer than 2 queries on 60 rows"),
        ((90,), ["--budget", "200/hour"], "give a share"),
        ((90,), ["--budget", "lots"], "--budget: 'lots' is not a budget"),
        ((90,), ["--yeast"], "give a FILE or --yeast, not both"),
        ((90,), ["--out", "rows.jsonl"], "a picture's name ends in"),
        ((90,), ["--out", "gone/curves.png"], "there is no folder gone"),
    ],
)
def test_a_mistake_gets_one_line(rows, arguments, message):
    write_rows(*rows)
    with pytest.raises(InputError, match=message):
        demo(*arguments)


def test_its_page_is_served_where_it_is_told_and_keeps_to_the_token(tmp_path, monkeypatch):
    write_rows(90)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    monkeypatch.setenv("ASKWISE_WEB_TOKEN", "open sesame")
    with Processes(tmp_path) as processes:
        served = processes.askwise("demo", "rows.jsonl", "--http", address)
        wait_for(lambda: f"http://{address}" in served.output, "the demo's address")
        assert fetch(f"http://{address}/")[0] == 200
        assert fetch(f"http://{address}/api/progress")[0] == 401
        served.stop()
