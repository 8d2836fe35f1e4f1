"""The answers that break a rule between labels."""

from askwise.service.core.state.ledger import Ledger


def rule_breaks(ledger: Ledger) -> dict[str, list[str]]:
    """The ids whose votes come to a verdict that breaks a rule, each with those rules."""
    rules, examples = ledger.labels.current.rules, ledger.examples
    return {id_: rules.broken(*examples.by_id[id_].consensus) for id_ in examples.breaking}
