import asyncio
from contextlib import AsyncExitStack
from types import SimpleNamespace

import jsonschema
import pytest
from fastapi import HTTPException
from fastapi.testclient import TestClient

from askwise.service.core.state.entries import Erased
from askwise.service.core.state.taking_back import id_digests
from askwise.service.worker.metrics import Health, Metrics
from askwise.service.worker.routes import Turns, worker_app
from support.stream import rows, truth


@pytest.fixture
def trainer(stream):
    worker = stream.worker()
    stream.answer(*({"instance": row, "labels": truth(row)} for row in rows(0, 40)))
    stream.drain(worker)
    return worker._trainer


def client(stream, trainer, **flags):
    runner = SimpleNamespace(trainer=trainer)
    return TestClient(worker_app(stream.settings(**flags), Metrics(), Health(), runner))


def test_reasons_only_add_a_field_and_reveal_no_instance_by_default(stream, trainer):
    http = client(stream, trainer)
    reply = http.post("/predict?explain=true", json=rows(0, 2)).json()
    reasons = [each.pop("reasons") for each in reply["predictions"]]
    assert reply == http.post("/predict", json=rows(0, 2)).json()
    for found in reasons:
        assert (found["examples"], found["labels"][0]["answered"]) == ([], None)
        assert found["labels"][0]["for"]
    assert http.post("/predict?examples=1", json=rows(0, 1)).status_code == 403


def test_an_erased_example_is_gone_before_the_model_is_trained_again(stream, trainer):
    http, [row] = client(stream, trainer, http_examples=True), rows(0, 1)

    def nearest():
        reply = http.post("/predict?examples=10", json=row).json()
        api = http.get("/openapi.json").json()
        jsonschema.validate(reply, api | {"$ref": "#/components/schemas/Predictions"})
        return [each["id"] for each in reply["predictions"][0]["reasons"]["examples"]]

    assert nearest()[0] == row["id"]
    ledger = trainer.ledger
    ledger.fold(ledger.offset, ledger.time, Erased(id_digests([row["id"]])))
    assert nearest()
    assert row["id"] not in nearest()


def test_what_is_too_much_or_unknown_is_refused(stream, trainer):
    http = client(stream, trainer)
    requests = [
        ("explain=true", rows(0, 9), 413),
        ("explain=true", {"text": "a " * 30_000}, 413),
        ("label=nothing", rows(0, 1), 422),
        ("explain=true&top=999", rows(0, 1), 422),
        ("explain=true", [], 200),
        ("other=1", rows(0, 9), 200),
    ]
    for query, body, status in requests:
        assert http.post(f"/predict?{query}", json=body).status_code == status, query


def test_requests_take_turns_and_few_may_wait():
    async def run():
        turns, served = Turns(), []

        async def request(number):
            async with turns.take():
                served.append(number)

        async with AsyncExitStack() as held:
            await held.enter_async_context(turns.take())
            tasks = [asyncio.create_task(request(number)) for number in range(9)]
            await asyncio.sleep(0)
            assert not served
        return await asyncio.gather(*tasks, return_exceptions=True), served

    results, served = asyncio.run(run())
    assert served == list(range(8))
    assert isinstance(results[8], HTTPException)
    assert results[8].status_code == 429
