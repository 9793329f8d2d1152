"""What NMF, LSA and LCA share: a weighted sparse matrix, one factor, and shares that follow."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..data import checks, room
from ..data.batches import Batch
from ..data.tokens import runs
from ..inference.history import History
from ..inference.svd import normal
from ..nn.factors import topics_of
from ..nn.precision import eager
from ..nn.sparse import WEIGHTINGS, Matrix, weighted, word_scales
from . import allocation
from .arguments import iters_of
from .base import TopicModel
from .outputs import distributions
from .resuming import resumable

COPIES = 10  # of the factors, at a fit's peak
CELLS = 2**21  # counts and shares that `transform` takes at a time on a CPU


@dataclass(frozen=True)
class Solution:
    """A fit to the documents that have tokens."""

    factor: Tensor  # (S, V, K)
    shares: Tensor  # (S, D, K)
    mean_share: Tensor  # (S, K)
    errors: Tensor  # (S,)
    histories: list[History]


class Factorization(TopicModel):
    """A model of the document-term matrix as documents' shares times topics."""

    SHARED = TopicModel.SHARED | {"scales"}
    START: ClassVar[str]  # the name of the start that ignores the seed

    factor: nn.Parameter  # (S, V, K): the topics' logits, or LSA's loadings
    scales: Tensor  # (V,), by which the counts are weighted
    mean_share: Tensor  # (S, K), which a document without tokens gets
    errors: Tensor  # (S,)

    def __init__(
        self, num_topics: int, init: str | None, weighting: str, seed: int | Sequence[int],
        device: str | torch.device | None,
    ) -> None:  # fmt: skip
        super().__init__(num_topics, seed, device)
        starts = self.START, "perturbed", "random"
        default = "perturbed" if len(self.seeds) > 1 else self.START
        self._init = default if init is None else checks.one_of("init", init, starts)
        self._weighting = checks.one_of("weighting", weighting, WEIGHTINGS)

    @abstractmethod
    def _solve(self, matrix: Matrix, iters: int | None, progress: bool | None) -> Solution: ...

    @abstractmethod
    def _shares(self, rows: Matrix | Tensor, factor: Tensor, mean_share: Tensor) -> Tensor:
        """(S, D, K), of weighted rows that are sparse, or dense (D, V)."""

    @abstractmethod
    def _losses(self, rows: Tensor) -> Tensor:
        """(S, B), of weighted rows (B, V)."""

    @property
    def init(self) -> str:
        return self._init

    @property
    def settings(self) -> dict[str, Any]:
        return {**super().settings, "init": self.init}

    @property
    def reconstruction_error(self) -> Any:
        """How far the fit is from the weighted training matrix: a float, or NumPy (S,)."""
        self._require_fitted()
        return self._numbers(self.errors)

    @resumable
    def fit(
        self,
        corpus: Any,
        *,
        iters: int | None = None,
        progress: bool | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Self:
        """Learn from a corpus, texts or token lists, and return the model.

        Parameters
        ----------
        iters : int, optional
            The number of iterations. By default each seed runs until it has converged.
        progress : bool, optional
            By default a bar shows on a terminal or in a notebook.
        checkpoint : a folder, optional
            Keeps the fit's state, so that the same call resumes it, or goes on to larger `iters`.
        """
        iters = iters_of(iters)
        if progress is not None:
            checks.flag("progress", progress)
        corpus = self._training_corpus(corpus)
        counts, scales = self._training_counts(corpus)
        self._check_size(counts.shape, int(scales.count_nonzero()))
        matrix = Matrix(counts, scales, self._weighting, self._working_device)
        found = self._solve(matrix, iters, progress)
        self._checked(found.shares)

        # The model changes only now, so a fit that fails or is interrupted leaves it as it was.
        allocation.adopt(self, corpus)
        self.scales.copy_(scales)
        self.factor.data.copy_(found.factor)
        self.mean_share.copy_(found.mean_share)
        self.errors.copy_(found.errors.float())
        self.shares.copy_(self.mean_share[:, None])
        used = torch.from_numpy(~corpus.empty).nonzero()[:, 0].to(self.device)
        self.shares.index_copy_(1, used, found.shares.to(self.device))
        self.histories = found.histories
        return self

    def build(self, corpus: Any) -> Self:
        """Take the corpus's vocabulary and weighting, and set the topics at random."""
        corpus = self._training_corpus(corpus)
        allocation.adopt(self, corpus)
        self.scales.copy_(self._training_counts(corpus)[1])
        noise = normal(self.factor.shape[1:], self.seeds, self.device)
        self.factor.data.copy_(self._random_factor(noise))
        return self

    def transform(self, corpus: Any) -> Tensor:
        """Topic shares (D, K) of a corpus, texts, token lists or a matrix in the model's columns.

        Counts are weighted as in the fit. A row's result depends on that row alone.
        """
        counts, device = self._encode(corpus).counts, self._working_device
        factor, mean = (
            x.detach().to(device, torch.float32) for x in (self.factor, self.mean_share)
        )

        def shares(rows: slice) -> Tensor:
            own = counts if rows == slice(0, counts.shape[0]) else counts[rows]
            matrix = Matrix(own, self.scales, self._weighting, device)
            return torch.where(
                matrix.empty[:, None], mean[:, None], self._shares(matrix, factor, mean)
            )

        # Each run pays for a pass over the topics, which must not outweigh it.
        cells = counts.indptr + mean.numel() * np.arange(counts.shape[0] + 1)
        blocks = runs(cells, max(CELLS if factor.is_cpu else 2**28, 4 * factor.numel()))
        found = room.joined(map(shares, blocks), counts.shape[0], 1)
        return self._by_seed(self._checked(found).to(self.device, self.factor.dtype))

    @eager
    def forward(self, batch: Batch | Tensor) -> Tensor:
        """Topic shares (B, K) of a batch, or of dense counts (B, V), which may be fractions."""
        counts, trained = self._counts(batch), torch.is_grad_enabled() and self.factor.requires_grad
        rows: Any
        if trained or counts.requires_grad or not (counts.is_cpu and self.factor.itemsize == 4):
            empty = ~(rows := weighted(counts, self.scales, self._weighting)).any(1)
        else:
            empty = (rows := Matrix.of_dense(counts, self.scales, self._weighting)).empty
        found = self._shares(rows, self.factor, self.mean_share)
        return self._by_seed(torch.where(empty[:, None], self.mean_share[:, None], found))

    @eager
    def loss(self, batch: Batch | Tensor) -> Tensor:
        """What the fit minimises: the mean over seeds and non-empty documents."""
        rows = weighted(self._counts(batch), self.scales, self._weighting)
        used = rows.any(1)
        return (self._losses(rows) * used).sum() / (used.sum().clamp(min=1) * len(self.factor))

    def _training_counts(self, corpus: Any) -> tuple[Any, Tensor]:
        """The counts of the documents that have tokens, and the words' scales."""
        counts = corpus.tokens.counts
        counts = counts[~corpus.empty] if corpus.empty.any() else counts
        return counts, word_scales(counts, self._weighting)

    def _check_size(self, shape: tuple[int, int], used_words: int) -> None:
        needed = 4 * COPIES * len(self.seeds) * sum(shape) * self.num_topics
        room.require("The fit", needed, "Use fewer topics or seeds.", self._working_device)
        if self.num_topics > min(shape[0], used_words):
            checks.warn(
                f"num_topics is {self.num_topics:,} but the corpus has {shape[0]:,} documents with "
                f"tokens and {used_words:,} words, so some topics are empty or repeat others."
            )

    def _numbers(self, values: Tensor) -> Any:
        found = values.cpu().double().numpy()
        return found.copy() if isinstance(self.seed, list) else float(found[0])

    def _checked(self, shares: Tensor) -> Tensor:
        return distributions("The topic shares", shares)

    def _random_factor(self, noise: Tensor) -> Tensor:
        return noise + (self.word_frequencies[:, None] + 0.01).float().log()

    def _topics(self) -> Tensor:
        return topics_of(self.factor).mT

    def _create_state(self) -> None:
        seeds, size, words = len(self.seeds), self.num_topics, len(self._vocabulary)
        self.factor = nn.Parameter(self.shares.new_zeros(seeds, words, size))
        self.register_buffer("scales", self.shares.new_ones(words))
        self.register_buffer("mean_share", self.shares.new_full((seeds, size), 1 / size))
        self.register_buffer("errors", self.shares.new_zeros(seeds), persistent=False)
