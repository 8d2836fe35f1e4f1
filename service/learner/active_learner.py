"""The active learner for use from Python: the worker's core, with a journal kept in memory."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from inspect import Parameter, signature
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from askwise.models.base import Prediction
from askwise.service.core.explanation import Question, explain, known_instance
from askwise.service.core.prediction.decider import unsure_table
from askwise.service.core.reports.annotations import rule_breaks, suspects
from askwise.service.core.reports.evaluation import Predicted, evaluation
from askwise.service.core.reports.label_estimates import can_estimate, label_estimates, targets
from askwise.service.core.reports.learning_gain import learning
from askwise.service.core.reports.quality import quality
from askwise.service.core.state.config import DECISION_SETTINGS
from askwise.service.core.state.entries import (
    Erased,
    Readmitted,
)
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.settings import SETTINGS, RecordedSettings
from askwise.service.core.state.taking_back import id_digests, retraction_of
from askwise.service.core.training import Trained
from askwise.service.errors import InputError, did_you_mean
from askwise.service.learner.inputs import Ids, RowReader, as_answers, as_ids, id_list
from askwise.service.learner.labelling import Labelled, label_rows
from askwise.service.learner.local_stream import LocalStream, new_archive, saved_archive
from askwise.service.learner.predictor import Predictor
from askwise.service.serialization.write import suspect_rows
from askwise.service.storage.archive import SAVED_LEARNER, write_archive
from askwise.service.storage.output import Output
from askwise.service.storage.without_data import WITHOUT_DATA, WithoutData, write_without_data

# A learner has no annotation page.
_PARAMETERS = [name for name in SETTINGS if not name.startswith(("web_", "result"))]


class ActiveLearner:
    """Chooses which instances to label, within a budget, and learns from the answers.

    >>> learner = ActiveLearner(labels=["billing", "bug"], budget="50%", audit_share=0)
    >>> texts = {"a": "refund my invoice", "b": "it crashes on start"}
    >>> ids = learner.query(list(texts.values()), ids=list(texts))
    >>> len(ids)
    1
    >>> learner.teach(ids, [["bug"] if ids == ["b"] else ["billing"]])
    >>> learner.predict_proba(["another crash"]).shape
    (1, 2)

    Wherever a method takes `X`, that is an array, a SciPy sparse matrix, a table of pandas,
    Polars or pyarrow, or a sequence of dicts or texts. With a table, `ids` may be the name of a
    column, or `X.index`. A call that raises `InputError` changes nothing.

    The `model` and the `strategy` may also be objects, such as a scikit-learn classifier. What
    is given for each label is a dict by its name, and on and off may be True and False.

    Parameters:
    """

    def __init__(
        self,
        labels: Iterable[str] | PathLike[str],
        budget: float | str | Sequence[float | str] | None = None,
        seed: int = RecordedSettings.seed,
        *,
        model: object = RecordedSettings.model,
        strategy: object = RecordedSettings.strategy,
        **settings: Any,
    ) -> None:
        if unknown := sorted(settings.keys() - _PARAMETERS):
            hint = did_you_mean(unknown[0], _PARAMETERS)
            raise TypeError(f"ActiveLearner takes no argument {unknown[0]!r}{hint}")
        given = dict(
            settings, labels=labels, budget=budget, seed=seed, model=model, strategy=strategy
        )
        self._stream = LocalStream(new_archive(given), model, strategy)

    @property
    def labels(self) -> list[str]:
        """The names of the columns of `predict`."""
        return list(self._ledger.config.labels)

    @property
    def pending(self) -> list[Any]:
        """The ids that were asked for and not yet answered, oldest first."""
        return self._stream.as_given(self._ledger.pending)

    @property
    def model_version(self) -> int:
        """How many answers and corrections the model has learned."""
        return self._trained.version

    def query(self, X: Any, ids: Ids = None) -> list[Any]:
        """The ids to have labelled now, from this pool and from earlier ones.

        Without `ids`, a row's id is its position among all rows so far. Integer ids come back
        as integers. With `agreement`, only rows of this pool are returned, and each other row is
        final as `predict` gives it now.
        """
        return self._stream.query(X, ids)

    def label(
        self,
        X: Any,
        oracle: Callable[[list[Any]], Any],
        until: str | Sequence[str] | None = None,
        *,
        ids: Ids = None,
    ) -> Labelled:
        """Label every row, by asking `oracle` about a few, and report how good the labels are.

        `oracle` takes a list of ids, and returns their answers as `teach` takes them.
        It is asked until the budget is spent, or until a random check shows that every target
        is met: "f1>=0.9", "rows>=0.9" or "recall:LABEL>=0.9". Another call goes on from there.
        Without `ids`, a row's id is its position in `X`.

        >>> X = np.linspace(-1, 1, 1000)[:, None]
        >>> learner = ActiveLearner(labels=["positive"], budget=500)
        >>> result = learner.label(X, lambda rows: X[rows] > 0, until="f1>=0.9")
        >>> result.report["met"], result.labels.shape
        (True, (1000, 1))
        """
        if level := self._ledger.config.agreement:
            raise InputError(f'agreement is for `query`: drop it, and use until="rows>={level}"')
        return label_rows(self._stream, X, ids, oracle, until)

    def teach(
        self,
        ids: Iterable[str | int],
        Y: Any,
        X: Any = None,
        *,
        annotator: str | None = None,
        overrule: bool = False,
    ) -> None:
        """Learn answers: a 0/1 array (NaN = not judged), lists of label names, or dicts of them.

        With `single_label`, `Y` may also be a column of class names, where None is a skip.
        With `X`, these are examples that were not asked for, and cost no budget. A later answer
        by the same annotator replaces the earlier one. With `overrule`, these settle the labels
        that they judge, whatever other annotators answer.
        """
        answers = as_answers(Y, self._ledger.config)
        named = as_ids(id_list(ids, X), len(answers), "Y")
        column = ids if isinstance(ids, str) else None
        self._stream.answer(named, answers, X, annotator, overrule, id_column=column)

    def skip(self, ids: Iterable[str | int], *, annotator: str | None = None) -> None:
        """Give up on queries. That frees their pending slots and refunds nothing."""
        given = id_list(ids)
        self._stream.answer(as_ids(given, len(given)), [None] * len(given), None, annotator)

    def erase(self, ids: Iterable[str | int], *, allow_again: bool = False) -> None:
        """Forget these instances, with their queries and answers, and learn the rest afresh.

        The budget is not refunded. `query` passes over the `ids` from now on, and `teach` refuses
        them, unless `allow_again` frees them for new instances.

        >>> learner = ActiveLearner(labels=["billing", "bug"])
        >>> learner.teach(["a", "b"], [["billing"], ["bug"]], ["my invoice", "it crashes"])
        >>> learner.erase(["a"])
        >>> learner.model_version
        1
        """
        given = id_list(ids)
        digests = id_digests(as_ids(given, len(given)))
        self._stream.take_back([Erased(digests), *[Readmitted(digests)] * allow_again])

    def retract(
        self,
        ids: Iterable[str | int] | None = None,
        *,
        annotator: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        undo: bool = False,
    ) -> int:
        """Take back the answers that meet every condition, and return how many they are.

        Those are the answers for `ids`, by `annotator` ("" for the ones without), and taught from
        `since` and before `until`. With `undo`, retracted answers are put back.

        >>> learner = ActiveLearner(labels=["billing", "bug"])
        >>> learner.teach(["a"], [["bug"]], ["my invoice"], annotator="bob")
        >>> learner.retract(annotator="bob"), learner.model_version
        (1, 0)
        >>> learner.retract(undo=True), learner.model_version
        (1, 1)
        """
        if not undo and all(each is None for each in (ids, annotator, since, until)):
            raise InputError("retract needs ids, annotator, since or until")
        if not isinstance(since, datetime | None) or not isinstance(until, datetime | None):
            raise InputError("since and until must be datetime objects")
        given = None if ids is None else id_list(ids)
        named = None if given is None else as_ids(given, len(given))
        annotators, before = None if annotator is None else [annotator], self._ledger.retracted
        start, end = (None if at is None else at.timestamp() for at in (since, until))
        self._stream.take_back([retraction_of(annotators, start, end, named, undo)])
        return abs(self._ledger.retracted - before)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Rows x labels: 1 where the label applies."""
        return self._predict(X).decisions.astype(np.int64)

    def predict_proba(self, X: Any) -> NDArray[np.floating[Any]]:
        """Rows x labels: the probability that the label applies."""
        return self._predict(X).probabilities

    def predict_unsure(self, X: Any) -> NDArray[np.int64]:
        """Rows x labels: 1 where the decision is too close to act on. It needs `unsure`."""
        return unsure_table(self._trained.decider, self._predict(X))

    def explain(
        self,
        x: Any = None,
        label: str | Iterable[str] | None = None,
        *,
        id: str | int | None = None,
        top: int = 5,
        examples: int = 3,
    ) -> dict[str, Any]:
        """Why one row `x`, or the instance with a known `id`, does or does not get a `label`.

        It gives the `top` words or features for and against, and the answered `examples` that are
        most alike. Without `label`, it explains the predicted ones, or else the most probable.

        >>> learner = ActiveLearner(labels=["billing", "bug"])
        >>> learner.teach(["a", "b"], [["billing"], ["bug"]], ["my invoice", "it crashes"])
        >>> found = learner.explain("Wrong invoice", "billing")
        >>> best = found["labels"][0]["for"][0]
        >>> best["word"], best["spans"], found["examples"][0]["id"]
        ('invoice', [[6, 13]], 'a')
        """
        if (x is None) == (id is None):
            raise InputError("explain needs either one row or the id of a known instance")
        ledger, question = self._ledger, Question.of(self._trained, label, top, examples)
        instance = self._reader.one(x, ledger) if id is None else known_instance(ledger, id)
        [found] = explain(self._trained, ledger, [instance], question, self._reader.columns)
        return found

    def quality(self) -> dict[str, Any]:
        """Micro-F1 and other measures of recent predictions, estimated from the audit queries."""
        return quality(self._ledger)

    def evaluate(
        self, X: Any, Y: Any, against: "ActiveLearner | Predictor | None" = None
    ) -> dict[str, Any]:
        """Score the model on rows with known labels, leaving out those that it has learned.

        `Y` is as for `teach`. With `against`, both get the same rows, and the report has the
        `difference` between them.

        >>> learner = ActiveLearner(labels=["billing", "bug"])
        >>> learner.teach(["a", "b"], [["billing"], ["bug"]], ["my invoice", "it crashes"])
        >>> report = learner.evaluate(["my invoice", "wrong invoice"], [["billing"], ["billing"]])
        >>> report["rows"], report["left_out"]["learned"], report["labels"]["bug"]["recall"]
        (1, 1, None)
        """
        other = against._predicted(X) if against else None
        return evaluation(as_answers(Y, self._ledger.config), self._predicted(X), other)

    def agreement(self) -> dict[str, Any] | None:
        """With the setting `agreement`: how well it is kept, the share asked and the calls saved.

        >>> learner = ActiveLearner(["spam"], agreement=0.95)
        >>> learner.teach(learner.query(["win a prize", "lunch?"]), [["spam"], []])
        >>> learner.agreement()["agreement"]["low"], learner.agreement()["share_asked"]
        (1.0, 1.0)
        """
        return self._stream.proposer.cascade.agreement.report()

    def targets(self) -> dict[str, dict[str, Any]]:
        """For each label that `decide` speaks of: whether audits show it met, and at what cost.

        >>> learner = ActiveLearner(["spam"], decide={"spam": "precision>=0.9"})
        >>> learner.targets()["spam"]["met"]
        False
        """
        return targets(self._ledger, self._trained)

    def configure(self, **settings: Any) -> None:
        """Change the `budget`, or how decisions are made, such as `decide`. Nothing is retrained.

        >>> learner = ActiveLearner(["spam", "urgent"])
        >>> learner.configure(decide={"urgent": 0.2}, unsure=True)
        >>> learner.targets()["urgent"]["threshold"]
        0.2
        """
        if others := sorted(settings.keys() - (allowed := ("budget", *DECISION_SETTINGS))):
            raise InputError(f"configure takes {', '.join(allowed)}, not {others[0]}")
        self._stream.configure(settings)

    def label_estimates(self) -> dict[str, Any]:
        """Each label's F1, precision and recall, weakest first, from the first answers on.

        Unlike `quality`, these are the model's estimates of itself, and have no intervals.

        >>> learner = ActiveLearner(labels=["billing", "bug"])
        >>> learner.teach(["a", "b"], [["billing"], ["bug"]], ["my invoice", "it crashes"])
        >>> [row["positives"] for row in learner.label_estimates()["labels"]]
        [1, 1]
        """
        fresh = (
            self._stream.proposer.estimate_labels(self._trained)
            if can_estimate(self._trained)
            else None
        )
        return label_estimates(self._ledger, fresh)

    def learning(self) -> dict[str, Any] | None:
        """How much the last answers changed predictions, and whether the model has levelled off."""
        return learning(self._ledger)

    def suspects(self) -> list[dict[str, Any]]:
        """Annotators whose recent answers fit far worse than others' or their earlier ones."""
        return suspect_rows(suspects(self._ledger))

    def rule_breaks(self) -> dict[Any, list[str]]:
        """The ids whose answer breaks one of the `rules`, each with those rules.

        >>> learner = ActiveLearner(["bug", "crash"], rules=["crash implies bug"])
        >>> learner.teach(["a"], [["crash"]], ["it crashes"])
        >>> learner.rule_breaks()
        {'a': ['crash implies bug']}
        """
        found, numbered = rule_breaks(self._ledger), self._stream.integer_ids
        return {int(k) if numbered and k.isdecimal() else k: rules for k, rules in found.items()}

    def save(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Write everything, the labelled instances too, to one file without pickle.

        It replaces an earlier saved learner at `path`, and any other file only with `force`.
        """
        write_archive(Output(Path(path), SAVED_LEARNER, force), self._stream.archive())

    def save_without_data(
        self, path: str | PathLike[str], X: Any = None, *, force: bool = False
    ) -> dict[str, Any] | None:
        """Write a model that holds no instance, for `Predictor`. It cannot be taught further.

        Given some rows `X`, it returns how near that model comes to this one on them.
        It replaces an earlier model without data at `path`, and any other file only with `force`.
        """
        saved = WithoutData.of(
            self._ledger, self._trained, self._reader.columns, self._reader.named
        )
        rows = None if X is None else self._reader.features(X, self._ledger)
        write_without_data(Output(Path(path), WITHOUT_DATA, force), saved)
        return saved.likeness(self._trained, rows) if rows else None

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        model: object = None,
        strategy: object = None,
        word_vectors: bool | str | PathLike[str] | None = None,
    ) -> Self:
        """A file runs no code, so a `model` or `strategy` of your own must be given again.

        `word_vectors` replaces the saved ones, such as a moved folder.
        """
        archive = saved_archive(path, model, strategy, word_vectors)
        learner = cls.__new__(cls)
        learner._stream = LocalStream(archive, model, strategy)
        return learner

    @property
    def _ledger(self) -> Ledger:
        return self._stream.ledger

    @property
    def _trained(self) -> Trained:
        return self._stream.trained

    @property
    def _reader(self) -> RowReader:
        return self._stream.reader

    def _predict(self, X: Any) -> Prediction:
        return self._trained.predict(self._reader.features(X, self._ledger))

    def _predicted(self, X: Any) -> Predicted:
        return Predicted.of(self._ledger, self._trained, [self._reader.batch(X, self._ledger)])


def _show_settings(learner: Any) -> None:
    """Puts each recorded setting into the signature and the docstring, for `help`."""
    declared = signature(learner.__init__)
    *own, _ = declared.parameters.values()
    others = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=getattr(RecordedSettings, name))
        for name in _PARAMETERS
        if name not in declared.parameters
    ]
    learner.__init__.__signature__ = declared.replace(parameters=own + others)
    lines = (f"        {each.name}: {SETTINGS[each.name].meaning}\n" for each in own[1:] + others)
    learner.__doc__ = f"{(learner.__doc__ or '').rstrip()}\n{''.join(lines)}"


_show_settings(ActiveLearner)
