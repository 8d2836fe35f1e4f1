"""How sound the answers are: agreement, broken rules, and annotators who are suspect.

A suspect's recent answers fit far worse than the others', or than their own earlier ones.
An answer is held against the probabilities that were recorded with its query, so the model had not
seen it. Annotators are compared by the ranks of their answers' misfits, which holds for any number
of labels and for a weak model as for a good one.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from math import log, sqrt
from typing import Any, Literal, NamedTuple

import numpy as np

from askwise.models.features import Floats, Ints
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement

WATCHED_QUERIES = 2048  # the latest answered ones; saved learners keep their probabilities
_SPANS = (12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536)
_FEWEST_COMPARED, _USUALLY_COMPARED = 24, 128
_FEWEST_BESIDE = 8
# Of the pairs of a recent answer and a compared one, the share in which the recent one fits worse.
_FAR_WORSE = 0.75
_LEAST_Z = 4.5  # high, because the test is made again after every answer
_LEAST_Z_BESIDE = 3.0
_LEAST_PROBABILITY = 0.01


def agreement(ledger: Ledger) -> dict[str, dict[str, Any]]:
    """For each label that two annotators judged on one instance, over all such pairs.

    `kappa` is the agreement beyond chance, with the annotators pooled as in Fleiss's. It is None
    while every vote went one way. An annotator whom people check is left out, since they see
    mostly its doubtful answers. So is a correction, which was made with the others in sight.
    """
    judged, split, both = Counter[int](), Counter[int](), Counter[int]()
    checked = ledger.examples.checked
    for example in ledger.examples.by_id.values():
        votes = (vote for name, vote in example.votes.items() if name not in checked)
        for one, other in combinations((vote.judgement for vote in votes if not vote.overrules), 2):
            shared = one.judged & other.judged
            judged.update(shared)
            split.update((one.present ^ other.present) & shared)
            both.update(one.present & other.present)
    labels, report = ledger.labels.current, {}
    for name, number in zip(labels.names, labels.numbers, strict=True):
        if pairs := judged[number]:
            differing = split[number] / pairs
            rate = both[number] / pairs + differing / 2
            by_chance = 2 * rate * (1 - rate)
            kappa = 1 - differing / by_chance if by_chance else None
            report[name] = {"pairs": pairs, "agreement": 1 - differing, "kappa": kappa}
    return report


def rule_breaks(ledger: Ledger) -> dict[str, list[str]]:
    """The ids whose votes come to a verdict that breaks a rule, each with those rules."""
    rules, examples = ledger.labels.current.rules, ledger.examples
    return {id_: rules.broken(*examples.by_id[id_].consensus) for id_ in examples.breaking}


class Fit(NamedTuple):
    time: int
    annotator: str | None
    misfits: tuple[float, float]


class Suspect(NamedTuple):
    annotator: str | None
    since: int  # the time of the first answer that fits badly
    answers: int  # that were judged from then on
    compared_with: Literal["others", "earlier"]
    worse: float  # than this share of the compared answers, on average


def suspects(ledger: Ledger) -> list[Suspect]:
    """The worst first."""
    found = suspects_among(sorted(_fits(ledger), key=lambda fit: fit.time))
    # As a cascade asks less, its queries get harder, so later answers rightly fit worse.
    return [each for each in found if each.compared_with == "others" or not ledger.config.agreement]


def suspects_among(fits: Sequence[Fit]) -> list[Suspect]:
    """`fits` are in the order of their times."""
    misfits = np.array([fit.misfits for fit in fits])
    places: dict[str | None, list[int]] = {}
    for place, fit in enumerate(fits):
        places.setdefault(fit.annotator, []).append(place)
    found = []
    for annotator, own in places.items():
        if len(own) >= _SPANS[0] and (best := max(_signs(misfits, np.array(own)), default=None)):
            _, count, compared_with, worse = best
            found.append(Suspect(annotator, fits[own[-count]].time, count, compared_with, worse))
    return sorted(found, key=lambda suspect: -suspect.worse)


def misfits_of(probabilities: Mapping[int, float], answer: Judgement) -> tuple[float, float]:
    """The log loss, which wrong labels raise, and the Dice loss, which missing ones raise.

    A query records only its highest probabilities. The other labels matter if they are given.
    """
    unshown = min(probabilities.values()) / 2
    log_loss = squared_error = size = 0.0
    for label in (probabilities.keys() & answer.judged) | answer.present:
        p = min(max(probabilities.get(label, unshown), _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
        applies = label in answer.present
        log_loss -= log(p if applies else 1 - p)
        squared_error += (p - applies) ** 2
        size += p**2 + applies
    return log_loss, squared_error / size if size else 0.0


def _fits(ledger: Ledger) -> Iterator[Fit]:
    examples, weights = ledger.examples.by_id, ledger.config.annotator_weights
    answered = (id_ for id_ in reversed(ledger.queries.first) if id_ in examples)
    for id_ in reversed(list(islice(answered, WATCHED_QUERIES))):
        asked, example, repeat = (
            ledger.queries.first[id_].asked,
            examples[id_],
            ledger.queries.of(id_).repeat,
        )
        if not asked.model_version or not ledger.forgetting.watch.is_present_setup(asked.revision):
            continue
        labels = ledger.labels.revisions[asked.revision]
        shown = labels.numbered(asked.probabilities)
        # Reviews and corrections are sought where something is amiss, so they are no fair sample.
        all_count = repeat is not None and repeat.asked.reason == "second-opinion"
        for annotator, (source, judgement, *_) in example.votes.items():
            is_fair = all_count or source == example.first_source
            is_whole = 2 * len(judgement.judged) > len(labels.names)
            if shown and is_fair and is_whole and weights.get(annotator or "", 1.0):
                yield Fit(source.timestamp, annotator, misfits_of(shown, judgement))


def _signs(
    misfits: Floats, own: Ints
) -> Iterator[tuple[float, int, Literal["others", "earlier"], float]]:
    """Each span and measure that tells against an annotator, led by its Mann-Whitney z."""
    others = np.setdiff1d(np.arange(own[-1]), own)  # later answers met a better model
    for span in (span for span in _SPANS if span <= len(own)):
        beside = others[others > own[-span]]
        references: dict[Literal["others", "earlier"], Ints] = {
            "others": others[-max(len(beside), _USUALLY_COMPARED) :],
            "earlier": own[:-span][-_USUALLY_COMPARED:],
        }
        for values in misfits.T:
            recent = values[own[-span:]]
            if len(beside) >= _FEWEST_BESIDE and _test(recent, values[beside])[1] < _LEAST_Z_BESIDE:
                continue  # the stream has become harder for everyone
            for kind, compared in references.items():
                if len(compared) < _FEWEST_COMPARED:
                    continue
                worse, z = _test(recent, values[compared])
                if worse >= _FAR_WORSE and z >= _LEAST_Z:
                    ranks = _ranks(values[own[-2 * span :]][::-1], values[compared])
                    count = 1 + int(np.argmax(np.cumsum(ranks - (0.5 + worse) / 2)))
                    yield z, count, kind, float(ranks[:count].mean())


def _test(values: Floats, compared: Floats) -> tuple[float, float]:
    """The share of pairs in which the value is the greater, and its z."""
    worse, n, m = float(_ranks(values, compared).mean()), len(values), len(compared)
    return worse, (worse - 0.5) * sqrt(12 * n * m / (n + m + 1))


def _ranks(values: Floats, compared: Floats) -> Floats:
    """For each value, the share of the compared ones below it. An equal one counts half."""
    ordered = np.sort(compared)
    below = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return np.asarray(below / (2 * len(ordered)))
