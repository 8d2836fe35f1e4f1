"""A file's rows with the labels that they would be written with, filtered and sorted for the page.

The rows on show are labelled afresh. Filters and the order go by an index of a few bytes a row,
which is made in short steps and only while someone looks, so a long file holds up no answer.
"""

import re
from collections.abc import Sequence

import numpy as np
from pydantic_core import from_json

from askwise.models.features import Bools, Ints
from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.entries import Answered
from askwise.service.core.state.wordings import stem_of
from askwise.service.core.training import Trained
from askwise.service.labelling.rows import ANNOTATOR
from askwise.service.labelling.sitting import Sitting
from askwise.service.operations.predict import KeptAnswers, Labelled, scored
from askwise.service.oracles.web.forms import PAGE, Filter
from askwise.service.oracles.web.search import Words
from askwise.service.timer import Timer

_SOURCES = ("unknown", "erased", "model", "answer", "file", "mixed", "unchecked")
_UNKNOWN, _ERASED = range(2)
_SCORED_AT_ONCE, _SEARCHED_AT_ONCE = 2000, 10_000
_STEP_SECONDS, _WANTED_SECONDS = 0.15, 10.0
_STEPS = 100_000  # of confidence, from 0 to 1
_SEARCHES_KEPT = 4


class _Matches:
    def __init__(self) -> None:
        self.places: list[Ints] = [np.zeros(0, int)]
        self.searched = 0  # rows


class Results:
    def __init__(self, sitting: Sitting) -> None:
        self._sitting, self._rows, self._ledger = sitting, sitting.rows, sitting.ledger
        self._trained: Trained = sitting.trained
        self._basis: tuple[object, ...] = ()
        self._offset = 0  # of the journal, up to which the index has the answers
        self._sources = np.zeros(0, np.uint8)
        self._confidence = np.zeros(0, np.int32)
        self._labels = np.zeros((0, 0), np.uint8)  # packed bits
        self._cursor = self._stale = 0  # where the scoring goes on, and for how many rows
        self._searches: dict[Words, _Matches] = {}
        self._wanted = Timer(_WANTED_SECONDS)

    @property
    def has_work(self) -> bool:
        return self._wanted.is_running and bool(self._may_score() or self._unfinished())

    def step(self) -> None:
        """Goes on with the searches, and then with the index."""
        turn = Timer(_STEP_SECONDS).start()
        self._follow()
        while self.has_work and turn.is_running:
            if words := self._unfinished():
                self._search(words)
            else:
                stop = min(self._cursor + min(_SCORED_AT_ONCE, self._stale), len(self._rows))
                self._score(np.arange(self._cursor, stop))
                self._stale -= stop - self._cursor
                self._cursor = stop % len(self._rows)

    def find(self, form: Filter) -> tuple[list[str], Json]:
        if words := Words.read(form.words):
            self._searches[words] = self._searches.pop(words, _Matches())
            self._searches = dict([*self._searches.items()][-_SEARCHES_KEPT:])
        self._wanted.start()
        self.step()
        places = np.flatnonzero(self._kept(form, words))
        # The place is in the key's low bits, so that a page can begin after any row.
        keys = places + (self._confidence[places].astype(int) << 32) * (form.order == "wrong")
        rest = keys[keys > form.after[0]] if form.after else keys
        page = np.sort(np.partition(rest, PAGE)[:PAGE] if len(rest) > PAGE else rest)
        ids = self._rows.take(page & 0xFFFFFFFF).ids if len(page) else []
        counts = np.bincount(self._sources, minlength=len(_SOURCES)).tolist()
        return [id_ for id_ in ids if not self._is_erased(id_)], {
            "total": len(keys),
            "before": len(keys) - len(rest),
            "next": [int(page[-1])] if len(rest) > PAGE else None,
            "sources": {name: n for name, n in list(zip(_SOURCES, counts, strict=True))[2:] if n},
            "unfinished": self._caveat(words),
        }

    def labelled(self, ids: Sequence[str]) -> dict[str, tuple[Instance, Json]]:
        self._follow()
        instances = [from_json(each) for each in map(self.row, ids) if each]
        rows = map(from_json, self._labelled(instances).texts(top=0) if instances else [])
        return {
            row["id"]: (Instance.from_json(each), {"labels": row["labels"], **row["provenance"]})
            for each, row in zip(instances, rows, strict=True)
        }

    def row(self, id_: str) -> bytes | None:
        return None if self._is_erased(id_) else self._rows.by_id(id_)

    def _is_erased(self, id_: str) -> bool:
        return self._ledger.erased.bars(id_) or self._ledger.erased.bars(stem_of(id_))

    def _labelled(self, instances: list[Json]) -> Labelled:
        examples = (self._ledger.examples.by_id.get(each["id"]) for each in instances)
        votes = (each.heard.get(ANNOTATOR) if each else None for each in examples)
        written = {at: vote.judgement for at, vote in enumerate(votes) if vote}
        scores = scored(self._trained, instances)
        return KeptAnswers(self._ledger, self._trained).label(instances, scores, written)

    def _follow(self) -> None:
        """Another model makes every row stale. A row that was answered is scored at once."""
        sitting, ledger, count = self._sitting, self._ledger, len(self._rows)
        sitting.learn()
        basis = ledger.revision, ledger.generation, count, sitting.is_ready
        if (basis, ledger.offset) == (self._basis, self._offset):
            return
        before, self._trained = self._trained, sitting.standing().trained
        if basis != self._basis:
            self._sources = np.full(count, _UNKNOWN, np.uint8)
            self._confidence = np.full(count, _STEPS + 1, np.int32)
            self._labels = np.zeros((count, -(-len(ledger.config.labels) // 8)), np.uint8)
            self._basis, self._offset, self._cursor, self._stale = basis, ledger.offset, 0, count
        elif self._trained is not before:
            self._stale = count
        news = [each.entry for each in ledger.accepted_since(self._offset)]
        places = {self._rows.place(each.id) for each in news if isinstance(each, Answered)}
        self._offset = ledger.offset
        if answered := [place for place in places if place is not None]:
            self._score(np.array(answered))

    def _may_score(self) -> bool:
        return self._stale > 0 and self._sitting.is_ready

    def _score(self, places: Ints) -> None:
        instances = self._rows.instances(places)
        found = self._labelled(instances)
        self._labels[places] = np.packbits(found.prediction.decisions, axis=1)
        self._confidence[places] = np.rint(_STEPS * np.array(found.provenance["confidence"]))
        self._sources[places] = list(map(_SOURCES.index, found.provenance["source"]))
        if self._ledger.erased:
            self._sources[places[[self._is_erased(each["id"]) for each in instances]]] = _ERASED

    def _unfinished(self) -> Words | None:
        latest_first = reversed(self._searches.items())
        return next((words for words, m in latest_first if m.searched < len(self._rows)), None)

    def _search(self, words: Words) -> None:
        matches = self._searches[words]
        stop = min(matches.searched + _SEARCHED_AT_ONCE, len(self._rows))
        pieces = re.findall("[a-z]+", " ".join(words.wanted))
        rows = self._rows.holding(pieces, range(matches.searched, stop))
        matches.places.append(np.array([at for at, r in rows if words.match(from_json(r))], int))
        matches.searched = stop

    def _kept(self, form: Filter, words: Words) -> Bools:
        kept: Bools = self._sources != _ERASED
        if form.show != "all":
            kept &= np.array([name == form.show for name in _SOURCES])[self._sources]
        if (
            column := self._trained.labels.columns.get(-1 if form.label is None else form.label)
        ) is not None:
            kept &= self._labels[:, column // 8] & (128 >> column % 8) > 0
        if words:
            matching = np.zeros(len(kept), bool)
            matching[np.concatenate(self._searches[words].places)] = True
            kept &= matching
        return kept

    def _caveat(self, words: Words) -> str | None:
        count = len(self._rows)
        if words and (searched := self._searches[words].searched) < count:
            return f"Searching: {searched:,} of {count:,} rows so far."
        if not self._sitting.is_ready:
            return "The file is still being read, so its rows cannot be sorted by their labels yet."
        if self._stale:
            return f"Sorting by the latest model: {count - self._stale:,} of {count:,} rows so far."
        return None
