"""The configuration that a stream records in its journal, and that all its workers follow."""

from sys import maxsize

from pydantic import BaseModel, ConfigDict

from askwise.service.core.state.settings import SETTINGS, RecordedSettings

LABEL_TEXTS = ("label_descriptions", "label_keywords")
# With another value of one of these, the same answers train another model.
MODEL_SETTINGS = tuple(name for name in SETTINGS if SETTINGS[name].affects == "model")
STRATEGY_SETTINGS = tuple(name for name in SETTINGS if SETTINGS[name].affects == "strategy")
# These turn probabilities into decisions, and change with no training.
DECISION_SETTINGS = tuple(name for name in SETTINGS if SETTINGS[name].affects == "decisions")
NO_LIMIT = ("100%",)  # as a budget
FEWEST_AUDITS = 30  # for an estimate of quality


class StreamConfig(RecordedSettings, BaseModel):
    model_config = ConfigDict(frozen=True, protected_namespaces=())

    @property
    def most_open(self) -> int:
        """Of the queries. A cascade cannot put one off, so its workers hold back instances."""
        return self.max_pending if self.agreement is None else maxsize
