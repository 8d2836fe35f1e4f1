"""The flags of the configuration that a stream records, for `serve`, `configure` and `label`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from askwise.cli.options import Command, with_flags
from askwise.service.core.state.settings import SETTINGS, RecordedSettings, shown_default

_NAMES = {
    each.flag if isinstance(each.flag, str) else name: name
    for name, each in SETTINGS.items()
    if each.flag
}
# A file has no order in time. `--agreement` is taken so that its refusal can point to `--until`.
_HIDDEN_FOR_A_FILE = ("agreement", "drift", "label_drift", "window")


def takes_stream_flags(command: Command) -> Command:
    """Hands the flags that were given to the command as `stream`, named as their settings."""
    flags = {flag: _option(name) for flag, name in _NAMES.items()}
    return with_flags(command, flags, "stream", _as_settings)


def takes_file_flags(command: Command) -> Command:
    """The same for `label`, less what only a stream has."""
    flags = {
        flag: _option(name, hidden=name in _HIDDEN_FOR_A_FILE)
        for flag, name in _NAMES.items()
        if name not in ("results", "result_wait")
    }
    return with_flags(command, flags, "stream", _as_settings)


def _option(name: str, hidden: bool = False) -> Any:
    setting = SETTINGS[name]
    kind: Any = str if setting.read else type(getattr(RecordedSettings, name))
    option = Option(
        help=setting.meaning,
        show_default=shown_default(name) or False,
        metavar=setting.metavar,
        rich_help_panel="Labels, model and queries",
        hidden=hidden,
    )
    return Annotated[(list[str] if setting.metavar in _REPEATED else kind) | None, option]


def _as_settings(_config: Path | None, **flags: Any) -> dict[str, Any]:
    from askwise.service.settings.labels_file import with_labels_file

    given = {}
    for flag, value in flags.items():
        name = _NAMES[flag]
        if not (gather := _REPEATED.get(SETTINGS[name].metavar)):
            given[name] = value
        elif gathered := gather(value):
            given[name] = gathered
    return with_labels_file(given)


def _keywords(pairs: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, keywords in _pairs(pairs, "NAME=A,B,C"):
        found.setdefault(name, []).extend(keywords.split(","))
    return found


def _target(given: str) -> tuple[str, str]:
    """A target has an equals sign of its own, and one without a name is for every label."""
    parts = re.fullmatch(r"(?:(.*)(?<![<>])=)?(.*)", given, re.DOTALL)
    assert parts
    return parts[1] or "*", parts[2]


def _pairs(pairs: Iterable[str], form: str) -> Iterator[tuple[str, str]]:
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise BadParameter(f"{pair!r} must be {form}")
        yield name, value


def parameters(pairs: list[str] | None) -> dict[str, Any] | None:
    """A value is JSON where it reads as JSON, and text otherwise."""
    if not pairs:
        return None
    found = {}
    for name, value in _pairs(pairs, "NAME=VALUE"):
        try:
            found[name] = json.loads(value)
        except ValueError:
            found[name] = value
    return found


# A flag whose value has one of these forms may be repeated, and its values are gathered so.
_REPEATED: dict[str | None, Callable[[list[str]], object]] = {
    "NAME=TEXT": lambda given: dict(_pairs(given, "NAME=TEXT")),
    "NAME=A,B,C": _keywords,
    "NAME=TARGET": lambda given: dict(map(_target, given)),
    "NAME=VALUE": parameters,
    "RULE": list,
    "LIMIT": ", ".join,
}
