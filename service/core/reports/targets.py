"""Whether each label's target is met, and what it is expected to cost."""

from typing import Any

import numpy as np

from askwise.service.core.prediction.cuts import cut_for
from askwise.service.core.prediction.decider import own_cuts
from askwise.service.core.prediction.evidence import Evidence
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.targets import Target, target_of
from askwise.service.core.training import Trained


def targets(config: StreamConfig, trained: Trained) -> dict[str, dict[str, Any]]:
    """By label. The measures are those of the answers, each left out in turn."""
    decider, found = trained.decider, dict[str, dict[str, Any]]()
    if not decider.targeted.any():
        return found
    evidence = Evidence.of(trained.model, trained.lessons, decider.evidence)
    own = own_cuts(trained.model, len(config.labels))

    def measures(label: int, above: float) -> dict[str, Any]:
        if evidence is None:
            return {"precision": None, "recall": None}
        columns = evidence.probabilities[:, label], evidence.truth[:, label]
        cut = cut_for(Target("threshold", above), *columns, above)
        return {"precision": cut.precision, "recall": cut.recall}

    for label in np.flatnonzero(decider.targeted).tolist():
        name = config.labels[label]
        found[name] = {
            "target": str(target_of(config.decide, name)),
            "met": not decider.unmet[label],
            "threshold": float(decider.cuts[label]),
            "positives": None if evidence is None else int(np.nansum(evidence.truth[:, label])),
            **measures(label, decider.cuts[label]),
            "without_target": {"threshold": float(own[label]), **measures(label, own[label])},
        }
    return found
