import shlex

import numpy as np
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.worker.gauges import Gauges
from askwise.service.worker.metrics import Metrics
from support.stream import rows, truth


def askwise(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_suspect_is_named_retracted_and_overruled(each_stream, broker, stream_name, tmp_path):
    stream, rng, metrics = each_stream, np.random.default_rng(0), Metrics()
    worker, place = stream.worker(budget="100%"), ["--broker", broker, "--name", stream_name]
    for start, stop, who in [(0, 40, "ann"), (40, 100, "ann"), (100, 150, "bob o'neil")]:
        stream.send(rows(start, stop))
        stream.drain(worker)
        for row in rows(start, stop):
            flips = [name for name in ("bug", "billing") if rng.random() < 0.5]
            labels = truth(row) if who == "ann" else flips
            stream.answer({"id": row["id"], "labels": labels, "annotator": who})
        stream.drain(worker)
    gauges = Gauges(stream.transport, stream.topics, metrics)
    gauges.read(worker)
    since = ("askwise_suspect_since_timestamp_seconds", {"annotator": "bob o'neil"})
    assert metrics.registry.get_sample_value(*since) > 0

    command = askwise("status", *place).stdout.partition("askwise retract")[2]
    askwise("retract", *shlex.split(command), "--yes")
    stream.drain(worker)
    gauges.read(worker)
    assert metrics.registry.get_sample_value(*since) is None
    assert stream.status()["suspects"] == []
    assert 100 <= worker.ledger.examples.labelled <= 110

    (fixes := tmp_path / "fixes.csv").write_text("id,labels\nr0,billing\n")
    assert truth(rows(0, 1)[0]) == ["bug"]
    assert "1 row tied" in askwise("send", fixes, "--labelled", *place).stderr
    askwise("send", fixes, "--labelled", "--overrule", *place)
    stream.drain(worker)
    assert worker.ledger.examples.by_id["r0"].consensus.present == {1}

    said = askwise("export", "--model", tmp_path / "model", "--without-data", *place).stderr
    assert "exactly the full model's labels" in said
