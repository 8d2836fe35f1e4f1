import json
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from askwise.service.worker.metrics import Health, Metrics
from askwise.service.worker.routes import worker_app
from support.stream import rows, truth


@pytest.fixture
def worker(stream):
    worker = stream.worker()
    stream.answer(*({"instance": row, "labels": truth(row)} for row in rows(0, 40)))
    stream.drain(worker)
    return worker


def client(stream, worker, **flags):
    runner = SimpleNamespace(trainer=worker and worker._trainer)
    return TestClient(worker_app(stream.settings(**flags), Metrics(), Health(), runner))


def test_it_answers_what_the_topic_would_and_leaves_the_stream_alone(stream, worker):
    body = {"instances": [*rows(50, 53), {"id": 7, "text": "hi", "meta": {"a": 1}}]}
    answer = client(stream, worker).post("/predict", json=body).json()
    assert stream.status()["seen"] == 0
    stream.send(body)
    stream.drain(worker)
    assert [answer] == stream.messages(stream.topics.predictions)


def test_bad_instances_are_named(stream, worker):
    response = client(stream, worker).post(
        "/predict", json=[*rows(0, 1), {"id": "x", "features": [1]}]
    )
    assert response.status_code == 422
    [fault] = response.json()["detail"]
    assert (fault["id"], fault["reason"]) == ("x", "wrong_width")
    assert client(stream, worker).post("/predict", content=b"\xff{").status_code == 422


def test_the_size_limit_holds_without_a_stated_length(stream, worker):
    pieces = iter([b" " * 900, json.dumps(rows(0, 9)).encode()])
    response = client(stream, worker, max_request_bytes=1000).post("/predict", content=pieces)
    assert response.status_code == 413


def test_a_token_guards_predictions_and_not_the_probes(stream, worker):
    guarded = client(stream, worker, http_token="sesame")
    codes = [
        guarded.post("/predict", json=rows(0, 1), headers=headers).status_code
        for headers in ({}, {"Authorization": "Bearer nope"}, {"Authorization": "Bearer sesame"})
    ]
    assert codes == [401, 401, 200]
    assert guarded.get("/healthz").status_code == 200


def test_it_waits_for_the_model_and_describes_itself(stream):
    restoring = client(stream, None)
    assert restoring.post("/predict", json=rows(0, 1)).status_code == 503
    assert "requestBody" in restoring.get("/openapi.json").json()["paths"]["/predict"]["post"]
    assert "/openapi.json" in restoring.get("/docs").text
    assert restoring.get("/").text == restoring.get("/docs").text
