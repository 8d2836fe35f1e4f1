"""The requests that search the waiting instances, label what was found, and add a label."""

import asyncio
from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, HTTPException, Request, Response

from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import AskwiseError, InputError
from askwise.service.oracles.web.finding.finds import Finds
from askwise.service.oracles.web.finding.forms import ExampleForm, LabelForm, SearchForm
from askwise.service.oracles.web.finding.new_labels import add_label
from askwise.service.oracles.web.finding.search import Search
from askwise.service.oracles.web.finding.words import Words
from askwise.service.oracles.web.labels import label_set
from askwise.service.oracles.web.oracle import WebOracle
from askwise.service.oracles.web.requests import outcome, read_form
from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings import Settings
from askwise.service.transports import connect
from askwise.service.transports.base import AccessDenied

_WAITING_SECONDS = 12.0  # for others' searches, which take turns


def finding_api(oracle: WebOracle, settings: Settings) -> APIRouter:
    api, finds = APIRouter(), Finds(oracle.transport, oracle.topics.labels)
    turn = asyncio.Lock()

    async def with_ledger(job: Callable[[Ledger], Json]) -> Response:
        def run() -> Json:
            if (ledger := oracle.stream.ledger) is None:
                raise InputError(f"this needs the stream's journal. {oracle.stream.caveat}")
            return job(ledger)

        return await outcome(oracle.submit(run))

    def scan(ledger: Ledger, form: SearchForm) -> Search:
        """On a thread and a connection of its own, so that no annotator waits for it."""
        words, is_waiting = Words.read(form.words), partial(finds.is_waiting, ledger)
        search = Search(InstanceReader.of(settings), words, is_waiting)
        with connect(settings, create=False) as transport:
            search.run(transport, oracle.topics.instances, form.left)
        return search

    def report(search: Search, ledger: Ledger) -> Json:
        found = finds.report(ledger, search)
        if oracle.is_being_fed:
            found["caveats"].append(
                "The file is still being read, so later rows were not searched."
            )
        return found

    @api.get("/labels")
    async def labels() -> Response:
        return await with_ledger(label_set)

    @api.post("/labels")
    async def add(request: Request) -> Response:
        if not settings.web_allow_new_labels:
            raise HTTPException(403, "this page was started without --allow-new-labels")
        form = await read_form(request, LabelForm, settings)
        return await with_ledger(lambda _: add_label(oracle.stream.journal, settings, form))

    @api.post("/search")
    async def search(request: Request) -> Response:
        form, ledgers = await read_form(request, SearchForm, settings), list[Ledger]()

        def note(ledger: Ledger) -> Json:
            ledgers.append(ledger)
            return {}

        await with_ledger(note)
        try:
            await asyncio.wait_for(turn.acquire(), _WAITING_SECONDS)
        except TimeoutError:
            raise HTTPException(503, "others are searching; try again in a moment") from None
        try:
            done = await asyncio.to_thread(scan, ledgers[0], form)
        except AccessDenied:
            cause = f"this page's Kafka login may not read the topic {oracle.topics.instances}"
            raise HTTPException(403, cause) from None
        except AskwiseError as error:
            raise HTTPException(422 if isinstance(error, InputError) else 503, str(error)) from None
        finally:
            turn.release()
        return await with_ledger(partial(report, done))

    @api.post("/examples")
    async def examples(request: Request) -> Response:
        form = await read_form(request, ExampleForm, settings)
        return await with_ledger(lambda ledger: finds.answer(ledger, form))

    return api
