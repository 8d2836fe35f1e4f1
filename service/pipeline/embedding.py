"""Adds sentence embeddings to features, with each text embedded as seldom as can be."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import TypeAlias

import numpy as np

from askwise.models.base import State
from askwise.models.features import EMBEDDING, Features, Floats

Embed: TypeAlias = Callable[[Sequence[str]], Floats]

_RECENT = 20_000  # texts that were only passed over; a pool is predicted, then chosen from
_KEY_BYTES = 16


class Embedder:
    """`embed` gives a unit-length row for each text. Several threads may use one Embedder.

    `method` names how the model is used, so that saved vectors of another method are not mixed in.
    """

    def __init__(self, embed: Embed, method: str = "") -> None:
        self.embed = embed
        self._method = method.encode()
        self._kept: dict[bytes, Floats] = {}
        self._recent = OrderedDict[bytes, Floats]()
        self._lock = threading.Lock()

    def extend(self, features: Features, keep: bool) -> Features:
        """With `keep`, these texts are never embedded again."""
        keys = {row: text_key(text) for row, text in enumerate(features.texts) if text}
        if not keys:
            return features
        with self._lock:
            found = {key: self._kept.get(key, self._recent.get(key)) for key in keys.values()}
        vectors = {key: vector for key, vector in found.items() if vector is not None}
        if new := {key: features.texts[row] for row, key in keys.items() if key not in vectors}:
            vectors |= zip(new, map(np.copy, self.embed(list(new.values()))), strict=True)
        with self._lock:
            if keep:
                self._kept |= vectors
            else:
                self._remember(vectors)
        rows = np.array([vectors[key] for key in keys.values()])
        block = np.full((len(features), rows.shape[1]), np.nan, dtype=np.float32)
        block[list(keys)] = rows
        return replace(features, blocks={**features.blocks, EMBEDDING: block})

    def _remember(self, vectors: dict[bytes, Floats]) -> None:
        """The latest call's texts all stay, since some of them may be about to be asked for."""
        for key, vector in vectors.items():
            self._recent[key] = vector
            self._recent.move_to_end(key)
        while len(self._recent) > max(_RECENT, len(vectors)):
            self._recent.popitem(last=False)

    def keep_only(self, texts: Iterable[str]) -> None:
        wanted = set(map(text_key, texts))
        with self._lock:
            self._kept = {key: vector for key, vector in self._kept.items() if key in wanted}
            self._recent.clear()

    def state(self) -> State:
        with self._lock:
            kept = dict(self._kept)
        keys = np.frombuffer(b"".join(kept), dtype=np.uint8).reshape(-1, _KEY_BYTES)
        vectors = np.array(list(kept.values()), dtype=np.float32)
        return {"keys": keys, "vectors": vectors, "method": np.frombuffer(self._method, np.uint8)}

    def restore(self, state: State) -> bool:
        if bytes(state.get("method", b"")) != self._method:
            return False
        with self._lock:
            self._kept |= zip(map(bytes, state["keys"]), state["vectors"], strict=True)
        return True


def text_key(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=_KEY_BYTES).digest()
