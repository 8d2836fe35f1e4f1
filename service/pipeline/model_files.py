"""A pretrained model's files, from a folder or Hugging Face."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeAlias

from askwise.service.errors import InputError

Finder: TypeAlias = Callable[[str], Path | None]

_WANTED = ["*.json", "*.txt", "*.model", "*.jinja", "*.safetensors"]  # nothing that is pickled


def is_folder(name: str) -> bool:
    return Path(name).expanduser().is_dir() or name.startswith((".", "/", "~"))


def file_finder(name: str) -> Finder:
    """The finder gives None only for a file that is known to be absent, and raises otherwise."""
    if is_folder(name):
        folder = Path(name).expanduser()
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
            if _status(error) == 404:
                return None
            raise _not_fetched(f"{file} of {name!r}", error) from None
        return Path(cached) if isinstance(cached, str) else None

    return find


def whole_folder(name: str) -> Path | None:
    """For a library that would take a file that failed to download for one that is absent."""
    find = file_finder(name)
    if (first := find("modules.json") or find("config.json")) is None or is_folder(name):
        return first and first.parent

    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    repository, commit = name.partition("@")[0], first.parent.name
    is_new = len(list(first.parent.iterdir())) == 1
    try:
        with nullcontext() if is_new else disable_progress_bars():
            return Path(snapshot_download(repository, revision=commit, allow_patterns=_WANTED))
    except Exception as error:
        raise _not_fetched(repr(name), error) from None


def settings_in(path: Path | None) -> Any:
    return json.loads(path.read_bytes()) if path else {}


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)


def _not_fetched(what: str, error: BaseException) -> InputError:
    if (status := _status(error)) in (401, 403):  # also said of a name that nobody has
        why = f"access was refused ({status}). Check the name; a gated model needs HF_TOKEN"
    else:
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        reason = f"it answered {status}" if status else cause
        why = f"{reason}. Try again, or name a folder with the model's files"
    return InputError(f"{what} could not be fetched from Hugging Face: {why}")
