"""How well shares times topics predict counts.

Both scores take shares (S, D, K), topics (S, A, K, V), CSR counts (D, V), and each document's
level of the content covariate, int64 (D,).
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ..data.tokens import runs
from .distinctness import on_cpu

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

FLOOR = 1e-12  # of a token's probability, so that one token cannot make a score infinite
EXPECTED = 0.01  # the count that a cell must expect to add a degree of freedom
RARE = 1e-3
CELLS, DEVICE_CELLS = 2**19, 2**25


def log_likelihood(
    shares: Tensor, topics: Tensor, counts: "csr_matrix", levels: np.ndarray
) -> np.ndarray:
    """Each document's sum of log probabilities, float64 (S, D)."""
    shares = on_cpu(shares)
    tables = on_cpu(topics).to(shares.dtype).mT.flatten(1, 2)  # (S, A V, K)
    found, offsets = np.zeros(shares.shape[:2]), counts.indptr.astype(np.int64)
    docs = np.repeat(np.arange(len(levels)), np.diff(offsets))
    words = torch.from_numpy(counts.indices + levels[docs] * counts.shape[1])
    blocks = list(runs(offsets, max(1, CELLS // shares.shape[2])))
    for seed, table in enumerate(tables):
        table, chances = table.contiguous(), shares.new_empty(len(docs))
        for rows in blocks:
            entries = slice(offsets[rows.start], offsets[rows.stop])
            own = shares[seed].index_select(0, torch.from_numpy(docs[entries]))
            chances[entries] = own.mul_(table.index_select(0, words[entries])).sum(1)
        logs = chances.double().clamp(min=FLOOR).log().numpy()
        found[seed] = np.bincount(docs, counts.data * logs, len(levels))
    return found


def residuals(
    shares: Tensor, topics: Tensor, counts: "csr_matrix", levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Taddy's (2012) chi-squared over all cells, and its degrees of freedom: (S,) each."""
    shares = shares.detach() if shares.is_cuda else on_cpu(shares)
    topics, lengths = topics.detach().to(shares), np.asarray(counts.sum(1))[:, 0]
    statistic, cells = shares.new_zeros(2, len(shares), dtype=torch.float64)
    budget = DEVICE_CELLS if shares.is_cuda else CELLS
    for seed, level in np.ndindex(*topics.shape[:2]):
        # A word that is rare in every topic has q / (1 - q) = q, and adds no degree of freedom.
        peaks, order = topics[seed, level].amax(0).sort(descending=True, stable=True)
        table, heights = topics[seed, level].T[order], peaks.cpu().numpy()
        used = np.flatnonzero((lengths > 0) & (levels == level))
        used = used[np.argsort(-lengths[used], kind="stable")]
        own, rank, start = counts[used], order.argsort(), 0
        while start < len(used):
            common = int((heights > 0.999 * min(RARE, EXPECTED / lengths[used[start]])).sum())
            rest = table[common:].sum(0)
            stop = start + int((2 * lengths[used[start:]] > lengths[used[start]]).sum())
            for first in range(start, stop, step := max(16, budget // max(common, 1024))):
                rows = slice(first, min(first + step, stop))
                theta = shares[seed, used[rows]]
                found = _block_residuals(theta, table, common, rest, own[rows].tocoo(), rank)
                statistic[seed] += found[0]
                cells[seed] += found[1]
            start = stop
    size, documents = shares.shape[2], np.count_nonzero(lengths)
    words = np.count_nonzero(np.bincount(counts.indices))
    free = words + documents * (size - 1) + size * (words - 1)
    return statistic.cpu().numpy(), cells.long().cpu().numpy() - free


def _block_residuals(
    theta: Tensor, table: Tensor, common: int, rest: Tensor, counts: Any, rank: Tensor
) -> tuple[Tensor, Tensor]:
    """For shares (B, K) and their COO counts, whose word v is row `rank[v]` of `table` (V, K).

    Only its first `common` rows are multiplied out; `rest` (K,) is the sum of the others.
    """
    lengths = np.bincount(counts.row, counts.data, len(theta))
    docs, words, seen, sizes = (
        torch.from_numpy(own).to(theta.device)
        for own in (counts.row, counts.col, counts.data, lengths)
    )
    words, chances = rank[words], theta @ table[:common].T
    cells = (chances > (EXPECTED / sizes).to(chances)[:, None]).count_nonzero()
    q = table.index_select(0, words).mul_(theta.index_select(0, docs)).sum(1).double()
    means = sizes[docs] * q.clamp_(FLOOR, 1 - FLOOR)
    statistic = ((seen - means) ** 2 / (means * (1 - q)) - means * (words >= common)).sum()
    # A cell with no count adds N q / (1 - q).
    chances[docs[words < common], words[words < common]] = 0
    chances /= (1 - chances).clamp_(min=FLOOR)
    return statistic + ((chances.sum(1) + theta @ rest) * sizes).sum(), cells
