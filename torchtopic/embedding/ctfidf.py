"""The label stage: class-based TF-IDF (Grootendorst 2022), on sparse counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..data.tokens import Tokens, offsets_of, runs

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

CELLS = 2**19  # similarities held at a time, which stay in the cache
TABLE_CELLS = 2**25  # of a dense table, if none of its rows' words were to repeat
WINDOWS = 2**16  # made at a time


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

    def similarities(self, counts: "csr_matrix") -> Iterator[Tensor]:
        """The cosines (B, K) of rows (D, V) with the topics, in blocks.

        Common words are in most topics, so the rows' words get a dense table.
        """
        size = max(1, self._by_word.shape[1])
        for run in runs(counts.indptr, max(2**12, TABLE_CELLS // size)):
            rows, step = scaled(self(counts[run]), 2), max(1, CELLS // size)
            used = np.bincount(rows.indices, minlength=rows.shape[1]) > 0
            table = torch.from_numpy(self._by_word[used].toarray())
            words = torch.from_numpy((used.cumsum() - 1)[rows.indices])
            weights = torch.from_numpy(rows.data).float()
            for first in range(0, max(1, rows.shape[0]), step):
                ends = rows.indptr[first : first + step + 1].astype(np.int64)
                own = slice(ends[0], ends[-1])
                yield _sums(table, words[own], ends[:-1] - ends[0], weights[own])
            del table

    def by_windows(
        self, tokens: Tokens, window: int, stride: int, least: float
    ) -> Iterator[Tensor]:
        """Each document's sum over its windows of the cosines from `least` on: blocks (B, K)."""
        if tokens.spans is None:
            raise ValueError("A corpus made from counts has no word order to slide a window over.")
        size, lengths = self._by_word.shape[1], np.array([w.count(" ") for w in tokens.vocabulary])
        windows = (tokens.spans - window).clip(0) // stride + 1
        for rows in runs(offsets_of(windows + size // 32), WINDOWS):
            own, done = tokens.take(np.arange(rows.start, rows.stop)), 0
            owners = np.repeat(np.arange(len(own)), windows[rows])
            found = torch.zeros(len(own), size, dtype=torch.float32)
            counts = _windows(own, windows[rows], window, stride, lengths + 1)
            for block in filter(len, self.similarities(counts)):
                docs, done = owners[done : done + len(block)], done + len(block)
                starts = np.flatnonzero(np.diff(docs, prepend=-1))
                kept = torch.threshold_(block, least * (1 - 1e-6), 0)
                found[docs[0] : docs[-1] + 1] += _sums(kept, torch.arange(len(kept)), starts)
            yield found

    @cached_property
    def _by_word(self) -> "csr_matrix":
        """The topics at length 1, float32 (V, K)."""
        return scaled(self.topics, 2).astype(np.float32).T.tocsr()


def _sums(table: Tensor, rows: Tensor, starts: np.ndarray, weights: Tensor | None = None) -> Tensor:
    """Of the runs of `table`'s `rows` that begin at `starts` (B,): (B, K)."""
    if not table.numel():
        return table.new_zeros(len(starts), table.shape[1])
    offsets = torch.from_numpy(starts)
    return embedding_bag(rows, table, offsets, mode="sum", per_sample_weights=weights)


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
