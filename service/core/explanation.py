"""The explanation of a prediction, as Python, the command line and /predict all give it."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import islice
from typing import NamedTuple

import numpy as np

from askwise.models.features import Features, Floats
from askwise.models.features.scaling import Scaled, Scaler
from askwise.models.kernel import KernelModel
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance, Json, read_id
from askwise.service.core.occlusion import Column, Effort, Reason, Value, dotted, size_of, weigh
from askwise.service.core.poison import predict_around_refusals
from askwise.service.core.state.answers import erased_id
from askwise.service.core.state.labels import LabelSet
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import label_key
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained
from askwise.service.errors import InputError, did_you_mean, quoted

_ROWS_AT_ONCE = 1024
_SPARE_COLUMNS = 2**14
_LEAST_SIZE = 400  # what any row costs, however short it is


class Precedent(NamedTuple):
    instance: Instance
    verdict: Judgement


def precedents(trained: Trained, ledger: Ledger, size: int) -> list[Precedent]:
    """The latest answers that the model learns from, as many as come to that size.

    They come from the ledger, since the model may still be one from before an erasure. Another
    thread may be folding it meanwhile.
    """
    examples, found = ledger.examples, []
    for example in reversed(list(examples.by_id.values())):
        instance, verdict, row = example.instance, example.consensus, example.lesson
        if verdict.judged and row >= trained.start and row not in examples.left_out:
            found.append(Precedent(instance, verdict))
            size -= max(size_of(instance), _LEAST_SIZE)
            if size <= 0:
                break
    return found


def similarities(trained: Trained, these: Sequence[Instance], those: Sequence[Instance]) -> Floats:
    """These x those: 1 for the same content, and 0 or less for as far apart as unrelated rows.

    It falls with the squared distance, and is the cosine where rows have one length, as texts do.
    """
    chunks = _features(trained, those)
    first = next(chunks)
    if isinstance(trained.model, KernelModel) and len(trained.lessons):
        scaler = trained.model.learned().retune.scaler
    else:
        scaler = Scaler.fit(first, _SPARE_COLUMNS)
    own = scaler.transform(Features.concat(list(_features(trained, these))))
    parts = [_compared(own, scaler.transform(first))]
    parts += (_compared(own, scaler.transform(chunk)) for chunk in chunks)
    products, lengths = (np.hstack(each) for each in zip(*parts, strict=True))
    own_lengths = own.squared_lengths()[:, None]
    distances = np.maximum(own_lengths + lengths - 2 * products, 0)
    return np.asarray(1 - distances / np.maximum(own_lengths + lengths.mean(), 1e-12))


def _features(trained: Trained, instances: Sequence[Instance]) -> Iterator[Features]:
    meaning = trained.lessons.meaning
    for start in range(0, len(instances), _ROWS_AT_ONCE):
        features = trained.pipeline.extend(encode(instances[start : start + _ROWS_AT_ONCE]))
        yield meaning.with_vectors(features) if meaning else features


def _compared(own: Scaled, others: Scaled) -> tuple[Floats, Floats]:
    products = own.dense.astype(float) @ others.dense.T + (own.sparse @ others.sparse.T).toarray()
    return products, others.squared_lengths()


class Question(NamedTuple):
    labels: tuple[str, ...]  # with none, those that are predicted, or else the most probable
    top: int
    examples: int
    effort: Effort = Effort()
    searched: int = 8_000_000  # the size of the examples that are compared, in bytes

    @staticmethod
    def of(
        trained: Trained, labels: str | Iterable[str] | None, top: int, examples: int
    ) -> "Question":
        for name, count in ("top", top), ("examples", examples):
            if not isinstance(count, int | np.integer) or count < 0:
                raise InputError(f"{name} must be a whole number from 0 up, not {quoted(count)}")
        several = isinstance(labels, Iterable) and not isinstance(labels, str)
        given = [] if labels is None else list(labels) if several else [labels]
        names = dict.fromkeys(_spelled(str(name), trained.labels) for name in given)
        return Question(tuple(names), top, examples)


def known_instance(ledger: Ledger, given: object) -> Instance:
    id_ = read_id(given)
    if ledger.erased.bars(id_):
        raise erased_id(id_)
    if (instance := ledger.instance_of(id_)) is None:
        cause = "only instances that were asked for or answered are kept"
        raise InputError(f"id {quoted(id_)} is not known: {cause}")
    if not ledger.fits(instance):
        cause = f"has {instance.width} features where {ledger.width} are expected"
        raise InputError(f"id {quoted(id_)} {cause}")
    return instance


def explain(
    trained: Trained,
    ledger: Ledger,
    instances: Sequence[Instance],
    question: Question,
    columns: Sequence[str] | None = None,
) -> list[Json]:
    """One explanation for each instance. `columns` names those of a vector."""
    if not instances:
        return []
    names = trained.labels.names
    prediction, _ = predict_around_refusals(trained.predict, encode(instances), len(names))
    stored = precedents(trained, ledger, question.searched) if question.examples else []
    alike: Floats = np.zeros((len(instances), 0))
    if stored:
        alike = similarities(trained, instances, [each.instance for each in stored])
    found = []
    for row, instance in enumerate(instances):
        probabilities = dict(zip(names, prediction.probabilities[row].tolist(), strict=True))
        predicted = {names[column] for column in np.flatnonzero(prediction.decisions[row])}
        labels = _explained(question.labels, probabilities, predicted)
        reasons, complete = weigh(trained, instance, labels, question.effort)
        own = ledger.examples.by_id.get(instance.id)
        answer = trained.labels.judged(own.consensus) if own and own.instance is instance else {}
        examples = _examples(instance, stored, alike[row], trained.labels, labels)
        explained = [
            {
                "label": name,
                "probability": round(probabilities[name], 5),
                "predicted": name in predicted,
                "answered": answer.get(name),
                "for": _strongest(reasons[name], 1, question.top, columns),
                "against": _strongest(reasons[name], -1, question.top, columns),
            }
            for name in labels
        ]
        found.append(
            {
                "labels": explained,
                "complete": complete,
                "examples": list(islice(examples, question.examples)),
                "compared": len(stored),
                "model_version": trained.version,
            }
        )
    return found


def _spelled(name: str, labels: LabelSet) -> str:
    if (number := labels.by_key.get(label_key(name))) is None:
        raise InputError(f"there is no label {quoted(name)}{did_you_mean(name, labels.names)}")
    return labels.names[labels.columns[number]]


def _explained(
    asked: Sequence[str], probabilities: dict[str, float], predicted: set[str]
) -> list[str]:
    """A label on which the model fails has no reasons."""
    usable = [name for name in asked or probabilities if np.isfinite(probabilities[name])]
    if asked:
        return usable
    ranked = sorted(usable, key=lambda name: -probabilities[name])
    return [name for name in ranked if name in predicted] or ranked[:1]


def _strongest(
    reasons: list[Reason], sign: int, top: int, columns: Sequence[str] | None
) -> list[Json]:
    chosen = islice((each for each in reasons if sign * each.weight > 0), top)
    return [
        _part(each, columns) | {"weight": round(each.weight, 3), "without": round(each.without, 5)}
        for each in chosen
    ]


def _part(reason: Reason, columns: Sequence[str] | None) -> Json:
    part = reason.part
    if isinstance(part, Column):
        name = {"feature": columns[part.number]} if columns else {}
        return name | {"column": part.number, "value": part.value}
    if isinstance(part, Value):
        is_tag = isinstance(part.value, str) and isinstance(part.path[-1], int)
        return {"feature": dotted(part.path[:-1] if is_tag else part.path), "value": part.value}
    spans = {path: list(map(list, places)) for path, places in part.spans.items()}
    word: Json = {"word": part.name, "spans": spans.pop((), [])}
    if spans:
        word["feature_spans"] = {dotted(path): places for path, places in spans.items()}
    return word


def _examples(
    instance: Instance, stored: list[Precedent], alike: Floats, known: LabelSet, labels: list[str]
) -> Iterator[Json]:
    """The nearest first, of those that judge one of the labels. `meta` stays private."""
    numbers = {known.by_name[name] for name in labels}
    for at in np.argsort(-alike, kind="stable")[: np.count_nonzero(alike > 0)]:
        other, verdict = stored[at]
        if other is not instance and numbers & verdict.judged:
            judged = known.judged(verdict)
            yield {
                "id": other.id,
                "similarity": round(float(alike[at]), 3),
                "labels": known.named(verdict.present),
                "answer": {name: judged[name] for name in labels if name in judged},
                "text": other.text,
                "features": deepcopy(other.features) if isinstance(other.features, dict) else None,
            }
