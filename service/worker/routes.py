"""A worker's HTTP routes: probes, metrics, and POST /predict with its reasons."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from importlib.resources import files
from typing import Annotated, Any, NamedTuple, Protocol

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from prometheus_client import generate_latest
from pydantic import BaseModel, Field, TypeAdapter
from starlette.concurrency import run_in_threadpool

from askwise.service import messages
from askwise.service.core.batch import Batch
from askwise.service.core.explanation import Question, explain
from askwise.service.core.instance import Json
from askwise.service.core.occlusion import Effort, size_of
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained
from askwise.service.errors import InputError
from askwise.service.http import Page, bearer_check, read_body
from askwise.service.messages import Instance
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.predictions import prediction_texts, predictions_message
from askwise.service.serialization.records import RecordReader
from askwise.service.serialization.write import predicted_with_unsure
from askwise.service.settings import Settings
from askwise.service.transports.base import Record, RegistryUnavailable
from askwise.service.worker.metrics import Health, Metrics
from askwise.service.worker.runner import Runner

_MOST_INSTANCES = 8
_MOST_SIZE = 50_000
_MOST_WAITING = 8
_EFFORT = Effort(trials=1024, embedded_trials=64, size=1_000_000)  # for a whole request
_SEARCHED = 2_000_000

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


class Reason(BaseModel):
    """A word, a named value or a column of the vector, and what it counts for."""

    word: str | None = None
    spans: list[tuple[int, int]] = Field(default=[], description="In `text`, in code points.")
    feature_spans: dict[str, list[tuple[int, int]]] = Field(
        default={}, description="In the named features that hold prose."
    )
    feature: str | None = None
    column: int | None = Field(default=None, description="Counted from 0.")
    value: bool | float | str | None = None
    weight: float = Field(description="The log-odds that it adds to the label.")
    without: float = Field(description="The label's probability when it is left out.")


class ExplainedLabel(BaseModel):
    label: str
    probability: float
    predicted: bool
    answered: bool | None = Field(description="For a stored instance, so null over HTTP.")
    for_: list[Reason] = Field(alias="for", description="The strongest first.")
    against: list[Reason]


class AlikeExample(BaseModel):
    id: str
    similarity: float = Field(description="From 0 for unrelated to 1 for the same content.")
    labels: list[str] = Field(description="All that apply, by its answers.")
    answer: dict[str, bool] = Field(description="Whether each explained label applies, if judged.")
    text: str | None
    features: dict[str, Any] | None = Field(description="Null for a vector.")


class Reasons(BaseModel):
    labels: list[ExplainedLabel]
    complete: bool = Field(description="Whether every word and feature was tried on its own.")
    examples: list[AlikeExample]
    compared: int = Field(description="How many answered instances were searched for examples.")
    model_version: int


# These two keep the names that clients generated from openapi.json know.
class Prediction(messages.Prediction):
    """A prediction, with its `reasons` if they were asked for."""

    reasons: Reasons | None = None


class Predictions(messages.Predictions):
    """Some `predictions`, all made at one `model_version`."""

    predictions: list[Prediction]  # type: ignore[assignment]


class ExplainOption(BaseModel):
    explain: bool = Field(default=False, description="Add `reasons` to each prediction.")
    label: list[str] = Field(
        default=[], description="A label to explain, in place of those that are predicted."
    )
    top: int = Field(default=5, ge=0, le=50, description="How many reasons for, and against.")
    examples: int = Field(
        default=0, ge=0, le=10, description="How many similar answers. It needs `http_examples`."
    )

    @property
    def wanted(self) -> bool:
        return self.explain or bool(self.label or self.examples)

    def reasons(self, batch: Batch, trained: Trained, ledger: Ledger) -> list[Json]:
        if len(batch) > _MOST_INSTANCES:
            limit = f"at most {_MOST_INSTANCES} instances a request, not {len(batch):,}"
            raise HTTPException(413, f"reasons are given for {limit}")
        instances = [batch.instance(row) for row in range(len(batch))]
        size = 0
        for instance in instances:
            if (size := size + size_of(instance)) > _MOST_SIZE:
                limit = f"at most {_MOST_SIZE:,} bytes of content; `askwise explain` takes more"
                raise HTTPException(413, f"reasons are given for {limit}")
        try:
            question = Question.of(trained, self.label, self.top, self.examples)
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        effort = Effort(*(bound // max(len(batch), 1) for bound in _EFFORT))
        question = question._replace(effort=effort, searched=_SEARCHED)
        return explain(trained, ledger, instances, question)


class Turns:
    """One request is explained at a time. The others wait without holding a thread."""

    def __init__(self) -> None:
        self._lock, self._present = asyncio.Lock(), 0

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        if self._present > _MOST_WAITING:
            raise HTTPException(429, "too many requests for reasons wait", {"Retry-After": "1"})
        self._present += 1
        try:
            async with self._lock:
                yield
        finally:
            self._present -= 1


class Serving(Protocol):
    @property
    def trained(self) -> Trained: ...

    @property
    def ledger(self) -> Ledger: ...


def add_predict_route(
    app: FastAPI, settings: Settings, trainer: Callable[[], Serving | None]
) -> None:
    turns, records = Turns(), RecordReader(settings)

    def answer(body: bytes, option: ExplainOption) -> bytes:
        if (current := trainer()) is None:
            raise HTTPException(503, "the worker is restoring its model", {"Retry-After": "5"})
        reader, trained = (
            InstanceReader(settings.fields(), settings.max_instance_bytes, records),
            current.trained,
        )
        request = Record("request", 0, 0, 0, None, body)
        try:
            batch, faults = reader.instances([request], current.ledger.width, filtered=False)
        except RegistryUnavailable:
            raise HTTPException(503, "the schema registry is away", {"Retry-After": "5"}) from None
        if faults:
            shown = faults[:_FAULTS_SHOWN]
            raise HTTPException(
                422, [{"id": f.id, "reason": f.reason, "error": f.error} for f in shown]
            )
        reasons = option.reasons(batch, trained, current.ledger) if option.wanted else []
        if not len(batch):
            return predictions_message([], trained.version)
        scores, top = predicted_with_unsure(batch, trained), settings.top_probabilities
        more = {"reasons": reasons} if reasons else {}
        texts = prediction_texts(batch.ids, batch.metas, trained.labels.names, *scores, top, more)
        return predictions_message(texts, trained.version)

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


def worker_app(settings: Settings, metrics: Metrics, health: Health, runner: Runner) -> FastAPI:
    app = FastAPI(title="askwise", docs_url=None, redoc_url=None)
    _add_docs_page(app)
    add_predict_route(app, settings, lambda: runner.trainer)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def read_metrics() -> Response:
        """Prometheus' text format."""
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return Response(generate_latest(metrics.registry), media_type=content_type)

    stuck = {"description": "The worker is stuck and should be restarted."}

    @app.get("/healthz", response_class=PlainTextResponse, responses={503: stuck})
    async def alive() -> Response:
        """The liveness probe."""
        return _verdict(health.why_not_alive())

    waiting = {"description": "The worker is restoring its state or cannot reach the broker."}

    @app.get("/readyz", response_class=PlainTextResponse, responses={503: waiting})
    async def ready() -> Response:
        """The readiness probe."""
        return _verdict(health.why_not_ready())

    return app


class _Fixed(NamedTuple):
    trained: Trained
    ledger: Ledger


def model_app(settings: Settings, trained: Trained, ledger: Ledger) -> FastAPI:
    """The routes that make sense for one model with no stream."""
    app = FastAPI(title="askwise", docs_url=None, redoc_url=None)
    _add_docs_page(app)
    add_predict_route(app, settings, lambda: _Fixed(trained, ledger))

    @app.get("/healthz", response_class=PlainTextResponse)
    @app.get("/readyz", response_class=PlainTextResponse)
    async def probe() -> Response:
        """The model is loaded before the server listens, so both probes always pass."""
        return _verdict(None)

    return app


def _add_docs_page(app: FastAPI) -> None:
    """FastAPI's own page runs a script from the internet, which would see the token."""
    page = Page(files(__package__) / "docs_page")

    @app.get("/", include_in_schema=False)
    async def root() -> Response:
        return RedirectResponse("docs")  # relative, so that it holds behind a proxy's prefix

    @app.get("/docs", include_in_schema=False)
    async def index() -> Response:
        return page.file("index.html")

    @app.get("/docs/{name}", include_in_schema=False)
    async def file(name: str) -> Response:
        return page.file(name)


def _verdict(trouble: str | None) -> Response:
    return PlainTextResponse(f"{trouble or 'ok'}\n", status_code=503 if trouble else 200)
