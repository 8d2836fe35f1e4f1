"""The page's files, and the requests that it makes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from importlib.resources import files
from typing import TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError

from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import AskwiseError, InputError, explain
from askwise.service.http import Page, bearer_check, read_body
from askwise.service.oracles.web import history
from askwise.service.oracles.web.cards import label_set
from askwise.service.oracles.web.finding import Finds, add_label, is_findable
from askwise.service.oracles.web.forms import (
    AnswersForm,
    ExampleForm,
    HeldForm,
    LabelForm,
    LeaseForm,
    SearchForm,
)
from askwise.service.oracles.web.guard import Guard
from askwise.service.oracles.web.oracle import WebOracle
from askwise.service.oracles.web.search import Search, Words
from askwise.service.oracles.web.suggestions import ShownForm
from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings import Settings
from askwise.service.transports import connect
from askwise.service.transports.base import AccessDenied

_Form = TypeVar("_Form", bound=BaseModel)
_Result = TypeVar("_Result")

_PATIENCE_SECONDS = 10.0
_WAITING_SECONDS = 12.0  # for others' searches, which take turns


def web_app(oracle: WebOracle, settings: Settings) -> FastAPI:
    """The annotation page and its API, for a server such as uvicorn.

    Args:
        oracle: Does the requests' work, so `run_oracle` must drive it meanwhile.
        settings: The stream's name and label descriptions, `web_token` and `max_request_bytes`.

    >>> from tempfile import TemporaryDirectory
    >>> from askwise.service.settings import Topics
    >>> from askwise.service.transports import connect
    >>> folder = TemporaryDirectory()
    >>> settings = Settings(broker=f"{folder.name}/log.db")
    >>> transport, topics = connect(settings), Topics.of(settings)
    >>> with WebOracle(transport, topics, settings.web_lease) as oracle:
    ...     print(web_app(oracle, settings).url_path_for("lease"))
    /api/lease
    >>> transport.close()
    >>> folder.cleanup()
    """
    app = FastAPI(openapi_url=None)
    app.middleware("http")(Guard(any_host=settings.web_token is not None))
    checks = [Depends(bearer_check(settings.web_token))] if settings.web_token else []

    async def same_stream(request: Request) -> None:
        """A page names the stream that it shows, since its address may serve another by now."""
        shown = request.headers.get("Askwise-Stream")
        if shown is not None and shown != (await result(oracle.identity()))["identity"]:
            raise HTTPException(409, "this address now serves another stream")

    checks.append(Depends(same_stream))
    app.include_router(_api(oracle, settings), prefix="/api", dependencies=checks)
    page = Page(files(__package__) / "page")

    @app.get("/{name:path}")
    async def file(name: str) -> Response:
        return page.file(name or "index.html")

    return app


def _api(oracle: WebOracle, settings: Settings) -> APIRouter:
    api, finds = APIRouter(), Finds(oracle.transport, oracle.topics.labels, oracle.view)
    turn = asyncio.Lock()

    def post(path: str, form: type[_Form], job: Callable[[_Form], Json]) -> None:
        """The form is given to `job` on the oracle's thread."""

        @api.post(path)
        async def route(request: Request) -> Response:
            given = await read_form(request, form, settings)
            return await outcome(oracle.submit(partial(job, given)))

    def past_answers(form: history.Filter) -> Json:
        ledger = oracle.view.ledger
        return history.search(ledger, form) if ledger else {"caveat": oracle.view.caveat}

    def correct(form: history.Correction) -> Json:
        oracle.publish([history.correction(oracle.ledger, form)])
        return history.refresh(oracle.ledger, history.Shown(ids=[form.id]))

    def shown_ledger() -> Ledger:
        """Searching is not tried again by the page, so it is told why not."""
        if (ledger := oracle.view.ledger) is None:
            raise InputError(f"this needs the stream's journal. {oracle.view.caveat}")
        return ledger

    def scan(ledger: Ledger, form: SearchForm) -> Search:
        """On a thread and a connection of its own, so that no annotator waits for it."""
        words = Words.read(form.words)
        search = Search(InstanceReader.of(settings), words, partial(is_findable, ledger))
        if oracle.rows is not None:
            search.run_on(oracle.rows, form.left)
        else:
            with connect(settings, create=False) as transport:
                search.run(transport, oracle.topics.instances, form.left)
        return search

    def report(search: Search) -> Json:
        found = finds.report(shown_ledger(), search)
        if oracle.is_being_fed:
            found["caveats"].append(
                "The file is still being read, so later rows were not searched."
            )
        return found

    post("/suggestions", ShownForm, oracle.suggestions.of)
    post("/erased", HeldForm, oracle.erased)
    post("/history/search", history.Filter, past_answers)
    post("/history/rows", history.Shown, lambda form: history.refresh(oracle.ledger, form))
    post("/history/corrections", history.Correction, correct)
    post("/examples", ExampleForm, lambda form: finds.answer(shown_ledger(), form))

    @api.get("/identity")
    async def identity() -> Response:
        return await outcome(oracle.identity())

    @api.get("/about")
    async def about() -> Response:
        allows = {"new_labels": True} if settings.web_allow_new_labels else {}
        return JSONResponse(
            {"stream": settings.name, "descriptions": settings.label_descriptions} | allows
        )

    @api.get("/stamp")
    async def stamp() -> Response:
        return JSONResponse({"stamp": oracle.stamp})

    @api.post("/lease")
    async def lease(request: Request) -> Response:
        return await outcome(oracle.lease(await read_form(request, LeaseForm, settings)))

    @api.post("/answers")
    async def answers(request: Request) -> Response:
        return await outcome(oracle.answer(await read_form(request, AnswersForm, settings)))

    @api.get("/progress")
    async def progress() -> Response:
        return await outcome(oracle.progress())

    @api.get("/score")
    async def score() -> Response:
        return JSONResponse(oracle.score)

    @api.get("/labels")
    async def labels() -> Response:
        return await outcome(oracle.submit(lambda: label_set(shown_ledger())))

    @api.post("/labels")
    async def add(request: Request) -> Response:
        if not settings.web_allow_new_labels:
            raise HTTPException(403, "this page was started without --allow-new-labels")
        form = await read_form(request, LabelForm, settings)
        await result(oracle.submit(shown_ledger))
        return await outcome(oracle.submit(lambda: add_label(oracle.view.journal, settings, form)))

    @api.post("/search")
    async def search(request: Request) -> Response:
        form = await read_form(request, SearchForm, settings)
        ledger = await result(oracle.submit(shown_ledger))
        try:
            await asyncio.wait_for(turn.acquire(), _WAITING_SECONDS)
        except TimeoutError:
            raise HTTPException(503, "others are searching; try again in a moment") from None
        try:
            done = await asyncio.to_thread(scan, ledger, form)
        except AccessDenied:
            cause = f"this page's Kafka login may not read the topic {oracle.topics.instances}"
            raise HTTPException(403, cause) from None
        except AskwiseError as error:
            raise HTTPException(422 if isinstance(error, InputError) else 503, str(error)) from None
        finally:
            turn.release()
        return await outcome(oracle.submit(partial(report, done)))

    return api


async def read_form(request: Request, form: type[_Form], settings: Settings) -> _Form:
    try:
        return form.model_validate_json(await read_body(request, settings.max_request_bytes))
    except ValidationError as error:
        raise HTTPException(422, explain(error)) from None


async def outcome(work: Future[Json]) -> Response:
    return JSONResponse(await result(work))


async def result(work: Future[_Result]) -> _Result:
    """The page sends a request again after a 503, and gives it up after a 422."""
    try:
        return await asyncio.wait_for(asyncio.wrap_future(work), _PATIENCE_SECONDS)
    except TimeoutError:
        raise HTTPException(503, "the broker is not answering") from None
    except InputError as error:
        raise HTTPException(422, str(error)) from None
    except AskwiseError as error:
        raise HTTPException(503, str(error)) from None
