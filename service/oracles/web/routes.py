"""The page's files, and the requests that it makes."""

from importlib.resources import files

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from askwise.service.http import Page, bearer_check
from askwise.service.oracles.web.finding.routes import finding_api
from askwise.service.oracles.web.forms import AnswersForm, HeldForm, LeaseForm
from askwise.service.oracles.web.guard import Guard
from askwise.service.oracles.web.history import history_api
from askwise.service.oracles.web.oracle import WebOracle
from askwise.service.oracles.web.requests import add_job, outcome, read_form, result
from askwise.service.oracles.web.suggesting.suggestions import ShownForm
from askwise.service.settings import Settings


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
    for router in (_api, history_api, finding_api):
        app.include_router(router(oracle, settings), prefix="/api", dependencies=checks)
    page = Page(files(__package__) / "page")

    @app.get("/{name:path}")
    async def file(name: str) -> Response:
        return page.file(name or "index.html")

    return app


def _api(oracle: WebOracle, settings: Settings) -> APIRouter:
    api = APIRouter()
    add_job(api, "/suggestions", ShownForm, oracle.suggestions.of, oracle, settings)
    add_job(api, "/erased", HeldForm, oracle.erased, oracle, settings)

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
        return JSONResponse({"stamp": oracle.stream.stamp})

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

    return api
