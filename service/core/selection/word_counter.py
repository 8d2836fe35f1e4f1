"""Counting the words of a stream's first texts, for the journal and so for every worker's model."""

from askwise.models.features.word_counts import Survey
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Json
from askwise.service.core.state.entries import SURVEY_WORDS, Surveyed
from askwise.service.core.state.ledger import Ledger

_FEWEST_TEXTS, _MOST_ROWS_A_POOL = 256, 8192
_GROWTH = 0.25  # of the texts in the journal's surveys, with each new one
_ENVELOPE_BYTES, _BYTES_A_WORD = 128, 24
_NOTHING = Survey.total([])


class WordCounter:
    """A worker's own state. Losing it leaves some texts uncounted."""

    def __init__(self, notes: Json | None = None) -> None:
        self._counted = _NOTHING if notes is None else Survey.from_lists(**notes)

    def notes(self) -> Json:
        return self._counted.as_lists()

    def propose(self, pool: Batch, ledger: Ledger, room: int | None = None) -> list[Surveyed]:
        """The survey that is due, if any. As an entry it takes at most `room` bytes."""
        if not ledger.wants_survey():
            self._counted = _NOTHING
            return []
        if not pool.features.texts:
            return []
        some = pool.features.take(slice(None, None, -(-len(pool) // _MOST_ROWS_A_POOL)))
        self._counted = Survey.total([self._counted, Survey.of(some)])
        if self._counted.texts < max(_FEWEST_TEXTS, _GROWTH * ledger.surveyed_texts):
            return []
        fitting = SURVEY_WORDS if room is None else (room - _ENVELOPE_BYTES) // _BYTES_A_WORD
        survey = self._counted.commonest(max(0, min(fitting, SURVEY_WORDS)))
        self._counted = _NOTHING
        words, counts = tuple(survey.words.tolist()), tuple(survey.counts.tolist())
        return [Surveyed(survey.texts, words, counts, tuple(survey.lengths.round(3).tolist()))]
