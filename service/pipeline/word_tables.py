"""The tables of word vectors: the built-in one, and static models."""

import hashlib
import json
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import numpy as np

from askwise.models.features.word_vectors import TokenTable, WordVectors
from askwise.service.core.state.settings import DEFAULT_WORD_VECTORS, DEFAULT_WORD_VECTORS_DIGEST
from askwise.service.errors import InputError
from askwise.service.pipeline.model_files import file_finder


class _Files(NamedTuple):
    tensors: Path
    tokenizer: Path

    def digest(self) -> str:
        both = hashlib.sha256()
        for path in self:
            with path.open("rb") as file:
                both.update(hashlib.file_digest(file, "sha256").digest())
        return both.hexdigest()[:16]


def table_digest(name: str) -> str:
    return (
        DEFAULT_WORD_VECTORS_DIGEST
        if name == DEFAULT_WORD_VECTORS
        else _model2vec_files(name).digest()
    )


def word_vectors(name: str, digest: str | None = None) -> WordVectors:
    """A table of the user's is read at once, so that a bad one is refused before it is recorded."""
    if digest is not None:
        _check_same(name, table_digest(name), digest)
    if name == DEFAULT_WORD_VECTORS:
        return _BUILT_IN
    files = _model2vec_files(name)
    try:
        table = _model2vec(files)
    except Exception as error:  # these libraries raise plain Exceptions
        raise InputError(f"word_vectors {name!r} cannot be loaded: {error}") from None
    return WordVectors(lambda: table)


def _check_same(name: str, found: str, recorded: str) -> None:
    if found != recorded:
        raise InputError(
            f"word_vectors {name!r} is not the table that was recorded: its digest is {found}, "
            f"not {recorded}. Put the recorded files back, or name it again to train with these"
        )


@cache
def built_in_table() -> TokenTable:
    """WordLlama's files, without importing its package, which would configure logging."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    folder = Path(str(distribution("wordllama").locate_file("wordllama")))
    files = _Files(
        folder / "weights/l2_supercat_256.safetensors",
        folder / "tokenizers/l2_supercat_tokenizer_config.json",
    )
    if files.digest() != DEFAULT_WORD_VECTORS_DIGEST:
        raise InputError(f"the word vectors in {folder} are not askwise's: install askwise again")
    [table] = load_file(files.tensors).values()
    # All that this tokenizer adds to its model is the mark of a word's start, at thrice the cost.
    tokenize = Tokenizer.from_file(str(files.tokenizer)).model.tokenize
    vectors = table.astype(np.float32)
    return TokenTable(vectors, lambda word: [token.id for token in tokenize(f"\u2581{word}")])


_BUILT_IN = WordVectors(built_in_table)


def _model2vec_files(name: str) -> _Files:
    try:
        find = file_finder(name)
    except ImportError:
        raise InputError(
            f"word_vectors {name!r} is no folder, and Hugging Face needs the `onnx` extra"
        ) from None
    for part in ("", "0_StaticEmbedding/"):
        tensors = find(f"{part}model.safetensors")
        if tensors and (tokenizer := find(f"{part}tokenizer.json")):
            return _Files(tensors, tokenizer)
    raise InputError(
        f"word_vectors {name!r}: give on, off, or a folder or Hugging Face model "
        "that has model.safetensors and tokenizer.json"
    )


def _model2vec(files: _Files) -> TokenTable:
    """Tokens may share rows through `mapping`, and each may have its own of `weights`."""
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    tensors = load_file(files.tensors)
    rows = tensors.get("embeddings", tensors.get("embedding.weight"))
    if rows is None or rows.ndim != 2:
        raise ValueError("it has no table of embeddings, so it is not a model2vec model")
    vectors = rows[tensors.get("mapping", slice(None))].astype(np.float32)
    if "weights" in tensors:
        vectors *= tensors["weights"][:, None]
    if not np.isfinite(vectors).all():
        raise ValueError("its vectors hold NaN or infinity")

    tokenizer = Tokenizer.from_file(str(files.tokenizer))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    model = json.loads(files.tokenizer.read_bytes())["model"]
    vocabulary = model["vocab"]
    if len(vocabulary) > len(vectors):
        raise ValueError(f"it has {len(vocabulary):,} tokens, but {len(vectors):,} vectors")
    # All unknown words share one token, which would make them mean the same.
    unigram = isinstance(vocabulary, list)
    unknown = model.get("unk_id") if unigram else vocabulary.get(model.get("unk_token"))

    def tokens(word: str) -> list[int]:
        ids = tokenizer.encode(word, add_special_tokens=False).ids
        return [id_ for id_ in ids if id_ != unknown and id_ < len(vectors)]

    return TokenTable(vectors, tokens)
