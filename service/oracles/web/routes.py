"""The page's files, and the requests that it makes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from importlib.resources import files
from typing import Literal, TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, ValidationError

from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import AskwiseError, InputError, explain
from askwise.service.http import Page, bearer_check, read_body
from askwise.service.oracles.web import history
from askwise.service.oracles.web.file import FileWork
from askwise.service.oracles.web.finding import Finds, add_label, is_findable
from askwise.service.oracles.web.forms import (
    AnswersForm,
    ExampleForm,
    Filter,
    GuidelinesForm,
    HeldForm,
    LabelForm,
    LeaseForm,
    MoreForm,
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

    async def same_stream(request: Request) -> None:
        """A page names the stream that it shows, since its address may serve another by now."""
        shown = request.headers.get("Askwise-Stream")
        if shown is not None and shown != (await result(oracle.identity()))["identity"]:
            raise HTTPException(409, "this address now serves another stream")

    api = APIRouter(dependencies=[Depends(same_stream)])
    api.include_router(_api(oracle, settings))
    api.include_router(_file_api(oracle, settings))
    return page_app(api, settings)


def page_app(api: APIRouter, settings: Settings) -> FastAPI:
    """The page's files, with `api` behind the token."""
    app = FastAPI(openapi_url=None)
    app.middleware("http")(Guard(any_host=settings.web_token is not None))
    checks = [Depends(bearer_check(settings.web_token))] if settings.web_token else []
    app.include_router(api, prefix="/api", dependencies=checks)
    page = Page(files(__package__) / "page")

    @app.get("/{name:path}")
    async def file(name: str) -> Response:
        return page.file(name or "index.html")

    return app


def _api(oracle: WebOracle, settings: Settings) -> APIRouter:
    api, finds = APIRouter(), Finds(oracle.transport, oracle.topics.labels)
    turn = asyncio.Lock()

    def post(path: str, form: type[_Form], job: Callable[[_Form], Json]) -> None:
        """The form is given to `job` on the oracle's thread."""

        @api.post(path)
        async def route(request: Request) -> Response:
            given = await read_form(request, form, settings)
            return await outcome(oracle.submit(partial(job, given)))

    def rows(form: Filter) -> Json:
        if (ledger := oracle.view.ledger) is None:
            return {"caveat": oracle.view.caveat}
        return history.listing(ledger, form, oracle.file.results if oracle.file else None)

    def correct(form: history.Correction) -> Json:
        oracle.publish([history.correction(oracle.ledger, form)])
        return {}

    def example(form: ExampleForm) -> Json:
        return finds.answer(shown_ledger(), form, oracle.file.results if oracle.file else None)

    def shown_ledger() -> Ledger:
        """Searching is not tried again by the page, so it is told why not."""
        if (ledger := oracle.view.ledger) is None:
            raise InputError(f"this needs the stream's journal. {oracle.view.caveat}")
        return ledger

    def scan(ledger: Ledger, form: SearchForm) -> Search:
        """On a thread and a connection of its own, so that no annotator waits for it."""
        words = Words.read(form.words)
        search = Search(InstanceReader.of(settings), words, partial(is_findable, ledger))
        with connect(settings, create=False) as transport:
            search.run(transport, oracle.topics.instances, form.left)
        return search

    post("/suggestions", ShownForm, oracle.suggestions.of)
    post("/erased", HeldForm, oracle.erased)
    post("/rows", Filter, rows)
    post("/corrections", history.Correction, correct)
    post("/examples", ExampleForm, example)

    @api.get("/identity")
    async def identity() -> Response:
        return await outcome(oracle.identity())

    @api.get("/about")
    async def about() -> Response:
        has = {"new_labels": settings.web_allow_new_labels, "file": oracle.file is not None}
        named = {"stream": settings.name, "descriptions": settings.label_descriptions}
        return JSONResponse(named | {name: True for name in has if has[name]})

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

    @api.get("/guidelines")
    async def guidelines() -> Response:
        text = oracle.file.guidelines if oracle.file else settings.llm.instructions
        return JSONResponse({"text": text})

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
        return await outcome(oracle.submit(lambda: finds.report(shown_ledger(), done)))

    return api


def _file_api(oracle: WebOracle, settings: Settings) -> APIRouter:
    api = APIRouter()

    def file() -> FileWork:
        if oracle.file is None:
            raise InputError("this needs a file, as under `askwise label`")
        return oracle.file

    def guide(form: GuidelinesForm) -> None:
        if file().guidelines not in (form.before, form.text):
            raise InputError("someone has changed them meanwhile; copy yours, and open them again")
        file().guide(form.text)

    @api.post("/guidelines")
    async def guidelines(request: Request) -> Json:
        form = await read_form(request, GuidelinesForm, settings)
        await result(oracle.submit(partial(guide, form)))
        return {}

    @api.post("/more")
    async def more(request: Request) -> Json:
        form = await read_form(request, MoreForm, settings)
        await result(oracle.submit(lambda: file().go_on(form.answers)))
        return {}

    @api.get("/download/{what}")
    async def download(what: Literal["file", "report"]) -> Response:
        path = await result(oracle.submit(lambda: file().written(what == "report")), None)
        return FileResponse(path, filename=path.name, media_type="application/octet-stream")

    return api


async def read_form(request: Request, form: type[_Form], settings: Settings) -> _Form:
    try:
        return form.model_validate_json(await read_body(request, settings.max_request_bytes))
    except ValidationError as error:
        raise HTTPException(422, explain(error)) from None


async def outcome(work: Future[Json]) -> Response:
    return JSONResponse(await result(work))


async def result(work: Future[_Result], patience: float | None = _PATIENCE_SECONDS) -> _Result:
    """The page sends a request again after a 503, and gives it up after a 422."""
    try:
        return await asyncio.wait_for(asyncio.wrap_future(work), patience)
    except TimeoutError:
        raise HTTPException(503, "the broker is not answering") from None
    except InputError as error:
        raise HTTPException(422, str(error)) from None
    except AskwiseError as error:
        raise HTTPException(503, str(error)) from None
