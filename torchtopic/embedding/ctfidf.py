"""The label stage: class-based TF-IDF (Grootendorst 2022), on sparse counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.tokens import Tokens, offsets_of, runs

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

CELLS = 2**23  # similarities held at a time


def class_counts(counts: "csr_matrix", classes: np.ndarray, size: int) -> "csr_matrix":
    """Rows (D, V) summed by their `classes` (D,) -> (size, V)."""
    from scipy.sparse import csr_matrix

    rows = np.arange(len(classes))
    found = csr_matrix((np.ones_like(rows), (classes, rows)), (size, len(rows))) @ counts
    found.sort_indices()
    return found


def scaled(rows: "csr_matrix", power: int) -> "csr_matrix":
    """A copy whose rows have the norm 1, in that `power`, or are empty."""
    rows = rows.astype(np.float64)
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    norms = np.bincount(owners, np.abs(rows.data) ** power) ** (1 / power)
    rows.data /= norms[owners].clip(1e-300)
    return rows


@dataclass(frozen=True)
class Weighting:
    """`topics` (K, V) are the classes' weights; calling it weighs other counts alike."""

    rarity: np.ndarray
    reduce_frequent: bool
    classes: "csr_matrix"

    @staticmethod
    def of(classes: "csr_matrix", reduce_frequent: bool, bm25: bool) -> "Weighting":
        """From counts (1 + K, V), the outliers' first. They are a class if they have any words."""
        frequencies = np.asarray(classes.sum(0), np.float64)[0]
        mean = frequencies.sum() // max(1, classes.shape[0] - (classes.indptr[1] == 0))
        ratio = (mean + 1) / (frequencies + 0.5) if bm25 else 1 + mean / frequencies.clip(1)
        return Weighting(np.log(ratio) * (frequencies > 0), reduce_frequent, classes)

    @property
    def topics(self) -> "csr_matrix":
        return self(self.classes[1:])

    def __call__(self, counts: "csr_matrix") -> "csr_matrix":
        found = scaled(counts, 1)
        found.data = found.data ** (0.5 if self.reduce_frequent else 1) * self.rarity[found.indices]
        return found

    def similarities(self, counts: "csr_matrix") -> Iterator[np.ndarray]:
        """The cosines (B, K) of rows (D, V) with the topics, in blocks."""
        topics, rows = scaled(self.topics, 2).T.tocsr(), scaled(self(counts), 2)
        step = max(1, CELLS // max(1, topics.shape[1]))
        for first in range(0, max(1, rows.shape[0]), step):
            yield (rows[first : first + step] @ topics).toarray()

    def by_windows(
        self, tokens: Tokens, window: int, stride: int, least: float
    ) -> Iterator[np.ndarray]:
        """Each document's sum over its windows of the cosines from `least` on: blocks (B, K)."""
        if tokens.spans is None:
            raise ValueError("A corpus made from counts has no word order to slide a window over.")
        size, lengths = (
            self.classes.shape[0] - 1,
            np.array([w.count(" ") + 1 for w in tokens.vocabulary]),
        )
        windows = (tokens.spans - window).clip(0) // stride + 1
        for rows in runs(offsets_of(windows), max(2**14, 4 * CELLS // max(1, size))):
            own, done = tokens.take(np.arange(rows.start, rows.stop)), 0
            owners, found = (
                np.repeat(np.arange(len(own)), windows[rows]),
                np.zeros((len(own), size)),
            )
            for block in self.similarities(_windows(own, windows[rows], window, stride, lengths)):
                docs, starts = np.unique(owners[done : done + len(block)], return_index=True)
                found[docs] += np.add.reduceat(block * (block >= least), starts)
                done += len(block)
            yield found


def _windows(tokens: Any, windows: np.ndarray, width: int, stride: int, lengths: np.ndarray) -> Any:
    """Counts (windows, V). A removed word keeps its place, and an n-gram must lie within."""
    from scipy.sparse import csr_matrix

    docs, firsts = np.repeat(np.arange(len(tokens)), tokens.lengths), offsets_of(windows)
    ends = np.minimum(tokens.positions + lengths[tokens.words], tokens.spans[docs])
    last = np.minimum(tokens.positions // stride, windows[docs] - 1)
    rows, words = [], []
    for back in range(-(-min(width, tokens.spans.max(initial=0)) // stride) or 1):
        inside = (last >= back) & ((last - back) * stride + width >= ends)
        rows.append((firsts[docs] + last - back)[inside])
        words.append(tokens.words[inside])
    cells = np.concatenate(rows), np.concatenate(words)
    return csr_matrix((np.ones(len(cells[0])), cells), (firsts[-1], len(lengths)))


def diversified(
    words: np.ndarray, weights: np.ndarray, alike: np.ndarray, diversity: float
) -> list[int]:
    """Candidates (C,), best first, reordered by maximal marginal relevance; `alike` is (C, C)."""
    gains, overlap, order = (1 - diversity) * weights / weights[0], np.zeros(len(words)), [0]
    while len(order) < len(words):
        gains[order[-1]], overlap = -np.inf, np.maximum(overlap, alike[order[-1]])
        order.append(int((gains - diversity * overlap).argmax()))
    return words[order].tolist()


def distributions(weights: "csr_matrix") -> "csr_matrix":
    """Rows that sum to 1. BM25 makes the weight of a very common word negative."""
    weights.data = weights.data.clip(0)
    return scaled(weights, 1)
