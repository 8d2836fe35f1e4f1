"""A stream's next configuration, from its present one and what the user changes."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from askwise.service.core.state.config import EDITION, LABEL_TEXTS, StreamConfig
from askwise.service.core.state.label_texts import (
    MAX_TEXTS_BYTES,
    OnFault,
    carried_over,
    matched,
    refuse,
    texts_bytes,
)
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.rule_changes import carried_rules, check_rules, matched_rules
from askwise.service.core.state.targets import EVERY_LABEL
from askwise.service.core.state.versions import new_defaults
from askwise.service.errors import InputError, explain
from askwise.service.pipeline.word_tables import table_digest

NEED_UPGRADE = ("word_vectors", "label_keywords", "predict_from_names")


def revised(
    ledger: Ledger,
    changes: Mapping[str, Any],
    renames: Mapping[str, str] | None = None,
    on_bad_description: OnFault = refuse,
) -> StreamConfig:
    """Descriptions, keywords and targets change only for the labels that `changes` names."""
    before = ledger.config
    # Parameters belong to the model or strategy that they were given for.
    swapped = [k for k in ("model", "strategy") if changes.get(k) not in (None, getattr(before, k))]
    implied: dict[str, Any] = {f"{kind}_params": {} for kind in swapped}
    implied |= {setting: {} for setting in (*LABEL_TEXTS, "decide")}
    edition = changes.get("edition", before.edition)
    if edition == 1 or "word_vectors" in changes:
        implied |= {"word_vectors": None, "word_vectors_digest": None}
    if edition == 1 != before.edition:  # such a stream stays one that release 0.1.0 can read
        implied["label_drift"] = False
    if edition == EDITION != before.edition:
        implied |= new_defaults(before)
    try:
        after = StreamConfig.model_validate({**dict(before), **implied, **changes})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    after = _with_texts(ledger, after, renames or {}, on_bad_description)
    after = _with_targets(ledger, after, renames or {})
    next_rules = matched_rules if "rules" in changes else carried_rules
    rules = next_rules(after.rules, after.labels, renames or {})
    check_rules(rules, after.labels)
    if after.edition == 1 and (new := [name for name in NEED_UPGRADE if getattr(after, name)]):
        raise InputError(
            f"{new[0]}: edition 1 of the model cannot use this. "
            "Upgrade it with `askwise configure --upgrade`, or `upgrade=True` for a saved model"
        )
    digest = after.word_vectors and (after.word_vectors_digest or table_digest(after.word_vectors))
    return after.model_copy(update={"rules": rules, "word_vectors_digest": digest})


def _with_targets(ledger: Ledger, config: StreamConfig, renames: Mapping[str, str]) -> StreamConfig:
    names = (EVERY_LABEL, *config.labels)
    table = {EVERY_LABEL: ledger.config.decide.get(EVERY_LABEL)}
    table |= carried_over(ledger, "decide", config.labels, renames)
    table |= matched("decide", config.decide, names, renames)
    return config.model_copy(update={"decide": {n: table[n] for n in names if table.get(n)}})


def _with_texts(
    ledger: Ledger, config: StreamConfig, renames: Mapping[str, str], on_bad_description: OnFault
) -> StreamConfig:
    labels, kept, merged = config.labels, {}, {}
    for setting, on_fault in zip(LABEL_TEXTS, (on_bad_description, refuse), strict=True):
        kept[setting] = carried_over(ledger, setting, labels, renames)
        given = matched(setting, getattr(config, setting), labels, renames, on_fault)
        table = kept[setting] | dict(given)
        merged[setting] = {name: table[name] for name in labels if table.get(name)}
    fault = f"descriptions and keywords may take at most {MAX_TEXTS_BYTES:,} bytes together"
    if texts_bytes(config.model_copy(update=merged)) > MAX_TEXTS_BYTES:
        on_bad_description(f"label_descriptions: {fault}")
        merged["label_descriptions"] = kept["label_descriptions"]
    if texts_bytes(config := config.model_copy(update=merged)) > MAX_TEXTS_BYTES:
        refuse(f"label_keywords: {fault}")
    return config
