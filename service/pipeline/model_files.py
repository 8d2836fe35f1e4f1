"""Finding the files of a pretrained model, in a folder or on Hugging Face."""

from collections.abc import Callable
from pathlib import Path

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
