"""Match the topics of other fits to those of a reference, over one vocabulary."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data import checks
from .distinctness import on_cpu
from .rankings import largest

MEASURES = ("cosine", "jaccard")


class Alignment(NamedTuple):
    """For each of the reference's topics, (..., K). An unmatched one has -1, 0 and 0."""

    order: np.ndarray  # the number of its match
    similarity: np.ndarray
    margin: np.ndarray  # over the best other candidate; negative if a rival took a better one


def similarities(reference: Any, others: Any, by: str = "cosine", topn: int = 10) -> np.ndarray:
    """Of topics (K, V) with topics (..., K', V) -> float64 (..., K, K').

    "jaccard" compares the sets of `topn` words of largest absolute weight, zeros left out.
    """
    by, topn = checks.one_of("by", by, MEASURES), checks.whole_number("topn", topn, 1)
    own, theirs = on_cpu(reference), on_cpu(others)
    if own.ndim != 2 or theirs.ndim < 2 or own.shape[1] != theirs.shape[-1]:
        raise ValueError(
            "reference must be (K, V) and others (..., K', V), over one vocabulary; "
            f"got {tuple(own.shape)} and {tuple(theirs.shape)}."
        )

    def rows(topics: Tensor) -> Tensor:
        if by == "cosine":
            return torch.nn.functional.normalize(topics.double(), dim=1)
        top = largest(topics.abs(), topn)
        return torch.zeros(topics.shape).scatter_(1, top, (topics.gather(1, top) != 0).float())

    left, found = rows(own), np.empty((*theirs.shape[:-2], len(own), theirs.shape[-2]))
    for fit in np.ndindex(theirs.shape[:-2]):
        right = rows(theirs[fit])
        shared = (left @ right.T).double()
        if by == "jaccard":
            shared /= (left.sum(1)[:, None] + right.sum(1) - shared).clamp(min=1)
        found[fit] = shared.clamp(-1, 1).numpy()
    return found


def align(reference: Any, others: Any, by: str = "cosine", topn: int = 10) -> Alignment:
    """The one-to-one matching of (K, V) with (..., K', V) whose similarities sum highest."""
    return _matched(similarities(reference, others, by, topn))


def align_members(reference: Tensor, others: Tensor) -> Alignment:
    """Of shares (D, K) with (S, D, K'), by the Jaccard overlap of the documents that each leads."""
    own, size = reference.argmax(1).cpu(), reference.shape[1]
    shared = torch.zeros(len(others), size * others.shape[2], dtype=torch.float64)
    cells = own * others.shape[2] + others.argmax(2).cpu()
    shared = shared.scatter_add_(1, cells, shared.new_ones(cells.shape)).unflatten(1, (size, -1))
    either = shared.sum(1, keepdim=True) + shared.sum(2, keepdim=True) - shared
    return _matched((shared / either.clamp(min=1)).numpy())


def _matched(tables: np.ndarray) -> Alignment:
    from scipy.optimize import linear_sum_assignment

    shape = tables.shape[:-1]
    found = Alignment(np.full(shape, -1), np.zeros(shape), np.zeros(shape))
    for fit in np.ndindex(shape[:-1]):
        table = tables[fit]
        rows, columns = linear_sum_assignment(table, maximize=True)
        matched = table[rows, columns]
        table[rows, columns] = -np.inf
        rival = table[rows].max(1) if table.shape[1] > 1 else 0
        found.order[fit][rows], found.similarity[fit][rows] = columns, matched
        found.margin[fit][rows] = matched - rival
    return found
