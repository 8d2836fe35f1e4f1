"""Whether texts are in English, which is all that the built-in table and `english` cover."""

from collections.abc import Iterable
from itertools import islice
from math import sqrt

from askwise.models.features.hashing import whole_words
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.settings import DEFAULT_WORD_VECTORS, ENGLISH, MINILM
from askwise.service.pipeline.sentences import is_installed
from askwise.service.pipeline.word_tables import built_in_table

TEXTS_JUDGED = 400
_CHARACTERS, _FEWEST_WORDS = 300, 4  # of a text
_KNOWN_LETTERS = 0.65  # the share that English has at least in words which are one token
# Of English texts, up to a sixth look foreign. The margin shrinks as more are seen.
_FOREIGN_SHARE, _MARGIN = 0.2, 1.2


class Coverage:
    """Judges by the first texts that it is shown."""

    def __init__(self) -> None:
        self._seen = self._foreign = 0

    def see(self, texts: Iterable[str]) -> None:
        for text in islice(filter(None, texts), TEXTS_JUDGED - self._seen):
            self._seen += 1
            self._foreign += _is_foreign(text)

    @property
    def is_poor(self) -> bool:
        return self._foreign > _FOREIGN_SHARE * self._seen + _MARGIN * sqrt(self._seen) + 1

    def finds_poor(self, config: StreamConfig, texts: Iterable[str]) -> bool:
        """True at most once, and only where the stream has nothing for other languages."""
        if self._seen == TEXTS_JUDGED or self.is_poor or not relies_on_english(config):
            return False
        self.see(texts)
        return self.is_poor

    def advice(self, remedy: str) -> str:
        """`remedy` says how the multilingual embedding is turned on."""
        share = "most" if 2 * self._foreign > self._seen else "many"
        extra = "" if is_installed() else "install the extra `embeddings` or `onnx`, and "
        return (
            f"{share} of these texts do not look English, and the model knows only what English "
            f"words mean. To need several times fewer answers, {extra}{remedy}"
        )


def relies_on_english(config: StreamConfig) -> bool:
    has_table = config.word_vectors == DEFAULT_WORD_VECTORS and config.model == "kernel"
    return has_table and config.embedding in (None, ENGLISH, MINILM)


def _is_foreign(text: str) -> bool:
    """Either test alone takes too much for foreign: the one rare words, the other short texts."""
    found = whole_words(text[:_CHARACTERS])
    words = [word for word in found if (word if word.isascii() else word[0]).isalpha()]
    spelled = " ".join(words)
    if len(words) < _FEWEST_WORDS and spelled.isascii():
        return False
    tokens = built_in_table().tokens
    known = sum(len(word) for word in words if word.isascii() and len(tokens(word)) == 1)
    if known >= _KNOWN_LETTERS * sum(map(len, words)):
        return False

    import chardet

    return chardet.detect(spelled.encode())["language"] != "en"
