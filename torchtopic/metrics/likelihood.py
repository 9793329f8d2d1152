"""How well shares times topics predict counts.

Both scores take shares (S, D, K), topics (S, A, K, V), CSR counts (D, V), and each document's
level of the content covariate, int64 (D,).
"""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..data.tokens import runs
from .distinctness import on_cpu

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

FLOOR = 1e-12  # of a token's probability, so that one token cannot make a score infinite
EXPECTED = 0.01  # the count that a cell must expect to add a degree of freedom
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
    step = max(16, (DEVICE_CELLS if shares.is_cuda else CELLS) // counts.shape[1])
    for level in range(topics.shape[1]):
        used, table = np.flatnonzero((lengths > 0) & (levels == level)), topics[:, level]
        for start in range(0, len(used), step):
            rows = used[start : start + step]
            block, whole = counts[rows].tocoo(), lengths[rows].astype(np.float64)
            arrays = block.row.astype(np.int64) * block.shape[1] + block.col, block.data, whole
            places, seen, sizes, of_entries = (
                torch.from_numpy(array).to(shares.device) for array in (*arrays, whole[block.row])
            )
            for seed, own in enumerate(shares[:, rows]):
                chances = own @ table[seed]
                cells[seed] += (chances > (EXPECTED / sizes).to(chances)[:, None]).count_nonzero()
                q = chances.take(places).double().clamp_(FLOOR, 1 - FLOOR)
                means = of_entries * q
                statistic[seed] += ((seen - means) ** 2 / (means * (1 - q))).sum()
                # A cell with no count adds N q / (1 - q).
                chances.view(-1).index_fill_(0, places, 0)
                chances /= (1 - chances).clamp_(min=FLOOR)
                statistic[seed] += (chances.sum(1) * sizes).sum()
    size, documents = shares.shape[2], np.count_nonzero(lengths)
    words = np.count_nonzero(np.bincount(counts.indices))
    free = words + documents * (size - 1) + size * (words - 1)
    return statistic.cpu().numpy(), cells.long().cpu().numpy() - free
