"""Which windows of a corpus hold which words."""

from dataclasses import dataclass

import numpy as np

from torchtopic_kernels.overlaps import overlaps

from ..data.tokens import Tokens, offsets_of, runs

RUN = 2**22  # tokens at a time


@dataclass(frozen=True, eq=False)
class Windows:
    """Windows that slide by one place through each document, numbered through the corpus.

    Attributes
    ----------
    width : int, or None for whole documents
    offsets : int64 (D + 1,)
        Each document's first window. One that is no longer than `width` is one window.
    as_gensim : bool
        Whether an empty document is a window, and a word leaves when any copy of it does.
    """

    tokens: Tokens
    width: int | None
    offsets: np.ndarray
    as_gensim: bool

    @classmethod
    def of(cls, tokens: Tokens, width: int | None, as_gensim: bool) -> "Windows":
        sizes = np.ones(len(tokens), np.int64)
        if width is not None:
            assert tokens.spans is not None
            sizes = np.maximum(tokens.spans - width + 1, sizes)
        return cls(tokens, width, offsets_of(sizes * (as_gensim | (tokens.lengths > 0))), as_gensim)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def together(self, top: np.ndarray) -> np.ndarray:
        """How many windows hold both of two words: (T, n) -> int64 (T, n, n). -1 is in none."""
        words, local = np.unique(top, return_inverse=True)
        local, size = local.reshape(top.shape), len(words)
        numbers = np.full(len(self.tokens.vocabulary), -1, np.int32)
        numbers[words[words >= 0]] = np.flatnonzero(words >= 0)
        row, column = np.triu_indices(top.shape[1])
        one, other = local[:, row], local[:, column]
        keys = np.minimum(one, other) * size + np.maximum(one, other)
        keys, places = np.unique(keys, return_inverse=True)  # seeds share most of their pairs
        pairs, counts = np.stack(np.divmod(keys, size), 1), np.zeros(len(keys), np.int64)
        for rows in runs(self.tokens.offsets, RUN):
            counts += overlaps(*self._intervals(numbers, rows), pairs, size)
        found = np.empty((*top.shape, top.shape[1]), np.int64)
        found[:, row, column] = found[:, column, row] = counts[places.reshape(one.shape)]
        return found

    def _intervals(
        self, numbers: np.ndarray, rows: slice
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tokens in `rows` that have `numbers`, and the windows where each starts and stops."""
        ends, edges = (of[rows.start : rows.stop + 1] for of in (self.tokens.offsets, self.offsets))
        words = numbers.take(self.tokens.words[ends[0] : ends[-1]])
        kept = np.flatnonzero(words >= 0)
        words, lengths = words.take(kept), np.diff(np.searchsorted(kept, ends - ends[0]))
        first = np.repeat(edges[:-1] - edges[0], lengths)
        if self.width is None:
            return words, first, first + 1
        assert self.tokens.positions is not None
        places = self.tokens.positions[ends[0] : ends[-1]].take(kept).astype(np.int64)
        starts = np.maximum(places - (self.width - 1), 0)
        last = np.repeat(np.diff(edges) - 1, lengths)
        stops = first + np.minimum(places, last)
        starts += first
        if self.as_gensim:  # a token lasts until the next copy of its word leaves
            apart = words.astype(np.int64) * (edges[-1] - edges[0])
            leaving = np.sort(apart + stops)
            stops = leaving[np.searchsorted(leaving, apart + starts)] - apart
        return words, starts, stops + 1
