"""The targets of a file: how they are written, and how much each row's answer would help them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import Floats
from askwise.service.core.prediction.final import all_right
from askwise.service.core.state.entries import Goal
from askwise.service.core.state.labels import LabelHistory, LabelSet
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, did_you_mean, quoted

_FORM = re.compile(
    r"\s*(?:(f1|rows|accuracy)|recall\s*:(.+?))\s*(?:>=|≥)\s*(\d*\.?\d+)\s*(%?)\s*", re.I
)


def read_goals(until: str | Iterable[str] | None, labels: LabelHistory) -> tuple[Goal, ...]:
    """A label may have a name that it had before."""
    texts = () if until is None else until if isinstance(until, list | tuple | set) else [until]
    return tuple(dict.fromkeys(_read_goal(str(text), labels) for text in texts))


def _read_goal(text: str, labels: LabelHistory) -> Goal:
    match, is_single = _FORM.fullmatch(text), labels.current.is_single
    if not match or ((match[1] or "").lower() == "accuracy" and not is_single):
        forms = f"f1>=0.9, {'accuracy' if is_single else 'rows'}>=0.9 or recall:LABEL>=0.9"
        raise InputError(f"{quoted(text)} is not a target such as {forms}")
    level = round(float(match[3]) / (100 if match[4] else 1), 9)
    if not 0 < level <= 1:
        raise InputError(f"the target {quoted(text)} needs a number above 0 and up to 1")
    if match[1]:
        return Goal("f1" if match[1].lower() == "f1" else "rows", level)
    name = match[2].strip()
    for revision in reversed(labels.revisions.values()):
        if (number := revision.by_key.get(label_key(name))) in labels.current.every:
            return Goal("recall", level, number)
    hint = did_you_mean(name, labels.current.names)
    raise InputError(f"the target {quoted(text)} names no label{hint}")


def in_force(goals: Sequence[Goal], labels: LabelSet) -> list[Goal]:
    """A retired label takes its target along."""
    return [goal for goal in goals if goal.label is None or goal.label in labels.every]


def spelled(goal: Goal, labels: LabelSet) -> str:
    label = "" if goal.label is None else f":{labels.names[labels.columns[goal.label]]}"
    measure = "accuracy" if goal.measure == "rows" and labels.is_single else goal.measure
    return f"{measure}{label}>={goal.level:g}"


def shortfalls(goal: Goal, errors: Floats, labels: LabelSet) -> Floats:
    """For each row, how many of the `errors` that are expected of its labels the target counts."""
    errors = errors.astype(float) + 1e-9
    if goal.label is not None:
        return np.asarray(errors[:, labels.columns[goal.label]])
    if goal.measure == "f1":
        return np.asarray(errors.sum(axis=1))
    return 1 - all_right(1 - errors, labels.is_single)


def expected_errors(prediction: Prediction) -> Floats:
    return np.asarray(np.abs(prediction.decisions - prediction.probabilities))
