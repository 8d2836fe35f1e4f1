"""Recording a stream's configuration, and changing it."""

import logging
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from askwise.service.core.state.config import (
    LABEL_TEXTS,
    MODEL_SETTINGS,
    STRATEGY_SETTINGS,
    StreamConfig,
)
from askwise.service.core.state.entries import Beginning, Configured, Resized
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.state.revisions import edited_rules, matched, matched_rules
from askwise.service.core.state.settings import EVERY_LABEL, label_key, measured_target
from askwise.service.errors import InputError, did_you_mean, quoted
from askwise.service.pipeline.building import allowed_modules, build_pipeline, revised
from askwise.service.settings import Settings
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import Transport
from askwise.service.view import read_view

log = logging.getLogger(__name__)

PIPELINE_FIELDS = {*MODEL_SETTINGS, *STRATEGY_SETTINGS} - {*LABEL_TEXTS}
_BY_LABEL = (*LABEL_TEXTS, "decide")


@dataclass(frozen=True)
class LabelChanges:
    add: Sequence[str] = ()
    rename: Sequence[str] = ()  # each as OLD=NEW
    retire: Sequence[str] = ()
    add_rules: Sequence[str] = ()
    drop_rules: Sequence[str] = ()

    def apply(self, labels: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """The new names, and the renames among them."""
        by_key = {label_key(name): name for name in labels}

        def existing(name: str, flag: str) -> str:
            if label_key(name) not in by_key:
                raise InputError(f"{flag}: there is no label {name!r}{did_you_mean(name, labels)}")
            return by_key[label_key(name)]

        renames = {}
        for pair in self.rename:
            old, equals, new = pair.partition("=")
            if not equals:
                raise InputError(f"--rename-label: {pair!r} must be OLD=NEW")
            renames[existing(old, "--rename-label")] = new.strip()
        retired = {existing(name, "--retire-label") for name in self.retire}
        names = [renames.get(name, name) for name in labels if name not in retired]
        present = set(map(label_key, names))
        added = [name.strip() for name in self.add if label_key(name) not in present]
        return names + added, renames


def record_or_follow(
    journal: Journal, settings: Settings, beginning: Beginning | None = None
) -> None:
    """The first worker's settings become the record. Later ones cannot change it by starting."""
    ledger, wanted = journal.ledger, settings.stream_changes()
    if not ledger.revision:
        first = _checked(ledger, wanted, {}, settings)
        journal.propose([Configured(1, first, beginning=beginning)])
    config = ledger.config
    for name in wanted.keys() & _BY_LABEL:
        own = matched(
            name, wanted[name], (EVERY_LABEL, *config.labels), {}, on_fault=lambda fault: None
        )
        table = getattr(config, name) | dict(own)
        wanted[name] = {label: text for label, text in table.items() if text}
    if "rules" in wanted:
        with suppress(InputError):  # they differ, which is told below
            wanted["rules"] = matched_rules(wanted["rules"], config.labels, {})
    for name, (recorded, own) in differences(config, wanted).items():
        for setting, theirs, ours in spelled_changes({name: (recorded, own)}):
            log.warning(
                "following the stream's recorded %s (%s), not this worker's (%s); "
                "use `askwise configure` to change it",
                *(setting, theirs, ours),
            )


def reconfigure(
    journal: Journal,
    settings: Settings,
    only: Collection[str] | None = None,
    labels: LabelChanges | None = None,
) -> dict[str, tuple[Any, Any]]:
    """Record the settings, or `only` some, on top of the configuration. Returns what changed."""
    given = {k: v for k, v in settings.stream_changes().items() if only is None or k in only}
    ledger = journal.ledger
    while True:
        before = ledger.config
        names, renames = (labels or LabelChanges()).apply(given.get("labels", before.labels))
        after = _checked(ledger, given | {"labels": names}, renames, settings)
        if labels and (labels.add_rules or labels.drop_rules):
            rules = edited_rules(after, renames, labels.add_rules, labels.drop_rules)
            after = after.model_copy(update={"rules": rules})
        if after == before:
            return {}
        entry = Configured(ledger.revision + 1, after, renames)
        if journal.propose([entry]) == [Outcome.ACCEPTED]:
            return differences(before, dict(after))


def keep_answers(transport: Transport, settings: Settings, ledger: Ledger) -> None:
    """Refuses a list of labels that lacks one with answers, since a typo's mending looks alike."""
    given, labels = {label_key(name): name for name in settings.labels}, ledger.labels.current
    if not (left_out := {n for key, n in labels.by_key.items() if key not in given}):
        return
    examples = read_view(transport, settings)[0].examples.by_id.values()
    judged = {n for each in examples for vote in each.votes.values() for n in vote.judgement.judged}
    if not (names := labels.named(frozenset(left_out & judged))):
        return
    new = [name for key, name in given.items() if key not in labels.by_key]
    twin = (get_close_matches(names[0], new, 1, 0) or ["NEW"])[0]

    def command(*flags: str) -> str:
        return shlex.join(["askwise", "configure", *flags, *settings.stream_flags()])

    raise InputError(
        f"the labels given lack {', '.join(map(quoted, names))}, whose answers would be left out. "
        "Nothing was changed. First either rename a label, which keeps its answers, or retire it:"
        f"\n  {command('--rename-label', f'{names[0]}={twin}')}"
        f"\n  {command('--retire-label', names[0])}"
    )


def resize(journal: Journal, width: int) -> dict[str, tuple[Any, Any]]:
    """Set the width of the stream's vectors. Returns what changed."""
    before = journal.ledger.width
    changed = width != before and journal.propose([Resized(width)]) == [Outcome.ACCEPTED]
    return {"width": (before, width)} if changed else {}


def differences(config: StreamConfig, wanted: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (getattr(config, name), value) for name, value in wanted.items()}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def spelled_changes(changes: Mapping[str, tuple[Any, Any]]) -> Iterator[tuple[str, str, str]]:
    """Each setting, before and after. Tables of labels are told label by label."""
    for name, (before, after) in changes.items():
        if name == "rules" and set(before) != set(after):
            yield from (("rule", rule, "none") for rule in before if rule not in after)
            yield from (("rule", "none", rule) for rule in after if rule not in before)
            continue
        if name not in _BY_LABEL:
            yield name, spelled(before), spelled(after)
            continue
        for label in before | after:
            if (old := before.get(label)) != (new := after.get(label)):
                yield f"{name} of {quoted(label)}", spelled(old), spelled(new)


def spelled(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    return "none" if value is None else str(value)


def _checked(
    ledger: Ledger,
    changes: Mapping[str, Any],
    renames: Mapping[str, str],
    settings: Settings,
) -> StreamConfig:
    before = ledger.config
    if not changes.get("labels"):
        raise InputError(f"stream {settings.name!r} needs its labels: --labels a,b,c")
    after = revised(ledger, changes, renames)
    changed = differences(before, dict(after)).keys()
    may_lack_evidence = after.model != "kernel" and measured_target(after.decide)
    if (
        not before.labels
        or changed & PIPELINE_FIELDS
        or ("decide" in changed and may_lack_evidence)
    ):
        build_pipeline(after, allowed_modules(settings))
    return after
