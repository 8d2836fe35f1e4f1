"""The page before a file's first sitting, on which a person names the labels."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fastapi import APIRouter, FastAPI, HTTPException, Request
from pydantic import Field, ValidationError

from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError, explain, quoted
from askwise.service.files import ReadOptions, open_table
from askwise.service.oracles.web.cards import instance_card
from askwise.service.oracles.web.finding import check_is_distinct
from askwise.service.oracles.web.forms import MOST_GUIDELINES, Form
from askwise.service.oracles.web.routes import page_app, read_form
from askwise.service.pipeline.building import revised
from askwise.service.settings import Settings

_ROWS_SHOWN = 5


class _Label(Form):
    name: str
    description: str = ""


class _Start(Form):
    labels: list[_Label]
    single_label: bool = False
    guidelines: str = Field(default="", max_length=MOST_GUIDELINES)


def first_screen(
    file: Path, reading: ReadOptions, settings: Settings, check: Callable[[Settings], None]
) -> tuple[FastAPI, Future[Settings]]:
    """The future gets the settings with what was entered, once `check` does not refuse them."""
    with open_table(file, replace(reading, on_open=None)) as table:
        rows = islice((row for row in table.rows if not table.is_blank(row)), _ROWS_SHOWN)
        shown = {
            "rows": [instance_card(Instance.from_json(row.instance), Ledger()) for row in rows],
            "text_columns": [name for name, role in table.columns if role == "text"],
            "single_label": settings.single_label,
            "guidelines": settings.llm.instructions,
        }
    api, chosen = APIRouter(), Future[Settings]()

    @api.get("/about")
    async def about() -> Json:
        return {"stream": file.name, "first_screen": shown}

    @api.post("/start")
    async def start(request: Request) -> Json:
        form = await read_form(request, _Start, settings)
        if chosen.done():
            raise HTTPException(422, "the labels have been named already; reload this page")
        try:
            check(entered := _with(settings, form))
        except (InputError, ValidationError) as error:
            cause = explain(error) if isinstance(error, ValidationError) else str(error)
            raise HTTPException(422, cause) from None
        chosen.set_result(entered)
        return {}

    return page_app(api, settings), chosen


def _with(settings: Settings, form: _Start) -> Settings:
    labels = [(" ".join(each.name.split()), each.description.strip()) for each in form.labels]
    if nameless := next((text for name, text in labels if text and not name), None):
        raise InputError(f"the label described as {quoted(nameless)} needs a name")
    if not (names := [name for name, _ in labels if name]):
        raise InputError("name at least one label")
    check_is_distinct(names)
    entered = {
        "labels": tuple(names),
        "single_label": form.single_label,
        "label_descriptions": settings.label_descriptions | {n: text for n, text in labels if text},
    }
    revised(Ledger(), settings.stream_changes() | entered, {})
    llm = settings.llm.model_copy(update={"instructions": form.guidelines})
    return settings.model_copy(update=entered | {"llm": llm})
