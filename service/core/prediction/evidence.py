"""What targets rest on: the answers, and what the model says of each without having seen it."""

from dataclasses import dataclass

from askwise.models.base import Model
from askwise.models.features import Floats
from askwise.models.kernel import KernelModel
from askwise.models.lessons import Lessons


@dataclass(frozen=True)
class Evidence:
    calibration: object  # the model's, which it replaces whenever the evidence changes
    probabilities: Floats  # answers x labels
    truth: Floats  # answers x labels, NaN where not judged

    @staticmethod
    def of(model: Model, lessons: Lessons, earlier: "Evidence | None") -> "Evidence | None":
        """As of the model's last calibration, so the same whatever the batching of the answers."""
        if not isinstance(model, KernelModel):
            return None
        calibration = model.learned().calibration
        if earlier and earlier.calibration is calibration:
            return earlier
        return Evidence(calibration, *model.learned().calibration_results(lessons))
