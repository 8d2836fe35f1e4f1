"""Pretrained models' files, from a folder or Hugging Face, and the tables of word vectors."""

import hashlib
import json
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import numpy as np

from askwise.models.features.word_vectors import TokenTable, WordVectors
from askwise.service.core.state.settings import DEFAULT_WORD_VECTORS, DEFAULT_WORD_VECTORS_DIGEST
from askwise.service.errors import InputError


def file_finder(name: str) -> Callable[[str], Path | None]:
    """The finder gives None only for a file that is known to be absent, and raises otherwise."""
    folder = Path(name).expanduser()
    if folder.is_dir() or name.startswith((".", "/", "~")):
        return lambda file: folder / file if (folder / file).is_file() else None

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    repository, _, revision = name.partition("@")

    def find(file: str) -> Path | None:
        try:
            # The cache comes first, so that a restart needs no network and gets the same weights.
            cached = try_to_load_from_cache(repository, file, revision=revision or None)
            if cached is None:
                cached = hf_hub_download(repository, file, revision=revision or None)
        except HFValidationError:  # no model can have this name
            return None
        except Exception as error:  # the hub lets its HTTP client's own errors through
            cause = error.__cause__ or error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            if status == 404:
                return None
            raise InputError(
                f"{file} of {name!r} could not be fetched from Hugging Face: {_why(status, cause)}"
            ) from None
        return Path(cached) if isinstance(cached, str) else None

    return find


def _why(status: int | None, cause: BaseException) -> str:
    if status in (401, 403):  # without a token, the hub also says this of a name that nobody has
        return f"access was refused ({status}). Check the name; a gated model needs HF_TOKEN"
    reason = f"it answered {status}" if status else str(cause).partition("\n")[0].rstrip(".")
    return f"{reason}. Try again, or name a folder with the model's files"


# Known beforehand, so that a stream can record it without reading the table.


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


def _built_in() -> TokenTable:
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
    tokenizer = Tokenizer.from_file(str(files.tokenizer))
    vectors = table.astype(np.float32)
    return TokenTable(vectors, lambda word: tokenizer.encode(word, add_special_tokens=False).ids)


_BUILT_IN = WordVectors(_built_in)


def _model2vec_files(name: str) -> _Files:
    try:
        find = file_finder(name)
    except ImportError:
        raise InputError(
            f"word_vectors {name!r} is no folder, and Hugging Face needs the `embeddings` extra"
        ) from None
    if (tensors := find("model.safetensors")) and (tokenizer := find("tokenizer.json")):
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
    if "embeddings" not in tensors or tensors["embeddings"].ndim != 2:
        raise ValueError("it has no table `embeddings`, so it is not a model2vec model")
    vectors = tensors["embeddings"][tensors.get("mapping", slice(None))].astype(np.float32)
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
