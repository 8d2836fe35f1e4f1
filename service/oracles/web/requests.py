"""What every route of the page's API does: read a form, and wait for the oracle's thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError

from askwise.service.core.instance import Json
from askwise.service.errors import AskwiseError, InputError, explain
from askwise.service.http import read_body
from askwise.service.oracles.web.oracle import WebOracle
from askwise.service.settings import Settings

_Form = TypeVar("_Form", bound=BaseModel)

_PATIENCE_SECONDS = 10.0


def add_job(
    api: APIRouter,
    path: str,
    form: type[_Form],
    job: Callable[[_Form], Json],
    oracle: WebOracle,
    settings: Settings,
) -> None:
    """Add a POST route whose form is given to `job`, on the oracle's thread."""

    @api.post(path)
    async def post(request: Request) -> Response:
        given = await read_form(request, form, settings)
        return await outcome(oracle.submit(partial(job, given)))


async def read_form(request: Request, form: type[_Form], settings: Settings) -> _Form:
    try:
        return form.model_validate_json(await read_body(request, settings.max_request_bytes))
    except ValidationError as error:
        raise HTTPException(422, explain(error)) from None


async def outcome(work: Future[Json]) -> Response:
    return JSONResponse(await result(work))


async def result(work: Future[Json]) -> Json:
    """The page sends a request again after a 503, and gives it up after a 422."""
    try:
        return await asyncio.wait_for(asyncio.wrap_future(work), _PATIENCE_SECONDS)
    except TimeoutError:
        raise HTTPException(503, "the broker is not answering") from None
    except InputError as error:
        raise HTTPException(422, str(error)) from None
    except AskwiseError as error:
        raise HTTPException(503, str(error)) from None
