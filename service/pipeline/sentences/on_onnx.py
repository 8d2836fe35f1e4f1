"""A model on ONNX Runtime. It starts at once, and on a CPU it is quicker than on PyTorch."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from joblib import cpu_count
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from askwise.models.features import Floats, Ints
from askwise.models.features.word_vectors import unit
from askwise.service.pipeline.model_files import Finder, settings_in
from askwise.service.pipeline.sentences.encoder import prompt_for_labelling

_USUAL_TOKENS, _TOKENS_AT_ONCE = 256, 1024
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
_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"Tanh": np.tanh, "Identity": np.asarray}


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
        prompt = prompt_for_labelling(usage.get("prompts"), usage.get("default_prompt_name"))
        return _Method(mode, prompt, not prompt or pooling.get("include_prompt", True))


class Network(NamedTuple):
    states: Callable[[Any], Any]  # from the ids of texts of one length
    tokens_at_once: int = _TOKENS_AT_ONCE


def exported(find: Finder) -> Network | None:
    """A large model keeps its numbers in files that it names, and these are fetched beside it."""
    folder = "onnx/" if find("onnx/model.onnx") else ""
    if (graph := find(f"{folder}model.onnx")) is None:
        return None
    content = graph.read_bytes()
    for data in set(re.findall(rb"model\.onnx[._]data(?:_\d+)?", content)):
        find(folder + data.decode())
    session = _session(graph)
    inputs = [each.name for each in session.get_inputs()]

    def states(ids: Any) -> Any:
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        return session.run(None, {name: given.get(name, np.zeros_like(ids)) for name in inputs})[0]

    # These operators take their scale from the whole batch, so each text must run alone.
    return Network(states, 1 if b"DynamicQuantize" in content else _TOKENS_AT_ONCE)


def in_eight_bits(find: Finder) -> Network | None:
    from askwise.service.pipeline.sentences.eight_bits import bert_graph

    if (weights := find("model.safetensors")) is None:
        return None
    tensors = load_file(weights)
    session = _session(bert_graph(tensors, settings_in(find("config.json"))))
    # Kept out of the graph, which would hold the large table several times over as it loads.
    words, places, kinds = (
        tensors[f"embeddings.{each}_embeddings.weight"]
        for each in ("word", "position", "token_type")
    )
    places = places + kinds[0]
    return Network(lambda ids: session.run(None, {"in": words[ids] + places[: ids.shape[1]]})[0])


def _session(graph: Path | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each core gets texts of its own
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxEncoder:
    def __init__(self, network: Network, find: Finder) -> None:
        self._network = network
        self._threads = int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0] or 0) or cpu_count()
        pooling = settings_in(find("1_Pooling/config.json"))
        usage = settings_in(find("config_sentence_transformers.json"))
        self._method = _Method.declared(pooling, usage)
        modules = settings_in(find("modules.json"))
        later = [each for each in modules if not each["type"].endswith(("Transformer", "Pooling"))]
        self._layers = [_layer(each, find) for each in later]
        limits = settings_in(find("sentence_bert_config.json"))
        self.most_tokens: int = limits.get("max_seq_length") or _USUAL_TOKENS
        self._tokenizer = Tokenizer.from_file(str(find("tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self.most_tokens)
        self._unpooled = 0
        if not self._method.pools_prompt and self._method.pooling != "cls":
            self._unpooled = len(self._tokenizer.encode(self._method.prompt).ids) - 1
        self.method = "" if self._method == _Method("mean") else json.dumps(self._method)
        if set(self._layers) - {unit} or self.most_tokens != _USUAL_TOKENS:
            self.method += f" {len(self._layers)} layers, {self.most_tokens} tokens"

    def __call__(self, texts: Sequence[str]) -> Floats:
        tokens = [self._tokenizer.encode(self._method.prompt + text).ids for text in texts]
        rows = list(_batches(tokens, self._network.tokens_at_once))
        batches = (np.array([tokens[row] for row in some], np.int64) for some in rows)
        with ThreadPoolExecutor(self._threads) as pool:
            vectors = np.vstack(list(pool.map(self._embedded, batches)))
        return np.asarray(vectors[np.argsort(np.concatenate(rows))])

    def _embedded(self, ids: Any) -> Floats:
        states = self._network.states(ids)
        if states.ndim == 3:
            pooled = states[:, min(self._unpooled, ids.shape[1] - 1) :]
            states = _POOLINGS[self._method.pooling](pooled)
            for layer in self._layers:
                states = layer(states)
        return np.asarray(states)


def _batches(tokens: Sequence[Sequence[int]], most_tokens: int) -> Iterator[Ints]:
    """Only texts of one length run together, so no padding makes one depend on another."""
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths):
        alike, step = np.flatnonzero(lengths == length), max(1, most_tokens // max(length, 1))
        yield from np.split(alike, range(step, len(alike), step))


def _layer(module: dict[str, str], find: Finder) -> Callable[[Floats], Floats]:
    """One of those that follow the pooling."""
    if (kind := module["type"].rpartition(".")[2]) == "Normalize":
        return unit
    config = settings_in(find(f"{module['path']}/config.json")) if kind == "Dense" else {}
    activation = _ACTIVATIONS.get(config.get("activation_function", "").rpartition(".")[2])
    if not (activation and (weights := find(f"{module['path']}/model.safetensors"))):
        raise ValueError(f"its module {module['path']} cannot be run beside a model in ONNX form")
    tensors = load_file(weights)
    return lambda rows: activation(
        rows @ tensors["linear.weight"].T + tensors.get("linear.bias", 0)
    )
