"""POST /predict: labels at once, for instances that do not enter the stream."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, Any, Protocol

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from pydantic import TypeAdapter
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained
from askwise.service.messages import Instance
from askwise.service.runtime.http import bearer_check, read_body
from askwise.service.serialization.decoding.translator import Translator
from askwise.service.serialization.read_instances import InstanceReader
from askwise.service.serialization.write import prediction_rows
from askwise.service.settings import Settings
from askwise.service.transports.base import Record, RegistryUnavailable
from askwise.service.worker.explain_option import ExplainOption, Turns
from askwise.service.worker.explain_reply import Predictions

_FAULTS_SHOWN = 100
_REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The worker has a token, and the request lacks it."},
    403: {"description": "`examples` were asked for, and `http_examples` is not set."},
    408: {"description": "The body did not arrive in time."},
    413: {"description": "The body is over `max_request_bytes`, or too much to explain."},
    422: {
        "description": "`detail` lists the bad instances, as dead letters would, or a bad option."
    },
    429: {"description": "Too many requests for reasons are waiting."},
    503: {"description": "The worker is still restoring its model."},
}


class Serving(Protocol):
    @property
    def trained(self) -> Trained: ...

    @property
    def width(self) -> int | None: ...

    @property
    def ledger(self) -> Ledger: ...


def add_predict_route(
    app: FastAPI, settings: Settings, trainer: Callable[[], Serving | None]
) -> None:
    turns, translator = Turns(), Translator.of(settings)

    def answer(body: bytes, option: ExplainOption) -> bytes:
        if (current := trainer()) is None:
            raise HTTPException(503, "the worker is restoring its model", {"Retry-After": "5"})
        reader, trained = (
            InstanceReader(settings.fields(), settings.max_instance_bytes, translator),
            current.trained,
        )
        request = Record("request", 0, 0, 0, None, body)
        try:
            batch, faults = reader.instances([request], current.width, filtered=False)
        except RegistryUnavailable:
            raise HTTPException(503, "the schema registry is away", {"Retry-After": "5"}) from None
        if faults:
            shown = faults[:_FAULTS_SHOWN]
            raise HTTPException(
                422, [{"id": f.id, "reason": f.reason, "error": f.error} for f in shown]
            )
        reasons = option.reasons(batch, trained, current.ledger) if option.wanted else []
        rows = prediction_rows(batch, trained, settings.top_probabilities)
        for row, found in zip(rows, reasons, strict=False):
            row["reasons"] = found
        return to_json({"predictions": rows, "model_version": trained.version})

    @app.post(
        "/predict",
        response_model=Predictions,
        responses=_REFUSALS,
        dependencies=[Depends(bearer_check(settings.http_token))] if settings.http_token else [],
        openapi_extra={"requestBody": _body_schema()},
    )
    async def predict(request: Request, option: Annotated[ExplainOption, Query()]) -> Response:
        """Takes what the instances topic takes. Nothing is counted, asked for or kept."""
        if option.examples and not settings.http_examples:
            raise HTTPException(403, "stored instances are shown only where http_examples is set")
        body = await read_body(request, settings.max_request_bytes)
        async with turns.take() if option.wanted else nullcontext():
            reply = await run_in_threadpool(answer, body, option)
        return Response(reply, media_type="application/json")


def _body_schema() -> dict[str, Any]:
    one = TypeAdapter(Instance).json_schema()
    many = {"type": "array", "items": one}
    batch = {"type": "object", "properties": {"instances": many}, "required": ["instances"]}
    example = {"instances": [{"id": "t-1", "text": "I was charged twice"}]}
    content = {"schema": {"anyOf": [batch, many, one]}, "example": example}
    return {"required": True, "content": {"application/json": content}}
