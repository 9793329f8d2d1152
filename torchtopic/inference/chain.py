"""The state of S Gibbs chains over blocks of documents, and one sweep of it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.sweep import sweep
from torchtopic_kernels.tally import tally

from ..data.counts import short_enough
from ..data.room import Home
from ..data.tokens import Tokens, runs
from ..nn.document_priors import DocumentPrior
from ..nn.streams import Stream
from ..nn.word_priors import WordPrior
from .blocks import REMEDY, STATE, Blocks
from .long_documents import WithPieces, long_rows, with_pieces
from .ranks import ALONE, Team

BLOCK_TOKENS = 2**24  # Ctrl-C is heard between blocks, and scratch memory follows their size
CELLS_A_TOKEN = 8  # a document also counts as a token for this many cells of its topic counts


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
    most_docs : int, optional
        In a block.

    Attributes
    ----------
    blocks : Blocks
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
        most_docs: int | None = None,
    ) -> None:
        heaviest = 1 if weights is None else int(weights.max())
        lengths = tokens.lengths if weights is None else tokens.summed(weights.cpu().numpy())
        short_enough(lengths)
        self.mean_weight = max(1.0, lengths.sum() / max(1, len(tokens.words)))
        times = np.ones((1, len(tokens))) if multiplicity is None else multiplicity.cpu().numpy()
        self.num_tokens = (times * tokens.lengths).sum(1) * np.ones(len(seeds))
        self.most_count = int(self.num_tokens.max()) * heaviest
        self.team, self.length, own = team, len(tokens.words), team.rows(tokens.offsets)
        self.device, self.num_docs, self.num_words = device, len(tokens), len(tokens.vocabulary)
        self.weights = None if weights is None else weights.to(device)
        width = padded(max(num_topics))
        own_tokens = int(tokens.offsets[own.stop] - tokens.offsets[own.start])
        needed = (4 + 2 * len(seeds)) * own_tokens + 4 * len(seeds) * width * (own.stop - own.start)
        by_doc = max(width // CELLS_A_TOKEN, BLOCK_TOKENS // most_docs if most_docs else 0)
        cost = tokens.offsets + by_doc * np.arange(len(tokens) + 1)
        self.blocks = Blocks(
            partial(_block, tokens, long_rows(tokens.lengths, device), self.weights, multiplicity),
            runs(cost, BLOCK_TOKENS, own),
            tokens.offsets,
            device,
            Home.of(STATE, needed, device, REMEDY),
        )
        self.seeds = torch.tensor(seeds, dtype=torch.int64).to(device)
        self.topics = self.blocks.by_token(len(seeds), torch.int16)
        self._none_held = torch.zeros(len(seeds), 1, dtype=torch.float32, device=device)
        self._all_held = self._none_held + 1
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
        self._sweep(totals, Stream.START.at(0), lambda _: alpha, count=True)

    def start_from(self, topics: Tensor, shares: Tensor) -> Tensor:
        """Fix `topics` (S, K, V) as the table, draw each token under `shares` (S, D, K), and return
        the table's totals. From an even start, a small alpha can hold a document in a wrong topic.
        """
        self.table[..., : topics.shape[1]] = topics.mT.clamp(min=1e-20)
        totals = torch.ones_like(self.table[:, 0]).contiguous()
        real = torch.arange(self.width, device=self.device) < self.num_topics[:, None, None]

        def alpha(block: Block) -> Tensor:
            own = shares[:, block.rows].to(self.device, torch.float32)
            return _unshared((pad(own, (0, self.width - shares.shape[2])) + 1e-6) * real * 2.0**30)

        self._sweep(totals, Stream.START.at(1), alpha)
        return totals

    def burn_in(self, prior: WordPrior, step: int, heat: float, active: Tensor) -> None:
        """Sweep the `active` seeds on frozen counts less the token's own: quick, but not exact."""
        totals = prior.frozen(self.counts, self.table, heat)
        self._sweep(totals, Stream.BURN_IN.at(step), self._alpha, active, count=True)

    def exact(self, prior: WordPrior, step: int) -> None:
        """Draw the topics, then sweep: the partially collapsed chain, whose target is exact."""
        totals = prior.drawn(self.counts, self.table, self.seeds, Stream.TOPICS.at(step))
        self._sweep(totals, Stream.EXACT.at(step), self._alpha, count=True)

    def given_table(self, totals: Tensor, step: int) -> None:
        """Sweep with `table` / `totals` (S, W) held fixed as the topics."""
        self._sweep(totals, Stream.EXACT.at(step), self._alpha)

    def learn(self, prior: WordPrior, active: Tensor) -> Tensor:
        """Update both priors. Returns log p(z) and log p(w | z), float64 (2, S)."""
        of_topics = self.document_prior.update(self.document_statistics(), active)
        return torch.stack([of_topics, prior.update(self.counts, active)])

    def document_statistics(self) -> Tensor:
        """What the document prior learns from, summed over the blocks."""
        sums: list[Tensor] = []

        def add(block: Block, topics: Tensor) -> None:
            part = self.document_prior.statistics(replace(block, weights=None), topics)
            sums[:] = [sums[0].add_(part) if sums else part.contiguous()]

        self.blocks.each(add, self.topics)
        self.team.add_up(sums[0])
        return sums[0]

    def _alpha(self, block: Block) -> Tensor:
        alpha = self.document_prior.alpha(block)
        alpha = _unshared(alpha) if self.document_prior.by_document else alpha
        return alpha if block.weights is None else alpha * self.mean_weight

    def _sweep(
        self, totals: Tensor, stream: int, alpha: Callable[[Block], Tensor],
        burning: Tensor | None = None, *, count: bool = False,
    ) -> None:  # fmt: skip
        """The seeds that are `burning`, whose table holds the documents' own counts; or all."""
        sizes = self.num_topics if burning is None else self.num_topics * burning

        def redraw(block: Block, topics: Tensor) -> None:
            held = self._none_held if burning is None else self._all_held
            if burning is not None and block.multiplicity is not None:
                held = (block.multiplicity > 0).float()
            parts, drawn = [(block, alpha(block), held)], topics
            if isinstance(block, WithPieces):  # on a copy, as the second sweep may find no memory
                parts = block.pieces.sweeps(*parts[0], drawn := topics.clone(), self.seeds, stream)
            for part, prior, own in parts:
                sweep(part, drawn, self.table, totals, prior, own, sizes, self.seeds, stream)
            if drawn is not topics:
                topics.copy_(drawn)

        if count and self.blocks.streamed:  # so that a block travels once
            self.recount(redraw)
            return
        self.blocks.each(redraw, self.topics, changed=1)
        if count:
            self.recount()

    def recount(self, first: Callable[[Block, Tensor], None] | None = None) -> None:
        """The one place in a sweep where blocks and ranks meet. `first` redraws a block."""

        def count(block: Block, topics: Tensor) -> None:
            if first:
                first(block, topics)
            tally(block, topics, self.counts)

        self.counts.zero_()
        self.blocks.each(count, self.topics, changed=int(first is not None))
        self.team.add_up(self.counts)


def _block(
    tokens: Tokens, long: np.ndarray, weights: Tensor | None, times: Any, rows: slice, device: Any
) -> Block:
    times = None if times is None else times[:, rows].contiguous().to(device)
    offsets = tokens.offsets[rows.start : rows.stop + 1]
    block = Block.of(
        tokens.words, offsets, device, first_doc=rows.start, weights=weights, multiplicity=times
    )
    return with_pieces(block, tokens.offsets, long)


def _unshared(alpha: Tensor) -> Tensor:
    """A lone document's alpha would look shared, and get a loop that draws differently."""
    return alpha.expand(-1, max(2, alpha.shape[1]), -1)


def count_type(most: int) -> torch.dtype:
    return torch.int32 if most < 2**31 else torch.int64
