"""A file of labels: one name a line, or a table with their descriptions, keywords and rules."""

import json
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from askwise.service.core.state.rules import Kind, Rule, listed_rules
from askwise.service.core.state.settings import json_table, split_words
from askwise.service.errors import InputError, explain

_SUFFIXES = (".txt", ".toml", ".json")
_Words = Annotated[tuple[str, ...], BeforeValidator(split_words)]


class _Label(BaseModel):
    model_config = ConfigDict(extra="forbid")

    description: str = ""
    keywords: _Words = ()
    implies: _Words = ()
    at_most_one: _Words = ()  # the names of groups
    exactly_one: _Words = ()


def _spelled_out(label: object) -> object:
    if not isinstance(label, str | dict):
        raise ValueError("give a description, or a table with `description` and `keywords`")
    return {"description": label} if isinstance(label, str) else label


_TABLE = TypeAdapter(dict[str, Annotated[_Label, BeforeValidator(_spelled_out)]])


def with_labels_file(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Where `labels` names a file, what that holds. Texts that are given beside it win."""
    labels = settings.get("labels")
    # By the name alone, so that what lies in the folder never changes what `a,b` means.
    named = isinstance(labels, str) and "," not in labels and labels.lower().endswith(_SUFFIXES)
    if not named and not isinstance(labels, PathLike):
        return dict(settings)
    found = _read(Path(settings["labels"]).expanduser())
    if "rules" in found and "rules" in settings:
        beside = listed_rules(settings["rules"])
        found["rules"] = [*found["rules"], *beside] if isinstance(beside, list | tuple) else beside
    for name in (found.keys() & settings.keys()) - {"labels", "rules"}:
        beside = json_table(settings[name])
        found[name] = {**found[name], **beside} if isinstance(beside, Mapping) else beside
    return {**settings, **found}


def _read(path: Path) -> dict[str, Any]:
    try:
        found = _parsed(path.read_text(encoding="utf-8-sig"), path.suffix.lower())
    except OSError as error:
        raise InputError(f"labels: {path}: {error.strerror}") from None
    except ValidationError as error:
        raise InputError(f"labels: {path}: {explain(error)}") from None
    except ValueError as error:
        raise InputError(f"labels: {path} cannot be read: {error}") from None
    if not found["labels"]:
        raise InputError(f"labels: {path} names no label")
    return found


def _parsed(text: str, suffix: str) -> dict[str, Any]:
    if suffix not in (".toml", ".json"):
        return {"labels": [line.strip() for line in text.splitlines() if line.strip()]}
    content = tomllib.loads(text) if suffix == ".toml" else json.loads(text)
    if isinstance(content, list):
        return {"labels": content}
    table = _TABLE.validate_python(content)
    return {
        "labels": list(table),
        "label_descriptions": {name: label.description for name, label in table.items()},
        "label_keywords": {name: label.keywords for name, label in table.items()},
        **({"rules": rules} if (rules := _rules(table)) else {}),
    }


def _rules(table: Mapping[str, _Label]) -> list[str]:
    rules = [Rule("implies", (name, p)) for name, label in table.items() for p in label.implies]
    groups: dict[tuple[Kind, str], list[str]] = {}
    for name, label in table.items():
        for group in label.at_most_one:
            groups.setdefault(("at_most_one", group), []).append(name)
        for group in label.exactly_one:
            groups.setdefault(("exactly_one", group), []).append(name)
    for (kind, group), members in groups.items():
        if len(members) < 2:
            raise ValueError(f"only {members[0]!r} has {kind} = {group!r}")
        rules.append(Rule(kind, tuple(members)))
    return list(map(str, rules))
