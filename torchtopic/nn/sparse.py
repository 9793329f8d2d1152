"""A sparse matrix of documents by words, its weighting, and its products with dense factors."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from torchtopic_kernels.bags import Bags, entries_of

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

WEIGHTINGS = ("tfidf", "count")
TINY = 1e-30


def tallied(bags: Bags, rows: Tensor) -> Tensor:
    """The documents' counts times `rows`: (S, V, K) -> (S, D, K)."""
    starts = bags.offsets[:-1].int()
    bag = partial(embedding_bag, offsets=starts, mode="sum", per_sample_weights=bags.amounts)
    products = [bag(bags.words, own) for own in rows.contiguous()]
    return products[0][None] if len(products) == 1 else torch.stack(products)


def word_scales(counts: "csr_matrix", weighting: str) -> Tensor:
    """What each word's count is multiplied by, float32 (V,): zero if no document has the word."""
    spread = torch.bincount(torch.from_numpy(counts.indices), minlength=counts.shape[1]).double()
    rarity = 1 + ((1 + counts.shape[0]) / (1 + spread)).log() if weighting == "tfidf" else 1
    return (rarity * (spread > 0)).float()


def weighted(counts: Tensor, scales: Tensor, weighting: str) -> Tensor:
    """Dense counts (B, V) as `Matrix` weights them, differentiably."""
    rows = counts.to(scales.dtype) * scales
    if weighting == "count":
        return rows
    square = rows.square().sum(1, keepdim=True)
    return rows * torch.where(square > TINY, square, 1).rsqrt()


class Matrix:
    """X (D, V): counts times `scales`, and under "tfidf" each row scaled to length 1."""

    def __init__(
        self, counts: "csr_matrix", scales: Tensor, weighting: str, device: torch.device
    ) -> None:
        values = scales.cpu().float().numpy().take(counts.indices)
        np.multiply(values, counts.data, out=values, dtype=np.float32)
        sizes, squares = np.diff(counts.indptr), np.zeros(counts.shape[0])
        squares[sizes > 0] = np.add.reduceat(values**2, counts.indptr[:-1][sizes > 0], dtype=float)
        if weighting == "tfidf":
            values *= np.repeat((squares.clip(TINY) ** -0.5).astype(np.float32), sizes)
            squares = np.sign(squares)
        self.counts, self.device, self.shape = counts, device, counts.shape
        self.rows = type(counts)((values, counts.indices, counts.indptr), counts.shape)
        self.square = float(squares.sum())  # of the Frobenius norm
        self.empty = torch.from_numpy(squares == 0).to(device)
        self.by_doc = Bags.of(counts.indptr, counts.indices, values, device)

    @staticmethod
    def of_dense(counts: Tensor, scales: Tensor, weighting: str) -> "Matrix":
        """From (B, V) on the CPU."""
        from scipy.sparse import csr_matrix

        offsets, docs, words = entries_of(counts)
        parts = counts[docs, words].float().numpy(), words.numpy(), offsets.numpy()
        return Matrix(csr_matrix(parts, counts.shape), scales, weighting, counts.device)

    @cached_property
    def by_word(self) -> Bags:
        columns = self.rows.tocsc()
        return Bags.of(columns.indptr, columns.indices, columns.data, self.device)

    @cached_property
    def total(self) -> float:
        return float(self.rows.data.sum(dtype=float))


def times(rows: Matrix | Tensor, factor: Tensor) -> Tensor:
    """Sparse or dense rows (D, V) times `factor` (S, V, K) -> (S, D, K)."""
    return tallied(rows.by_doc, factor) if isinstance(rows, Matrix) else rows @ factor
