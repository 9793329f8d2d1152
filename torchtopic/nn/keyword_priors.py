"""Word priors in which some topics have keywords."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchtopic_kernels.random.reference import bits, stream_key, uniform
from torchtopic_kernels.sums import fixed_point_sum, ordered_sum
from torchtopic_kernels.table import fill_table

from ..data.term_weights import TermWeights
from ..data.tokens import Tokens
from .streams import Stream
from .word_priors import FlatBeta


class Cells(NamedTuple):
    """Int64 (C,): each keyword, its topic, and the most tokens that it has in any seed; and W."""

    words: Tensor
    topics: Tensor
    frequencies: Tensor
    width: int


class KeywordPrior(FlatBeta):
    """A flat prior, and C cells (word, topic) that its subclasses treat apart.

    Early in the burn-in each cell also gains several times its word's whole count, so that
    keywords start in their topics and the topics form around them.
    """

    PULL = 4.0
    FADING = 12  # it must end well before the heat does, or the topics stay too sharp

    words: Tensor
    topics: Tensor
    flat: Tensor  # each cell's place in a seed's table
    members: Tensor
    lengths: Tensor  # each topic's number of keywords
    pull: Tensor

    def __init__(
        self, start: Tensor, mean_count: Tensor, cells: Cells, weights: TermWeights | None
    ) -> None:
        super().__init__(start, mean_count, learn=False, weights=weights)
        words, topics, frequencies, width = cells
        pull = self.PULL * frequencies * (weights.whole[words] if weights else 1)
        members = topics == torch.arange(width)[:, None]
        for name, tensor in {
            "words": words,
            "topics": topics,
            "flat": words * width + topics,
            "members": members.float(),
            "lengths": members.sum(1).float(),
            "pull": pull.float(),
        }.items():
            self.register_buffer(name, tensor, persistent=False)

    def first_shares(self, tokens: Tokens) -> Tensor:
        """A keyword's whole document starts in its topic, as far as keywords are thick in it.

        A few keywords alone cannot gather their theme, and the name may go to another.
        """
        found = tokens.counts[:, self.words.cpu().numpy()] @ self.members.cpu().numpy().T
        lift = found / (found.sum(0).clip(1) / len(tokens.words)) / tokens.lengths[:, None].clip(1)
        mass = torch.from_numpy(lift**2 + ~found.any(0) + 0.05).float()
        return mass / mass.amax(1, keepdim=True)

    def _cells(self, table: Tensor) -> Tensor:
        """(S, V, W) -> (S, C)."""
        return table.flatten(1).index_select(1, self.flat)

    def _by_topic(self, values: Tensor) -> Tensor:
        """(..., C) -> (..., W)."""
        return ordered_sum(values[..., None, :] * self.members)

    def _gamma(self, shapes: Tensor, seeds: Tensor, stream: int, purpose: Stream) -> Tensor:
        """Draws for (S, R, W), on a stream of their own beside the topics'."""
        draws, none = torch.empty_like(shapes), torch.zeros_like(shapes, dtype=torch.int32)
        fill_table(none, shapes.contiguous(), draws, seeds, stream - Stream.TOPICS + purpose)
        return draws


class Seeded(KeywordPrior):
    """SeededLDA's: each cell's Dirichlet parameter is larger by `extra` (C,).

    The reported topics leave it out. It would double a keyword's probability at the cost of the
    topic's other words, and so bias every share that is inferred from them.
    """

    extra: Tensor

    def __init__(self, start: Tensor, mean_count: Tensor, cells: Cells, extra: Tensor) -> None:
        super().__init__(start, mean_count, cells, None)
        self.register_buffer("extra", extra.float(), persistent=False)

    def frozen(self, counts: Tensor, table: Tensor, heat: float) -> Tensor:
        totals = super().frozen(counts, table, heat)
        table[:, self.words, self.topics] += self.extra + heat**self.FADING * self.pull
        return totals + self._by_topic(self.extra)

    def drawn(self, counts: Tensor, table: Tensor, seeds: Tensor, stream: int) -> Tensor:
        """Gamma draws add as their shapes do."""
        totals = super().drawn(counts, table, seeds, stream)
        more = self._gamma(
            self.extra.repeat(len(seeds), 1)[..., None], seeds, stream, Stream.KEYWORDS
        )[..., 0]
        table[:, self.words, self.topics] += more
        return totals + self._by_topic(more)

    def update(self, counts: Tensor, active: Tensor) -> Tensor:
        found, total = super().update(counts, active), self._total(counts.shape[1])
        cells, sizes, extra = self._cells(counts), counts.sum(1), self.extra.double()
        gain = _rising(self.value + extra, cells) - _rising(self.value, cells)
        loss = _rising(total + self._by_topic(extra), sizes) - _rising(total, sizes)
        return found + fixed_point_sum(gain) - fixed_point_sum(loss)


class KeywordMixture(KeywordPrior):
    """keyATM's: with chance pi_k ~ Beta(1, 1) a token comes from a topic's keywords alone.

    The exact sweeps draw how many of a cell's tokens did. Elsewhere all are taken to, which is
    where the posterior has nearly all its mass.
    """

    slots: Tensor
    places: Tensor

    def __init__(
        self,
        start: Tensor,
        mean_count: Tensor,
        cells: Cells,
        weights: TermWeights | None,
        keyword_beta: float,
    ) -> None:
        super().__init__(start, mean_count, cells, weights)
        self.keyword_beta, self.chance = keyword_beta, torch.ones((), dtype=torch.float32)
        # A slot for each token that a cell could hold: its cell, and its place in that cell.
        slots = torch.repeat_interleave(cells.frequencies * (weights is None))
        self.register_buffer("slots", slots, persistent=False)
        self.register_buffer(
            "places", torch.arange(len(slots)) - torch.searchsorted(slots, slots), persistent=False
        )

    def frozen(self, counts: Tensor, table: Tensor, heat: float) -> Tensor:
        totals, beta = super().frozen(counts, table, heat), (self.unit * self._beta(heat)).float()
        cells = self._cells(counts).float()
        keyed, rate, own = self._means(cells, totals - beta * counts.shape[1], self.unit)
        totals = (totals - keyed).clamp_(min=1e-6 * totals) / (1 - rate)
        # No less than its count, from which a sweep takes the token's own.
        mixed = torch.maximum(own * (rate * totals).index_select(1, self.topics), cells).add_(beta)
        table.flatten(1).index_copy_(1, self.flat, mixed.add_(self.pull, alpha=heat**self.FADING))
        return totals

    def drawn(self, counts: Tensor, table: Tensor, seeds: Tensor, stream: int) -> Tensor:
        cells = self._cells(counts)
        key = stream_key(seeds, stream - Stream.TOPICS + Stream.SWITCHES)
        chances = uniform(bits(key[:, None], torch.arange(len(self.slots), device=key.device)))
        on = (self.places < cells[:, self.slots]) & (
            chances < self.chance.to(chances).expand_as(cells)[:, self.slots]
        )
        keyed = torch.zeros_like(cells).index_add_(1, self.slots, on.to(cells))
        counts[:, self.words, self.topics] = cells - keyed
        totals, free = super().drawn(counts, table, seeds, stream), counts.sum(1)
        counts[:, self.words, self.topics] = cells

        own = self._gamma(
            (keyed.float() + self.keyword_beta)[..., None], seeds, stream, Stream.KEYWORDS
        )[..., 0]
        sides = torch.stack([self._by_topic(keyed.float()), free.float()], 2) + 1
        yes, no = self._gamma(sides, seeds, stream, Stream.RATES).unbind(2)
        odds = yes / no * (self.lengths > 0)
        extra = own / self._by_topic(own)[:, self.topics] * (odds * totals)[:, self.topics]
        table[:, self.words, self.topics] = mixed = self._cells(table) + extra
        self.chance = extra / mixed
        return totals * (1 + odds)

    def update(self, counts: Tensor, active: Tensor) -> Tensor:
        plain, ones = self._unweighted(counts).clone(), torch.ones_like(self.value)
        cells, sizes = self._cells(plain), plain.sum(1)
        plain[:, self.words, self.topics] = 0
        keyed, lengths = self._by_topic(cells.double()), self.lengths.double()
        switches = _rising(ones, keyed) + _rising(ones, sizes - keyed) - _rising(2 * ones, sizes)
        by_topic = switches - _rising(self.keyword_beta * lengths.clamp(min=1), keyed)
        by_cell = fixed_point_sum(_rising(self.keyword_beta * ones, cells))
        return self._evidence(plain) + by_cell + fixed_point_sum(by_topic * (lengths > 0))

    def topic_word(self, mean_counts: Tensor) -> Tensor:
        """It also sets `rate`, the mean of pi (S, W)."""
        plain = self._unweighted(mean_counts).clone()
        _, self.rate, own = self._means(self._cells(plain), ordered_sum(plain.mT), 1)
        plain[:, self.words, self.topics] = 0
        topics = self._smoothed(plain) * (1 - self.rate[..., None])
        topics[:, self.topics, self.words] += own * self.rate[:, self.topics]
        return topics

    def _means(self, cells: Tensor, sizes: Tensor, unit: float) -> tuple[Tensor, Tensor, Tensor]:
        """Each topic's keyword tokens and pi (S, W), and each cell's probability among them."""
        # In float64 a few float32 add exactly, so the product's order is no matter.
        keyed, prior = (cells.double() @ self.members.T.double()).float(), unit * self.keyword_beta
        rate = ((keyed + unit) / (sizes + 2 * unit)).clamp_(0, 1 - 1e-6).mul_(self.lengths > 0)
        return (
            keyed,
            rate,
            (cells + prior) / keyed.add(self.lengths, alpha=prior).index_select(1, self.topics),
        )


def _rising(prior: Tensor, counts: Tensor) -> Tensor:
    return (prior + counts).lgamma() - prior.lgamma()
