"""The flags of the configuration that a stream records, for `serve` and `configure`."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from askwise.cli.options import Command, with_flags


def _flag(kind: Any, meaning: str, default: str | bool = False, metavar: str | None = None) -> Any:
    option = Option(help=meaning, show_default=default, metavar=metavar, rich_help_panel="Stream")
    return Annotated[kind | None, option]


_FLAGS = {
    "labels": _flag(str, "The label names, or a .txt, .toml or .json file.", metavar="A,B,C"),
    "label_description": _flag(list[str], "What a label means.", metavar="NAME=TEXT"),
    "label_keywords": _flag(list[str], "Words or phrases of a label.", metavar="NAME=A,B,C"),
    "predict_from_names": _flag(bool, "Predict labels before the first answer.", "off"),
    "decide": _flag(
        list[str],
        "0.7, precision>=0.9, recall>=0.9 or auto. * is every label.",
        "auto",
        "NAME=TARGET",
    ),
    "unsure": _flag(str, "List labels too close to act on: on, off or a factor of odds.", "off"),
    "rule": _flag(
        list[str], "'A implies B', 'at most one of A, B' or 'exactly one of A, B'.", "none", "RULE"
    ),
    "budget": _flag(list[str], "5%, 200/hour or 5000. Repeat it, and all hold.", "5%", "LIMIT"),
    "model": _flag(str, "A built-in name or MODULE:FACTORY.", "kernel"),
    "model_param": _flag(list[str], "A parameter of the model.", metavar="NAME=VALUE"),
    "strategy": _flag(str, "A built-in name or MODULE:FACTORY.", "variance"),
    "strategy_param": _flag(list[str], "A parameter of the strategy.", metavar="NAME=VALUE"),
    "word_vectors": _flag(
        str, "on, off, or a model2vec model's Hugging Face name or folder.", "on"
    ),
    "embedding": _flag(str, "Sentence embeddings: on, a Hugging Face name or a folder.", "off"),
    "seed": _flag(int, "Seeds every random choice.", "0"),
    "max_pending": _flag(int, "Asking pauses at this many open queries.", "1000"),
    "query_ttl": _flag(str, "An open query frees its slot after this.", "never", "DURATION"),
    "audit_share": _flag(float, "The share of queries drawn at random.", "0.1"),
    "second_opinions": _flag(float, "The share of queries that go to two annotators.", "0"),
    "drift": _flag(bool, "Let old answers go when the stream changes.", "on"),
    "label_drift": _flag(bool, "Let one label's old answers go when it changes.", "on"),
    "window": _flag(str, "Learn only about this many of the latest answers.", "off", "COUNT"),
}


def takes_stream_flags(command: Command) -> Command:
    """Hands the flags that were given to the command as `stream`, named as their settings."""
    return with_flags(command, _FLAGS, "stream", _as_settings)


def _as_settings(_config: Path | None, **given: Any) -> dict[str, Any]:
    from askwise.service.settings.labels_file import with_labels_file

    described = _pairs(given.pop("label_description", ()), "NAME=TEXT")
    given["label_descriptions"] = dict(described) or None
    given["label_keywords"] = _keywords(given.get("label_keywords", ())) or None
    given["decide"] = dict(map(_target, given.get("decide", ()))) or None
    given["rules"] = given.pop("rule", None) or None
    given["budget"] = ", ".join(given.get("budget", ())) or None
    for kind in ("model", "strategy"):
        given[f"{kind}_params"] = parameters(given.pop(f"{kind}_param", None))
    return with_labels_file({name: value for name, value in given.items() if value is not None})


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
