"""The state of S Gibbs chains over blocks of documents, and one sweep of it."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.sweep import sweep
from torchtopic_kernels.tally import tally

from ..data.counts import short_enough
from ..data.tokens import Tokens, runs
from ..nn.document_priors import DocumentPrior
from ..nn.streams import Stream
from ..nn.word_priors import WordPrior
from .ranks import ALONE, Team

BLOCK_TOKENS = 2**24  # Ctrl-C is heard between blocks, and scratch memory follows their size


class Chain:
    """Each token's topic for S seeds, and the counts that follow from them.

    Parameters
    ----------
    num_topics : sequence of S ints
        The seeds may differ in K; tensors are padded to the widest.
    weights : int32 (V,), optional
        Token weights in fixed point. The document prior sees unweighted counts, and its alpha is
        scaled by the tokens' mean weight.
    multiplicity : int32 (S, D), optional
        How often each seed counts each document, as in a bootstrap resample.
    team : Team, optional
        Each rank holds the blocks of its own documents, and the counts of all.

    Attributes
    ----------
    topics : int16 (S, N) for each block
    counts : int32 or, if they could overflow it, int64 (S, V, W)
    """

    STATE = ("topics", "counts", "document_prior")

    def __init__(
        self,
        tokens: Tokens,
        num_topics: Sequence[int],
        seeds: Sequence[int],
        document_prior: DocumentPrior,
        device: torch.device,
        *,
        weights: Tensor | None = None,
        multiplicity: Tensor | None = None,
        team: Team = ALONE,
    ) -> None:
        heaviest = 1 if weights is None else int(weights.max())
        lengths = (
            tokens.lengths if weights is None else tokens.counts @ weights.cpu().long().numpy()
        )
        short_enough(lengths)
        self.mean_weight = max(1.0, lengths.sum() / max(1, len(tokens.words)))
        times = np.ones((1, len(tokens))) if multiplicity is None else multiplicity.cpu().numpy()
        self.num_tokens = times @ tokens.lengths * np.ones(len(seeds))
        self.most_count = int(self.num_tokens.max()) * heaviest
        self.team, self.length, own = team, len(tokens.words), team.rows(tokens.offsets)
        self.blocks = [
            Block.of(
                tokens.words,
                tokens.offsets[rows.start : rows.stop + 1],
                device,
                first_doc=rows.start,
                weights=None if weights is None else weights.to(device),
                multiplicity=None
                if multiplicity is None
                else multiplicity[:, rows].contiguous().to(device),
            )
            for rows in runs(tokens.offsets, BLOCK_TOKENS, own)
        ]
        self.device, self.num_docs, self.num_words = device, len(tokens), len(tokens.vocabulary)
        self.seeds = torch.tensor(seeds, dtype=torch.int64).to(device)
        self.topics = [
            torch.zeros(len(seeds), len(block.words), dtype=torch.int16, device=device)
            for block in self.blocks
        ]
        self._none_held = torch.zeros(len(seeds), 1, dtype=torch.float32, device=device)
        self._all_held = [
            self._none_held + 1 if block.multiplicity is None else (block.multiplicity > 0).float()
            for block in self.blocks
        ]
        self._start(num_topics, document_prior)

    def restarted(self, num_topics: Sequence[int], document_prior: DocumentPrior) -> "Chain":
        """A chain of other sizes that shares this one's `topics`; `recount` this one after it."""
        other = copy.copy(self)
        other._start(num_topics, document_prior)
        return other

    def _start(self, num_topics: Sequence[int], document_prior: DocumentPrior) -> None:
        self.sizes, self.width = list(num_topics), padded(max(num_topics))
        self.num_topics = torch.tensor(num_topics, dtype=torch.int32).to(self.device)
        self.document_prior = document_prior.to(self.device)
        self.table = self._none_held.new_ones(len(self.sizes), self.num_words, self.width)
        self.counts = torch.zeros_like(self.table, dtype=count_type(self.most_count))
        # Uniform topics: a sweep over a table of ones, under an alpha that drowns the counts.
        real = torch.arange(self.width, device=self.device) < self.num_topics[:, None]
        alpha, totals = real[:, None].float() * 2.0**60, torch.ones_like(real, dtype=torch.float32)
        for block, topics in zip(self.blocks, self.topics, strict=True):
            sweep(
                block, topics, self.table, totals, alpha, self._none_held,
                self.num_topics, self.seeds, Stream.START.at(0),
            )  # fmt: skip
        self.recount()

    def start_from(self, topics: Tensor, shares: Tensor) -> Tensor:
        """Fix `topics` (S, K, V) as the table, draw each token under `shares` (S, D, K), and return
        the table's totals. From an even start, a small alpha can hold a document in a wrong topic.
        """
        self.table[..., : topics.shape[1]] = topics.mT.clamp(min=1e-20)
        totals = torch.ones_like(self.table[:, 0]).contiguous()
        real = torch.arange(self.width, device=self.device) < self.num_topics[:, None, None]
        for block, own in zip(self.blocks, self.topics, strict=True):
            mass = pad(shares[:, block.rows].float(), (0, self.width - shares.shape[2]))
            alpha = (mass + 1e-6) * real * 2.0**30
            sweep(
                block, own, self.table, totals, alpha, self._none_held, self.num_topics, self.seeds,
                Stream.START.at(1),
            )  # fmt: skip
        return totals

    def burn_in(self, prior: WordPrior, step: int, heat: float, active: Tensor) -> None:
        """Sweep the `active` seeds on frozen counts less the token's own: quick, but not exact."""
        totals = prior.frozen(self.counts, self.table, heat)
        self._sweep(totals, self._all_held, self.num_topics * active, Stream.BURN_IN.at(step))
        self.recount()

    def exact(self, prior: WordPrior, step: int) -> None:
        """Draw the topics, then sweep: the partially collapsed chain, whose target is exact."""
        self.given_table(
            prior.drawn(self.counts, self.table, self.seeds, Stream.TOPICS.at(step)), step
        )
        self.recount()

    def given_table(self, totals: Tensor, step: int) -> None:
        """Sweep with `table` / `totals` (S, W) held fixed as the topics."""
        held = [self._none_held] * len(self.blocks)
        self._sweep(totals, held, self.num_topics, Stream.EXACT.at(step))

    def learn(self, prior: WordPrior, active: Tensor) -> Tensor:
        """Update both priors. Returns log p(z) and log p(w | z), float64 (2, S)."""
        of_topics = self.document_prior.update(self.document_statistics(), active)
        return torch.stack([of_topics, prior.update(self.counts, active)])

    def document_statistics(self) -> Tensor:
        """What the document prior learns from, summed over the blocks."""
        plain = (replace(block, weights=None) for block in self.blocks)
        parts = map(self.document_prior.statistics, plain, self.topics)
        statistics = next(parts)
        for part in parts:
            statistics += part
        self.team.add_up(statistics := statistics.contiguous())
        return statistics

    def _sweep(self, totals: Tensor, held: list[Tensor], num_topics: Tensor, stream: int) -> None:
        for block, topics, own in zip(self.blocks, self.topics, held, strict=True):
            alpha = self.document_prior.alpha(block)
            alpha = alpha if block.weights is None else alpha * self.mean_weight
            sweep(block, topics, self.table, totals, alpha, own, num_topics, self.seeds, stream)

    def recount(self) -> None:
        """The one place in a sweep where blocks and ranks meet."""
        self.counts.zero_()
        for block, topics in zip(self.blocks, self.topics, strict=True):
            tally(block, topics, self.counts)
        self.team.add_up(self.counts)


def count_type(most: int) -> torch.dtype:
    return torch.int32 if most < 2**31 else torch.int64
