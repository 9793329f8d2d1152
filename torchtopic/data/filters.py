"""Remove words by how often they occur."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import checks
from .tokens import Tokens

MAX_WORDS = 2**24  # after filtering


class Removal(NamedTuple):
    """What one filter took out."""

    setting: str
    words: int
    tokens: int


class Filters:
    """`min_df` and `max_df` count documents if they are ints, and are shares if they are floats."""

    def __init__(self, min_df: Any, max_df: Any, max_words: Any) -> None:
        self.min_df, self.max_df = _bound("min_df", min_df, 0), _bound("max_df", max_df, 1)
        self.max_words = None
        if max_words is not None:
            self.max_words = checks.whole_number("max_words", max_words, 1)

    def apply(self, tokens: Tokens) -> tuple[Tokens, list[Removal]]:
        with_words = int(np.count_nonzero(tokens.lengths))
        kept, gone = self.choose(
            tokens.frequencies, lambda: tokens.document_frequencies, with_words
        )
        if not gone:
            return tokens, gone
        return tokens.onto([tokens.vocabulary[i] for i in np.flatnonzero(kept)]), gone

    def choose(
        self, frequencies: np.ndarray, spread: Callable[[], np.ndarray], with_words: int
    ) -> tuple[np.ndarray, list[Removal]]:
        """Which words stay, bool (V,). `spread` gives each one's number of documents."""
        least, most = (
            bound if isinstance(bound, int) else round(bound * with_words, 9)
            for bound in (self.min_df, self.max_df)
        )
        kept, removals = np.ones(len(frequencies), bool), []

        def remove(setting: str, unwanted: np.ndarray) -> None:
            if (gone := kept & unwanted).any():
                removals.append(Removal(setting, int(gone.sum()), int(frequencies @ gone)))
                kept[gone] = False

        if least > 1 or most < with_words:
            documents = spread()
            if least > 1:
                remove(f"min_df={self.min_df}", documents < least)
            remove(f"max_df={self.max_df}", documents > most)
        if self.max_words is not None:
            rank = np.argsort(-frequencies * kept, kind="stable").argsort()
            remove(f"max_words={self.max_words}", rank >= self.max_words)
        _refuse_words(int(kept.sum()))
        return kept, removals

    def foresee(self, documents: np.ndarray) -> None:
        """From each word's documents so far, refuse a vocabulary that more of them cannot cut."""
        takes_all = isinstance(self.max_df, float) and self.max_df == 1
        if self.max_words is None and takes_all and isinstance(self.min_df, int):
            _refuse_words(int(np.count_nonzero(documents >= self.min_df)))


def _refuse_words(count: int) -> None:
    if count > MAX_WORDS:
        raise ValueError(
            f"A vocabulary may have at most {MAX_WORDS:,} words, but this one reaches {count:,}. "
            "Raise min_df (--min-df) or set max_words (--max-words)."
        )


def _bound(name: str, value: Any, least: int) -> int | float:
    if isinstance(value, numbers.Integral):
        return checks.whole_number(name, value, least)
    return checks.real_number(f"{name}, as a share of the documents,", value, 0, 1)
