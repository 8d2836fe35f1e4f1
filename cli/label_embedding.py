"""The embedding that `askwise label` picks for a new file, and what it says of its choice."""

from functools import partial
from math import ceil
from pathlib import Path

from typer import echo

from askwise.cli.console import counted
from askwise.service.core.state.config import StreamConfig
from askwise.service.errors import InputError
from askwise.service.files import ReadOptions
from askwise.service.labelling.embeddings import Survey
from askwise.service.pipeline.coverage import relies_on_english
from askwise.service.pipeline.sentences import is_installed
from askwise.service.pipeline.vector_cache import VectorCache
from askwise.service.settings import Settings

_MOST_SECONDS = 600

_say = partial(echo, err=True)


def with_fitting_embedding(
    settings: Settings, file: Path, reading: ReadOptions, cache: VectorCache
) -> Settings:
    """An embedding, a model or word vectors that the user has named are left alone."""
    if not relies_on_english(StreamConfig().model_copy(update=settings.stream_changes())):
        return settings
    survey = Survey.of(file, reading)
    is_open = "embedding" not in settings.stream_changes() and is_installed()
    if survey.sample and is_open and _is_quick(survey, cache):
        return settings.model_copy(update={"embedding": survey.fitting})
    if survey.coverage.is_poor:
        advice = survey.coverage.advice("run this command again with --embedding multilingual")
        _say(f"{advice[0].upper()}{advice[1:]}.")
    return settings


def _is_quick(survey: Survey, cache: VectorCache) -> bool:
    name = f"--embedding {survey.fitting}"
    _say(f"Loading {name}, which saves answers. To do without, give --embedding off.")
    try:
        seconds = survey.seconds(cache)
    except InputError as error:
        _say(f"Going on without it: {error}.")
        return False
    takes = f"about {counted(ceil(seconds / 60), 'minute')}" if seconds > 45 else "under a minute"
    if seconds > _MOST_SECONDS:
        _say(f"Going on without it, as this file would take {takes}. To use it, give {name}.")
        return False
    _say(f"Using {name}: this file takes {takes} to embed.")
    return True
