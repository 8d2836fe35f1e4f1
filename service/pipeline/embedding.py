"""Sentence embeddings from a model in ONNX form, with each text embedded as seldom as can be."""

import json
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from askwise.models.base import State
from askwise.models.features import EMBEDDING, Features, Floats
from askwise.service.core.state.settings import DEFAULT_EMBEDDING
from askwise.service.errors import InputError
from askwise.service.pipeline.pretrained import file_finder

_MOST_TOKENS = 256
_MOST_CHARACTERS = 20 * _MOST_TOKENS  # the rest would be cut anyway, after a costly tokenisation
_TOKENS_AT_ONCE = 1024
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_POOLINGS: dict[str, Callable[[Any], Any]] = {  # of texts x tokens x numbers
    "mean": lambda states: states.mean(axis=1),
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
    "max": lambda states: states.max(axis=1),
}
_OLDER_NAMES = {
    "cls_token": "cls",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "mean_sqrt_len_tokens": "mean",  # the same at unit length
}


class _Method(NamedTuple):
    """How a model says it is to be used."""

    pooling: str
    prompt: str = ""
    pools_prompt: bool = True

    @staticmethod
    def declared(pooling: dict[str, Any], usage: dict[str, Any]) -> "_Method":
        """From the files of sentence-transformers, in their older or newer form."""
        flags = [key for key, on in pooling.items() if on and key.startswith("pooling_mode_")]
        modes = pooling.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in flags]
        mode = (modes if isinstance(modes, str) else " and ".join(modes)) or "mean"
        if (mode := _OLDER_NAMES.get(mode, mode)) not in _POOLINGS:
            raise ValueError(f"its pooling is {mode}; supported are {', '.join(_POOLINGS)}")
        prompts = {key.lower(): text for key, text in (usage.get("prompts") or {}).items()}
        wanted = ((usage.get("default_prompt_name") or "").lower(), "classification", "query")
        prompt = next((prompts[key] for key in wanted if key in prompts), "")
        return _Method(mode, prompt, not prompt or pooling.get("include_prompt", True))


class SentenceModel:
    def __init__(self, name: str) -> None:
        try:
            import onnxruntime
            import tokenizers
        except ImportError:
            raise InputError("embeddings need askwise's `embeddings` extra installed") from None
        default = name == DEFAULT_EMBEDDING and not Path(name).is_dir()
        find = file_finder(f"{name}@{DEFAULT_REVISION}" if default else name)
        weights, vocabulary = _weights(find), find("tokenizer.json")
        if weights is None or vocabulary is None:
            raise InputError(
                f"embedding {name!r}: no folder or Hugging Face model of this name has "
                "tokenizer.json and model.onnx (or onnx/model.onnx)"
            )
        # The default has neither file. Not asking for them lets it start offline from any cache.
        pooling_file = None if default else find("1_Pooling/config.json")
        usage_file = None if default else find("config_sentence_transformers.json")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(
            os.environ.get("OMP_NUM_THREADS", "0").split(",")[0] or 0
        )
        try:
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            self._tokenizer = tokenizers.Tokenizer.from_file(str(vocabulary))
            self._method = _Method.declared(_settings(pooling_file), _settings(usage_file))
        except Exception as error:  # these libraries raise plain Exceptions
            raise InputError(f"embedding {name!r} cannot be loaded: {error}") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._unpooled = 0
        if not self._method.pools_prompt and self._method.pooling != "cls":
            self._unpooled = len(self._tokenizer.encode(self._method.prompt).ids) - 1
        self.method = "" if self._method == _Method("mean") else json.dumps(self._method)

    def __call__(self, texts: Sequence[str]) -> Floats:
        """Only texts of one length run together, so no padding makes one depend on another."""
        prompt = self._method.prompt
        tokens = [self._tokenizer.encode(prompt + text[:_MOST_CHARACTERS]).ids for text in texts]
        lengths, rows, vectors = np.array([len(ids) for ids in tokens]), [], []
        for length in np.unique(lengths):
            alike, step = np.flatnonzero(lengths == length), _TOKENS_AT_ONCE // max(length, 1)
            for some in np.split(alike, range(step, len(alike), step)):
                rows.append(some)
                vectors.append(self._pooled(np.array([tokens[row] for row in some], np.int64)))
        embedded = np.vstack(vectors)[np.argsort(np.concatenate(rows))]
        return np.asarray(embedded / np.linalg.norm(embedded, axis=1, keepdims=True).clip(1e-12))

    def _pooled(self, ids: Any) -> Any:
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed = {name: given.get(name, np.zeros_like(ids)) for name in self._inputs}
        states = self._session.run(None, feed)[0]
        if states.ndim == 2:
            return states
        return _POOLINGS[self._method.pooling](states[:, min(self._unpooled, ids.shape[1] - 1) :])


def _settings(path: Path | None) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path else {}


def _weights(find: Callable[[str], Path | None]) -> Path | None:
    """A large model keeps its numbers in files that it names, and these are fetched beside it."""
    for folder in ("onnx/", ""):
        if graph := find(f"{folder}model.onnx"):
            for data in set(re.findall(rb"model\.onnx[._]data(?:_\d+)?", graph.read_bytes())):
                find(folder + data.decode())
            return graph
    return None


_RECENT = 20_000  # texts that were only passed over; a pool is predicted, then chosen from
_KEY_BYTES = 16


class Embedder:
    """`embed` gives a unit-length row for each text. Several threads may use one Embedder.

    `method` names how the model is used, so that saved vectors of another method are not mixed in.
    """

    def __init__(self, embed: Callable[[Sequence[str]], Floats], method: str = "") -> None:
        self.embed = embed
        self._method = method.encode()
        self._kept: dict[bytes, Floats] = {}
        self._recent = OrderedDict[bytes, Floats]()
        self._lock = threading.Lock()

    def extend(self, features: Features, keep: bool) -> Features:
        """With `keep`, these texts are never embedded again."""
        keys = {row: _key(text) for row, text in enumerate(features.texts) if text}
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
        wanted = set(map(_key, texts))
        with self._lock:
            self._kept = {key: vector for key, vector in self._kept.items() if key in wanted}
            self._recent.clear()

    def state(self) -> State:
        with self._lock:
            kept = dict(self._kept)
        keys = np.frombuffer(b"".join(kept), dtype=np.uint8).reshape(-1, _KEY_BYTES)
        vectors = np.array(list(kept.values()), dtype=np.float32)
        return {"keys": keys, "vectors": vectors, "method": np.frombuffer(self._method, np.uint8)}

    def restore(self, state: State) -> None:
        if bytes(state.get("method", b"")) != self._method:
            return
        with self._lock:
            self._kept |= zip(map(bytes, state["keys"]), state["vectors"], strict=True)


def _key(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=_KEY_BYTES).digest()
