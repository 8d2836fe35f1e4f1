"""Predictions as JSON, written from the arrays. An object for each would take twice as long."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from pydantic_core import to_json

from askwise.models import Prediction
from askwise.models.features import Bools, Floats
from askwise.service.core.instance import Json
from askwise.service.core.prediction.decider import most_probable
from askwise.service.core.training import named_where


def prediction_texts(
    ids: Sequence[str],
    metas: Sequence[Json | None],
    names: Sequence[str],
    prediction: Prediction,
    unsure: Bools | None,
    top: int,
    more: Mapping[str, Sequence[Any]] = {},
) -> list[bytes]:
    """Each row's `messages.Prediction`. `more` has further fields, which a None leaves out."""
    probabilities = prediction.probabilities
    probabilities = np.where(np.isfinite(probabilities), probabilities, -np.inf)
    quoted = [to_json(name).decode() for name in names]

    def listed(chosen: Bools) -> list[bytes]:
        return [",".join(row).encode() for row in named_where(chosen, probabilities, quoted)]

    parts: list[Iterable[bytes]] = [repeat(b'{"id":'), map(to_json, ids), repeat(b',"labels":[')]
    parts += [listed(prediction.decisions), repeat(b'],"probabilities":{')]
    parts += [*_members(probabilities, quoted, top), repeat(b"}")]
    if unsure is not None:
        parts += [repeat(b',"unsure":['), listed(unsure), repeat(b"]")]
    for name, values in {"meta": metas, **more}.items():
        key = b"," + to_json(name) + b":"
        parts.append([b"" if value is None else key + to_json(value) for value in values])
    return list(map(b"".join, zip(*parts, repeat(b"}"))))


def predictions_message(texts: Sequence[bytes], version: int) -> bytes:
    return b'{"predictions":[%b],"model_version":%d}' % (b",".join(texts), version)


def _members(probabilities: Floats, quoted: Sequence[str], top: int) -> list[list[bytes]]:
    """The keys and the values of each rank in turn. What is not finite has no JSON form."""
    best, values = most_probable(probabilities, top)
    keys = np.array([f",{name}:".encode() for name in quoted] + [b""], dtype=object)
    first_keys = np.array([key[1:] for key in keys], dtype=object)
    members = []
    for rank, (labels, shares) in enumerate(zip(best.T, values.T, strict=True)):
        is_given = np.isfinite(shares)
        members.append((keys if rank else first_keys)[np.where(is_given, labels, -1)].tolist())
        written = to_json(shares.tolist(), inf_nan_mode="null")
        members.append(written[1:-1].replace(b"null", b"").split(b","))
    return members
