"""The answered examples that are most like an instance."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from askwise.models.features import Features, Floats
from askwise.models.features.scaling import Scaled, Scaler
from askwise.models.kernel import KernelModel
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance
from askwise.service.core.reasons.parts import size_of
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement
from askwise.service.core.training import Trained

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
        features = trained.recipe.extend(encode(instances[start : start + _ROWS_AT_ONCE]))
        yield meaning.with_vectors(features) if meaning else features


def _compared(own: Scaled, others: Scaled) -> tuple[Floats, Floats]:
    products = own.dense.astype(float) @ others.dense.T + (own.sparse @ others.sparse.T).toarray()
    return products, others.squared_lengths()
