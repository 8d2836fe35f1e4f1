"""A model that is trained up to the ledger, by a job that may run on any thread."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from askwise.models.base import Model, Prediction, State
from askwise.models.features import Bools, Features, Floats
from askwise.models.features.label_priors import LabelText, Meaning
from askwise.models.features.word_vectors import WordVectors
from askwise.models.kernel import KernelModel
from askwise.models.lessons import Lessons
from askwise.service.core.poison import cause_of, guilty_row, learnable_length
from askwise.service.core.prediction.decider import (
    Decider,
    most_probable,
    own_thresholds,
    ranked_where,
)
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import Excluded
from askwise.service.core.state.labels import LabelSet
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import AskwiseError
from askwise.strategies.base import Strategy


class Embedding(Protocol):
    def extend(self, features: Features, keep: bool) -> Features: ...

    def embed(self, texts: Sequence[str]) -> Floats: ...

    def keep_only(self, texts: Iterable[str]) -> None: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> bool:
        """False if those vectors were made in another way."""


class Pipeline(NamedTuple):
    """An untrained model, a strategy that fits it, and what embeds their texts."""

    model: Model
    strategy: Strategy
    embedder: Embedding | None = None
    word_vectors: WordVectors | None = None

    def extend(self, features: Features, keep: bool = False) -> Features:
        """`keep` marks rows that are labelled or about to be."""
        return features if self.embedder is None else self.embedder.extend(features, keep)

    def forget_erased(self, ledger: Ledger) -> None:
        if self.embedder is not None and ledger.erased:
            instances = map(ledger.instance_of, ledger.queries.first.keys() | ledger.examples.by_id)
            self.embedder.keep_only(each.text for each in instances if each and each.text)

    def lessons(self, ledger: Ledger, start: int | None = None) -> Lessons:
        start = ledger.training_start() if start is None else start
        numbers, outdated = ledger.labels.current.numbers, ledger.forgetting.outdated(start)
        plain = ledger.examples.lessons(numbers, ledger.config.seed, start, outdated)
        return replace(
            plain,
            features=lambda rows: self.extend(plain.features(rows), keep=True),
            meaning=self._meaning(ledger.config),
        )

    def _meaning(self, config: StreamConfig) -> Meaning:
        described, keywords = config.label_descriptions, config.label_keywords
        labels = (
            LabelText(name, described.get(name, ""), keywords.get(name, ()))
            for name in config.labels
        )
        embed = None if self.embedder is None else self.embedder.embed
        return Meaning(tuple(labels), self.word_vectors, embed)


@dataclass(frozen=True)
class Trained:
    pipeline: Pipeline
    labels: LabelSet
    start: int  # how many old answers the model has let go of
    lessons: Lessons
    model: Model
    auxiliary: Model | None
    predict_from_names: bool
    decider: Decider
    left_out: frozenset[int] = frozenset()  # rows of the log of answers
    generation: int = 0  # of that log
    exclusions: tuple[Excluded, ...] = ()  # those that its own training found

    @property
    def version(self) -> int:
        return self.start + len(self.lessons)

    def predict(self, features: Features) -> Prediction:
        """Before the first answer nothing is decided, unless the stream asks for that."""
        prediction = self.suggest(features, keep=False)
        decides = self.version or self.predict_from_names
        return prediction if decides else self.decider.undecided(prediction)

    def for_predicting(self) -> "Trained":
        """To be kept beside later models. It cannot be trained further."""
        if not isinstance(self.model, KernelModel):
            return self
        return replace(self, model=self.model.for_predicting())

    def untargeted(self) -> "Trained":
        """The same model, deciding as it would without `decide`."""
        if not (targeted := self.decider.targeted).any():
            return self
        own = own_thresholds(self.model, len(targeted), self.labels.is_single)
        return replace(
            self, decider=replace(self.decider, thresholds=own, targeted=targeted & False)
        )

    def suggest(self, features: Features, keep: bool = True) -> Prediction:
        """For queries. Before the first answer, these follow the labels' names."""
        if not len(features):
            return self.decider.undecided(Prediction(*np.zeros((2, 0, len(self.labels.names)))))
        prediction = self.model.predict(self.pipeline.extend(features, keep))
        knows_names = isinstance(self.model, KernelModel)
        return (
            self.decider.decide(prediction)
            if self.version or knows_names
            else self.decider.undecided(prediction)
        )


Job: TypeAlias = Callable[[], Trained]


class TrainingFailed(AskwiseError):
    """Training raises, and no one answer is to blame. The cause is the model's own error."""

    def __init__(self, cause: Exception, so_far: Trained | None) -> None:
        super().__init__(f"the model cannot be trained: {cause_of(cause)}")
        self.cause = cause
        self.so_far = so_far  # of the answers before the failure; None if it fails with none


def is_alike(trained: Trained, ledger: Ledger) -> bool:
    """Whether the model is of the ledger's labels and answers, though it may be behind."""
    return (
        trained.labels is ledger.labels.current
        and trained.generation == ledger.generation
        and trained.start == ledger.training_start()
        and trained.lessons.outdated == ledger.forgetting.outdated()
        and trained.left_out == ledger.examples.left_out
    )


def is_current(trained: Trained, pipeline: Pipeline, ledger: Ledger) -> bool:
    caught_up = trained.version == ledger.examples.version
    return trained.pipeline is pipeline and caught_up and is_alike(trained, ledger)


def training_job(before: Trained | None, pipeline: Pipeline, ledger: Ledger) -> Job:
    """Reads the ledger now; the job itself touches nothing that the fold changes.

    The job leaves out an answer on which training raises. Its owner records the `exclusions`.
    """
    labels, start, lessons = (
        ledger.labels.current,
        ledger.training_start(),
        pipeline.lessons(ledger),
    )
    from_names, left_out = ledger.config.predict_from_names, ledger.examples.left_out
    revision, untrained = ledger.revision, (pipeline.model, pipeline.strategy.auxiliary)
    (model, auxiliary), learned = untrained, 0
    generation, config = ledger.generation, ledger.config
    if before and before.generation != generation:
        before = None
        pipeline.forget_erased(ledger)
    if (
        before
        and (before.labels.numbers, before.lessons.seed) == (labels.numbers, lessons.seed)
        and (before.start, before.lessons.outdated) == (start, lessons.outdated)
        and before.pipeline.embedder is pipeline.embedder
        and all(row >= before.version for row in before.left_out ^ left_out)
    ):
        learned = len(before.lessons)
        if before.pipeline.model is pipeline.model:
            model = before.model
        if before.pipeline.strategy is pipeline.strategy:
            auxiliary = before.auxiliary

    earlier = before.decider if before else None

    def learn(log: Lessons, unchanged: int) -> Trained:
        main, helper = (model, auxiliary) if unchanged >= learned else untrained
        helper = None if helper is None else helper.learn(log)
        main = main.learn(log)
        decider = Decider.of(config, main, log, earlier)
        return Trained(
            pipeline, labels, start, log, main, helper, from_names, decider, left_out, generation
        )

    known = learned if before and before.pipeline is pipeline else 0
    return partial(_learn_around_failures, learn, lessons, known, revision)


def _learn_around_failures(
    learn: Callable[[Lessons, int], Trained], lessons: Lessons, known: int, revision: int
) -> Trained:
    """`learn` is also told how many leading rows of a log are those of `lessons`."""
    causes: dict[int, str] = {}

    def attempt(log: Lessons, unchanged: int) -> Trained | Exception:
        try:
            trained = learn(log, min([unchanged, *causes]))
        except Exception as error:
            return error
        found = tuple(
            Excluded(trained.start + row, revision, why, trained.generation)
            for row, why in causes.items()
        )
        left_out = trained.left_out.union(entry.row for entry in found)
        return replace(trained, left_out=left_out, exclusions=found)

    def raises(log: Lessons, unchanged: int) -> bool:
        return isinstance(attempt(log, unchanged), Exception)

    while isinstance(result := attempt(lessons, len(lessons)), Exception):
        known = learnable_length(raises, lessons, known)
        so_far, error = (attempt(lessons.first(count), count) for count in (known, known + 1))
        # A full disk or memory is no answer's fault, and nor is an error that does not recur.
        recurs = known < len(lessons) and not isinstance(error, Trained | OSError | MemoryError)
        if isinstance(error, Trained) and len(error.lessons) == len(lessons):
            return error
        row = guilty_row(raises, lessons, known) if recurs else None
        if row is None or row in causes or isinstance(error, Trained):
            raise TrainingFailed(
                result, so_far if isinstance(so_far, Trained) else None
            ) from result
        causes[row], informative = cause_of(error), lessons.informative.copy()
        informative[row] = False
        lessons = replace(lessons, informative=informative)
    return result


def named_where(chosen: Bools, probabilities: Floats, names: Sequence[str]) -> list[list[str]]:
    """For each row, the names of its chosen labels, the most probable first."""
    columns, ends = ranked_where(chosen, probabilities)
    named = np.array(names, dtype=object)[columns].tolist()
    return [named[start:end] for start, end in pairwise(ends.tolist())]


def name_labels(
    prediction: Prediction, names: Sequence[str], top: int
) -> Iterator[tuple[list[str], dict[str, float]]]:
    """For each row, the labels that are predicted and the `top` probabilities.

    A probability that is not a finite number has no JSON form, and is left out.
    """
    probabilities, labels = prediction.probabilities, np.array(names, dtype=object)
    if has_gaps := not np.isfinite(probabilities).all():
        probabilities = np.where(np.isfinite(probabilities), probabilities, -np.inf)
    predicted = named_where(prediction.decisions, probabilities, names)
    best, values = most_probable(probabilities, top)
    for decided, keys, row in zip(predicted, labels[best].tolist(), values.tolist(), strict=True):
        named = dict(zip(keys, row, strict=True))
        yield (
            decided,
            {k: p for k, p in named.items() if p > -np.inf} if has_gaps else named,
        )
