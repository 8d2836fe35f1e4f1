"""Sentence embeddings. ONNX Runtime runs the built-in models, and sentence-transformers others."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from askwise.models.features import Floats
from askwise.models.features.word_vectors import unit
from askwise.service.core.state.settings import ENGLISH, MINILM, MULTILINGUAL
from askwise.service.errors import InputError
from askwise.service.pipeline.model_files import file_finder, is_folder, settings_in, whole_folder
from askwise.service.pipeline.sentences.encoder import Encoder

PINNED = {
    MINILM: f"{MINILM}@751bff37182d3f1213fa05d7196b954e230abad9",
    ENGLISH: "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL: "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    "@e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
_CHARACTERS_A_TOKEN = 20  # at most; the rest would be cut anyway, after a costly tokenisation
_EXTRA = "askwise's `embeddings` extra installed"


class SentenceModel:
    """Gives each text a vector of unit length, which does not depend on the other texts."""

    def __init__(self, name: str) -> None:
        if not is_installed():
            raise InputError(f"embedding {name!r} needs {_EXTRA}")
        try:
            self._encoder = _encoder(name)
        except InputError:
            raise
        except Exception as error:  # these libraries raise plain Exceptions
            raise InputError(f"embedding {name!r} cannot be loaded: {error}") from None
        self.method = self._encoder.method

    def __call__(self, texts: Sequence[str]) -> Floats:
        most = _CHARACTERS_A_TOKEN * self._encoder.most_tokens
        return unit(np.asarray(self._encoder([text[:most] for text in texts]), np.float32))


def is_installed() -> bool:
    """What the built-in models need."""
    return all(map(find_spec, ("huggingface_hub", "onnx", "onnxruntime")))


def _encoder(name: str) -> Encoder:
    from askwise.service.pipeline.sentences.on_onnx import OnnxEncoder, exported, in_eight_bits

    is_pinned = name in PINNED and not (name == MINILM and is_folder(name))
    has_torch = find_spec("sentence_transformers")
    if has_torch and not is_pinned and (folder := whole_folder(name)):
        modules = settings_in(file_finder(str(folder))("modules.json")) or [{"path": ""}]
        if any((folder / modules[0]["path"]).glob("*.safetensors")):
            from askwise.service.pipeline.sentences.on_torch import TorchEncoder

            return TorchEncoder(folder)
    find = file_finder(PINNED[name] if is_pinned else name)
    network = in_eight_bits(find) if name in (ENGLISH, MULTILINGUAL) else exported(find)
    if network and (tokenizer := find("tokenizer.json")):
        # This one has no settings. Not asking for them lets it start offline from any cache.
        is_bare = is_pinned and name == MINILM
        return OnnxEncoder(network, {"tokenizer.json": tokenizer}.get if is_bare else find)
    other = "or model.safetensors" if has_torch else f"and any other form needs {_EXTRA}"
    raise InputError(
        f"embedding {name!r}: give on, multilingual, off, or a folder or Hugging Face model that "
        f"has tokenizer.json and model.onnx (or onnx/model.onnx), {other}"
    )
