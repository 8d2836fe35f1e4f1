"""The two ways to run over labelled rows, and budgets for a file, which has no clock.

The pool protocol is Algorithm 1 of Cherman et al. In the stream protocol, rows arrive in batches
at an ActiveLearner, and answers may come late.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from askwise.models.base import Model, Prediction
from askwise.models.features import Features, Floats, Ints
from askwise.models.lessons import Lessons
from askwise.models.transductive import knowing
from askwise.service.core.state.budget import Account, Rate, Total, parse_limit
from askwise.service.errors import InputError
from askwise.service.learner.active_learner import ActiveLearner
from askwise.strategies.base import Context, Strategy

_FEWEST_QUERIES = 2


def file_limit(text: str) -> str:
    try:
        limit = parse_limit(text)
    except ValueError as error:
        raise InputError(f"--budget: {error}") from None
    if isinstance(limit, Rate):
        raise InputError("--budget: a file has no clock, so give a share (10%) or a total (150)")
    return str(limit)


def paced_budget(budget: Sequence[str], rows: int) -> tuple[str, ...]:
    """A total alone gets a share beside it, or it would all be spent on the first rows."""
    limits = tuple(map(file_limit, budget))
    if (queries := queries_allowed(limits, rows)) < _FEWEST_QUERIES:
        too_few = f"fewer than {_FEWEST_QUERIES} queries on {rows:,} rows"
        raise InputError(f"--budget {limits[0]} allows {too_few}")
    if all(isinstance(parse_limit(limit), Total) for limit in limits):
        return *limits, f"{math.ceil(100_000 * queries / rows) / 1000:g}%"
    return limits


def queries_allowed(budget: tuple[str, ...], rows: int) -> int:
    account = Account()
    account.set_limits(budget, credit_cap=rows)
    return min(account.room(rows, now=0), rows)


@dataclass(frozen=True, eq=False)
class Stage:
    """Where a run stands once the model has learned a round's answers."""

    labelled: Ints  # in the order they were learned
    tested: Ints
    model: Model
    features: Features  # of the tested rows
    in_pool: bool  # whether the tested rows are the pool, which the model may look at

    def predict(self) -> Prediction:
        model = knowing(self.model, self.features) if self.in_pool else self.model
        return model.predict(self.features)


def pool_rounds(
    model: Model,
    strategy: Strategy,
    features: Features,
    targets: Floats,
    *,
    train: Ints,
    test: Ints | None,
    initial: Ints,
    batch_size: int,
    rounds: int,
    seed: int = 0,
) -> Iterator[Stage]:
    """A stage for the `initial` rows, and one after each round, until the pool runs out.

    The pool is `train` without `initial`. With `test` rows this is the separated protocol. With
    None it is the remaining one: what is left of the pool is tested, so a row always stays in it.
    """
    rng = np.random.default_rng([seed, *b"pool"])
    labelled, pool, auxiliary = np.asarray(initial, int), np.setdiff1d(train, initial), None
    held_out = None if test is None else features.take(test)
    for done in range(rounds + 1):
        lessons = Lessons.of(features.take(labelled), targets[labelled], seed)
        model, candidates = model.learn(lessons), features.take(pool)
        if test is None or held_out is None:
            yield Stage(labelled, pool, model, candidates, in_pool=True)
        else:
            yield Stage(labelled, test, model, held_out, in_pool=False)
        count = min(batch_size, len(pool) - (test is None))
        if done == rounds or count < 1:
            return
        if strategy.auxiliary is not None:
            auxiliary = (auxiliary or strategy.auxiliary).learn(lessons)
        context = Context(lessons, lambda _: Features(0, {}), rng, auxiliary)
        picks = np.asarray(strategy.select(model, candidates, count, context)[0])
        if len(picks) != count or len(np.unique(picks)) != count:
            raise InputError(f"{type(strategy).__name__} did not choose {count} distinct rows")
        labelled, pool = np.concatenate([labelled, pool[picks]]), np.delete(pool, picks)


def initial_rows(targets: Floats, train: Ints, n_ini: float, seed: int) -> Ints:
    """Random rows of `train` that hold `n_ini` positives a label between them, or else all."""
    drawn = np.random.default_rng([seed, *b"initial"]).permutation(train)
    positives = np.concatenate([[0], np.cumsum((targets[drawn] == 1).sum(axis=1))])
    return drawn[: np.searchsorted(positives, n_ini * targets.shape[1])]


def fold_split(rows: Ints, folds: int, fold: int, seed: int) -> tuple[Ints, Ints]:
    """The training rows, shuffled, and the test rows of one fold of a cross-validation."""
    parts = np.array_split(np.random.default_rng([seed, *b"folds"]).permutation(rows), folds)
    test = parts.pop(fold)
    return np.random.default_rng([seed, fold]).permutation(np.concatenate(parts)), test


def stream_rounds(
    learner: ActiveLearner, X: Any, Y: Floats, rows: Ints, batch_size: int, delay: int
) -> Iterator[int]:
    """The count of answers so far, each time the learner has been taught some.

    An answer comes once `delay` more rows have arrived, or else after the stream's end.
    """
    waiting: deque[tuple[int, list[int]]] = deque()
    answers = 0
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        seen = start + len(batch)
        if asked := learner.query(take(X, batch), ids=batch.tolist()):
            waiting.append((seen + delay, asked))
        while waiting and (waiting[0][0] <= seen or seen == len(rows)):
            _, asked = waiting.popleft()
            learner.teach(asked, Y[asked])
            answers += len(asked)
            yield answers


def take(X: Any, rows: Ints) -> Any:
    return [X[row] for row in rows] if isinstance(X, list) else X[rows]
