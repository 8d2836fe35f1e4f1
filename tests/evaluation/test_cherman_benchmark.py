import re
import runpy
import sys

from askwise.evaluation import plots
from support.data import ROOT


def test_the_benchmark_prints_ours_beside_theirs_and_resumes(
    tmp_path, monkeypatch, capsys, arff_folder
):
    flags = ["--sets", "emotions", "--folds", "1", "--batch-size", "50", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["cherman.py", str(arff_folder), *flags])
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    drawn = set()
    monkeypatch.setattr(plots, "save", lambda figure, output: drawn.add(output.path.name))

    def run():
        runpy.run_path(str(ROOT / "benchmarks" / "cherman.py"), run_name="__main__")
        return capsys.readouterr()

    first = run()
    assert "18 of 18 runs are left" in first.err
    ours = re.search(r"Table 10: micro-F.*?\| emotions +\| +(\.\d\d) \(\.58\)", first.out, re.S)
    assert abs(float(ours[1]) - 0.58) < 0.12  # one fold has only 60 rows
    assert {"cherman-micro-f-1.png", "cherman-ranks-lpbhn.png"} <= drawn

    cache = tmp_path / "runs.jsonl"
    cache.write_text(cache.read_text()[:-20])
    second = run()
    assert "1 of 18 runs are left" in second.err
    assert second.out.splitlines()[:-1] == first.out.splitlines()[:-1]
