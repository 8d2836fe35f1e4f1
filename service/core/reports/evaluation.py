"""How well a model does on rows whose labels are known, alone or against another model."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from askwise.models.distilled import DistilledModel
from askwise.models.features import Bools, Floats
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, SparseVector, content_key
from askwise.service.core.reports.confusions import confusions
from askwise.service.core.reports.quality import CONFIDENCE, mean_ratio, ratio_difference
from askwise.service.core.state.answers import Annotation
from askwise.service.core.state.labels import LabelHistory
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained
from askwise.service.errors import InputError

Ratio: TypeAlias = tuple[Any, Any]  # each row's part, and its whole


class Predicted(NamedTuple):
    """What one model makes of the rows."""

    labels: LabelHistory
    decisions: Bools
    learned: Bools | None  # None where the model has no data to tell by

    @staticmethod
    def of(ledger: Ledger, trained: Trained, batches: Iterable[Batch]) -> "Predicted":
        is_learned = _Learned(ledger, trained)
        decisions, learned = [np.zeros((0, len(trained.labels.names)), bool)], []
        for batch in batches:
            decisions.append(trained.predict(batch.features).decisions.astype(bool))
            learned += [is_learned(batch.instance(row)) for row in range(len(batch))]
        can_tell = not isinstance(trained.model, DistilledModel)
        return Predicted(
            ledger.labels, np.vstack(decisions), np.array(learned, bool) if can_tell else None
        )

    def column(self, name: str) -> int | None:
        number = self.labels.latest_number(name)
        return None if number is None else self.labels.current.columns.get(number)


class _Learned:
    """Knows the model's rows by content, also in a file with more columns or only the text."""

    def __init__(self, ledger: Ledger, trained: Trained) -> None:
        rows = (trained.start + trained.lessons.current()).tolist()
        held = [ledger.examples.lesson(row)[0] for row in rows]
        self._names = {n for each in held if isinstance(each.features, dict) for n in each.features}
        self._has_vectors = any(each.width for each in held)
        self._has_texts = any(each.text for each in held)
        texts = (Instance(each.id, text=each.text) for each in held if each.text)
        self._keys = {*map(self._key, held), *map(self._key, texts)}

    def __call__(self, instance: Instance) -> bool:
        return self._key(instance) in self._keys

    def _key(self, instance: Instance) -> bytes:
        """Numbers count in single precision, which they may have been through."""
        given, features = instance.features, None
        if isinstance(given, dict):
            known = ((k, v) for k, v in given.items() if k in self._names and v is not None)
            features = {k: float(np.float32(v)) if type(v) is float else v for k, v in known}
        elif given is not None and self._has_vectors:
            is_sparse = isinstance(given, SparseVector)
            places, values = given[1:] if is_sparse else (np.arange(len(given)), given)
            values = np.asarray(values, np.float32)
            features = {
                "": [np.asarray(places)[values != 0].tolist(), values[values != 0].tolist()]
            }
        text = instance.text if self._has_texts else None
        return blake2b(content_key({"features": features or None, "text": text})).digest()[:16]


def evaluation(
    answers: Sequence[Annotation], model: Predicted, against: Predicted | None = None
) -> dict[str, Any]:
    """Plain JSON, in the form of a labelled file's report. Two models get the same rows and labels.

    A list of labels denies all others, as in any answer.
    """
    if len(answers) != len(model.decisions):
        raise InputError(f"Y has {len(answers)} answers for the {len(model.decisions)} rows of X")
    models = [model, against] if against else [model]
    columns = _shared_columns(model, against)
    truth, unknown = _truth(answers, model, columns)
    is_judged = ~np.isnan(truth).all(axis=1)
    if not is_judged.any() or (unknown and not (truth == 1).any()):
        known = ", ".join(map(repr, model.labels.current.names[:8]))
        raise InputError(
            f"no row has any of the labels that can be scored; the model's are {known}"
        )
    learned = np.zeros(len(truth), bool)
    for each in models:
        learned |= False if each.learned is None else each.learned & is_judged
    if not (rows := is_judged & ~learned).any():
        raise InputError("every labelled row has been learned, so none is left to score")
    scored = np.flatnonzero(~np.isnan(truth[rows]).all(axis=0))
    truth, names = truth[rows][:, scored], [model.labels.current.names[at] for at in scored]
    places = [scored.tolist(), [columns[at] for at in scored.tolist()]]
    ratios = [
        _ratios(each.decisions[rows][:, own], truth, names)
        for each, own in zip(models, places, strict=False)
    ]
    counts = dict(zip(names, np.nansum(truth, axis=0, dtype=float).tolist(), strict=True))
    reports = [
        _figures(found, counts)
        | {
            "knows_learned": each.learned is not None,
            "only_in_model": _others(each.labels.current.names, own),
        }
        for each, found, own in zip(models, ratios, places, strict=False)
    ]
    for each, figures, own in zip(models, reports, places, strict=False):
        if each.labels.current.is_single:
            found = confusions(each.decisions[rows][:, own], truth == 1, names, np.ones(len(truth)))
            figures |= {"accuracy": figures["rows_right"], "confusions": found}
    report = reports[0] | {
        "confidence": CONFIDENCE,
        "rows": len(truth),
        "partly_judged": int(np.isnan(truth).any(axis=1).sum()),
        "left_out": {"learned": int(learned.sum()), "unlabelled": int((~is_judged).sum())},
        "only_in_file": dict(unknown.most_common()),
    }
    if against:
        report["against"] = reports[1]
        report["difference"] = {
            key: ratio_difference(ratios[0][key], ratios[1][key])
            if all(each[key] for each in reports)
            else None
            for key in ("micro_f1", "rows_right")
        }
    return report


def _shared_columns(model: Predicted, against: Predicted | None) -> dict[int, int]:
    """From the model's columns to the other's. Either may be the one that has renamed a label."""
    other = against or model
    pairs: list[tuple[int | None, int | None]]
    pairs = [(model.column(name), at) for at, name in enumerate(other.labels.current.names)]
    pairs += [(at, other.column(name)) for at, name in enumerate(model.labels.current.names)]
    return {own: theirs for own, theirs in pairs if own is not None and theirs is not None}


def _truth(
    answers: Sequence[Annotation], model: Predicted, shared: Collection[int]
) -> tuple[Floats, Counter[str]]:
    """In the model's columns, with NaN where not judged. Also the positives of other labels."""
    truth = np.full(model.decisions.shape, np.nan, np.float32)
    unknown, columns = Counter[str](), {name: None for said in answers for name in said or ()}
    found = {name: at for name in columns if (at := model.column(name)) in shared}
    truth[np.ix_([isinstance(said, list) for said in answers], list(shared))] = 0
    for row, said in zip(truth, answers, strict=True):
        judged = said if isinstance(said, Mapping) else dict.fromkeys(said or (), True)
        for name, applies in judged.items():
            if name in found:
                row[found[name]] = applies
            else:
                unknown[name] += applies
    return truth, unknown


def _others(names: Sequence[str], scored: Collection[int]) -> list[str]:
    return [name for at, name in enumerate(names) if at not in scored]


def _ratios(decisions: Bools, truth: Floats, names: Sequence[str]) -> dict[Any, Ratio]:
    """Only a row that judges every label can show that it is exactly right."""
    judged, present = ~np.isnan(truth), truth == 1
    given, is_whole = decisions & judged, judged.all(axis=1)
    hits = given & present
    ratios: dict[Any, Ratio] = {
        "micro_f1": (2 * hits.sum(axis=1), given.sum(axis=1) + present.sum(axis=1)),
        "rows_right": (is_whole & (given == present).all(axis=1), is_whole),
    }
    for at, name in enumerate(names):
        ratios[name, "precision"] = hits[:, at], given[:, at]
        ratios[name, "recall"] = hits[:, at], present[:, at]
    return ratios


def _figures(ratios: Mapping[Any, Ratio], counts: Mapping[str, float]) -> dict[str, Any]:
    found = {
        key: mean_ratio(parts, wholes, np.ones(len(wholes))) if wholes.any() else None
        for key, (parts, wholes) in ratios.items()
    }
    labels = {
        name: {"count": dict.fromkeys(("estimate", "low", "high"), round(count))}
        | {measure: found[name, measure] for measure in ("precision", "recall")}
        for name, count in counts.items()
    }
    whole = {key: found[key] for key in ("micro_f1", "rows_right")}
    return {"met": None, **whole, "labels": labels}
