"""A stream's next configuration, from its present one and what the user changes."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from askwise.service.core.state.config import LABEL_TEXTS, StreamConfig
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.revisions import (
    MAX_TEXTS_BYTES,
    carried_over,
    carried_rules,
    check_rules,
    matched,
    matched_rules,
    texts_bytes,
)
from askwise.service.core.state.settings import EVERY_LABEL
from askwise.service.errors import InputError, explain
from askwise.service.pipeline.word_tables import table_digest


def revised(
    ledger: Ledger,
    changes: Mapping[str, Any],
    renames: Mapping[str, str] | None = None,
) -> StreamConfig:
    """Descriptions, keywords and targets change only for the labels that `changes` names."""
    before = ledger.config
    # Parameters belong to the model or strategy that they were given for.
    swapped = [k for k in ("model", "strategy") if changes.get(k) not in (None, getattr(before, k))]
    implied: dict[str, Any] = {f"{kind}_params": {} for kind in swapped}
    implied |= {setting: {} for setting in (*LABEL_TEXTS, "decide")}
    if "word_vectors" in changes:
        implied["word_vectors_digest"] = None
    try:
        after = StreamConfig.model_validate({**dict(before), **implied, **changes})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    after = _with_texts(ledger, after, renames or {})
    after = _with_targets(ledger, after, renames or {})
    next_rules = matched_rules if "rules" in changes else carried_rules
    rules = next_rules(after.rules, after.labels, renames or {})
    check_rules(rules, after.labels)
    digest = after.word_vectors and (after.word_vectors_digest or table_digest(after.word_vectors))
    return after.model_copy(update={"rules": rules, "word_vectors_digest": digest})


def _with_targets(ledger: Ledger, config: StreamConfig, renames: Mapping[str, str]) -> StreamConfig:
    names = (EVERY_LABEL, *config.labels)
    table = {EVERY_LABEL: ledger.config.decide.get(EVERY_LABEL)}
    table |= carried_over(ledger, "decide", config.labels, renames)
    table |= matched("decide", config.decide, names, renames)
    return config.model_copy(update={"decide": {n: table[n] for n in names if table.get(n)}})


def _with_texts(ledger: Ledger, config: StreamConfig, renames: Mapping[str, str]) -> StreamConfig:
    labels, merged = config.labels, {}
    for setting in LABEL_TEXTS:
        table = carried_over(ledger, setting, labels, renames)
        table |= matched(setting, getattr(config, setting), labels, renames)
        merged[setting] = {name: table[name] for name in labels if table.get(name)}
    if texts_bytes(config := config.model_copy(update=merged)) > MAX_TEXTS_BYTES:
        raise InputError(
            f"label_descriptions and label_keywords may take at most {MAX_TEXTS_BYTES:,} bytes "
            "together"
        )
    return config
