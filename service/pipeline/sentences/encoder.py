"""What the two ways of running a model have in common."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from askwise.models.features import Floats


class Encoder(Protocol):
    method: str  # how the model is used, so that saved vectors of another method are not mixed in
    most_tokens: int

    def __call__(self, texts: Sequence[str]) -> Floats: ...


def prompt_for_labelling(prompts: Mapping[str, str] | None, default: str | None) -> str:
    given = {key.lower(): text for key, text in (prompts or {}).items() if text}
    wanted = (default or "").lower(), "classification", "query"
    return next((given[key] for key in wanted if key in given), "")
