"""`askwise evaluate` on a labelling folder and on the models that are exported from it."""

import json

from support.backlog import BY_KEYWORD, LABELS, broker, label, run, texts, truth, write_csv


def test_a_folder_and_its_models_are_scored_on_the_rows_that_they_have_not_learned():
    write_csv("t.csv", ["id", "text"], enumerate(texts(40)))
    place = "--broker", broker("t.csv")
    label("t.csv", "--labels", LABELS, "--budget", 32, "--decide", "billing=1", *BY_KEYWORD)
    run("export", *place, "--model", "old.askwise", "--without-data")
    run("configure", *place, "--decide", "billing=")
    run("configure", *place, "--rename-label", "bug=fault")
    rows = [(f"g{n}", text, "|".join(truth(text))) for n, text in enumerate(texts(100))]
    write_csv("gold.csv", ["id", "text", "labels"], rows)

    report = json.loads(run("evaluate", "gold.csv", "--json").stdout)
    assert (report["rows"], report["left_out"]["learned"]) == (68, 32)
    assert report["labels"]["fault"]["recall"]["estimate"] == report["micro_f1"]["estimate"] == 1
    said = run("evaluate", "gold.csv", "--against", "old.askwise").stdout
    assert "Left out 32 rows" in said and "so the stream's model is better" in said
    assert "Not scored" not in said

    columns = [(text, int("crash" in text), 0, n % 2) for n, text in enumerate(texts(100))]
    write_csv("columns.csv", ["text", "bug", "praise", "odd"], columns)
    said = run("evaluate", "columns.csv", "--model", "old.askwise", "--label-columns", "2-4").stdout
    assert "on 100 rows" in said and "cannot tell which rows it has learned" in said
    assert "the file lacks them: 'billing'" in said and "the model lacks them: 'odd'" in said
    assert "No scored row has 'praise'" in said
