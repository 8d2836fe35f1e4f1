"""What a model says of instances, in the page's terms. These run on any thread."""

from collections.abc import Sequence
from itertools import takewhile

from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance, Json
from askwise.service.core.occlusion import Effort, Reason, Word, dotted, weigh
from askwise.service.core.poison import predict_around_refusals
from askwise.service.core.training import Trained, name_labels

_PROBABILITIES_SHOWN = 10
_EFFORT = Effort(trials=512, embedded_trials=96, size=2_000_000)  # someone is reading meanwhile
_WORDS_A_LABEL = 4
_SHARE_OF_STRONGEST = 0.3  # marking every word that counts a little would mark nothing out
_PLACES_A_WORD = 20


def suggestions(trained: Trained, instances: Sequence[Instance]) -> list[Json | None]:
    """As a query asked now would have them, by targets and rules. None where the model fails."""
    names = trained.labels.names
    prediction, refused = predict_around_refusals(
        lambda features: trained.suggest(features, keep=False), encode(instances), len(names)
    )
    return [
        None if row in refused else {"suggested": labels, "probabilities": likeliest}
        for row, (labels, likeliest) in enumerate(
            name_labels(prediction, names, _PROBABILITIES_SHOWN)
        )
    ]


def marks(trained: Trained, instance: Instance, labels: Sequence[str]) -> list[Json]:
    """Where the words stand that speak most for each label, the strongest first.

    Offsets count code points. `field` is the dotted name of a feature, or None for the text.
    """
    reasons = weigh(trained, instance, labels, _EFFORT).reasons
    found = [(*each, label) for label in labels for each in _strongest_words(reasons[label])]
    return [
        {"label": label, "field": dotted(path) if path else None, "start": start, "end": end}
        for word, _, label in sorted(found, key=lambda each: -each[1])
        for path, spans in word.spans.items()
        for start, end in spans[:_PLACES_A_WORD]
    ]


def _strongest_words(reasons: list[Reason]) -> list[tuple[Word, float]]:
    """A word must count beside the instance's other features too, or it is not what is behind."""
    in_favour = [reason for reason in reasons if reason.weight > 0]
    clear = takewhile(lambda r: r.weight >= _SHARE_OF_STRONGEST * in_favour[0].weight, in_favour)
    return [(r.part, r.weight) for r in clear if isinstance(r.part, Word)][:_WORDS_A_LABEL]
