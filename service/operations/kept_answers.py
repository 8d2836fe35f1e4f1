"""People's answers in place of the model's labels, for the rows of a file that were answered."""

from dataclasses import replace

import numpy as np

from askwise.service.core.instance import Instance, Json, SparseVector, content_key
from askwise.service.core.prediction.rules import keeper_of
from askwise.service.core.state.ledger import Ledger


class KeptAnswers:
    """Finds the answers for one file's rows, and counts what it found."""

    def __init__(self, ledger: Ledger) -> None:
        self._examples, self._labels = ledger.examples.by_id, ledger.labels.current
        self._keeper = keeper_of(ledger.config.rules, ledger.config.labels)
        self.answered = 0  # rows with an answer
        self.contradicted = 0  # those of them for which the model says otherwise
        self.same_id_only = 0  # rows with an answered instance's id, but not its content

    def merged(self, instance: Instance, prediction: Json) -> Json:
        """The prediction, with each judged label as it was answered, and with `provenance`."""
        judged, predicted = self._judged(instance), prediction["labels"]
        labels = [name for name in predicted if judged.get(name, True)]
        if self._keeper and 0 < len(judged) < len(self._labels.names):
            fitting = self._keeper.around(predicted, prediction["probabilities"], judged)
            labels = [name for name in labels if name in fitting or name in judged]
            labels += [name for name in fitting if name not in predicted and name not in judged]
        labels += [name for name, applies in judged.items() if applies and name not in predicted]
        self.answered += bool(judged)
        self.contradicted += labels != predicted
        whole = len(judged) == len(self._labels.names)
        source = "answer" if whole else "mixed" if judged else "model"
        provenance = {"source": source, "answered": list(judged)}
        if "unsure" in prediction:
            prediction = prediction | {
                "unsure": [n for n in prediction["unsure"] if n not in judged]
            }
        return prediction | {"labels": labels, "provenance": provenance}

    def _judged(self, instance: Instance) -> dict[str, bool]:
        example = self._examples.get(instance.id)
        if example is None or not (judged := self._labels.judged(example.consensus)):
            return {}
        # Many files number their rows 1, 2, 3, so an id alone does not tell whose row it is.
        if _content(example.instance) != _content(instance):
            self.same_id_only += 1
            return {}
        return judged


def _content(instance: Instance) -> bytes:
    vector = instance.features
    if isinstance(vector, SparseVector):
        vector = np.bincount(vector.indices, vector.values, vector.width).astype(float)
    if isinstance(vector, np.ndarray):  # a saved learner may have been given single precision
        vector = vector.astype(np.float32)
    return content_key(replace(instance, features=vector).to_json())
