"""An alpha for each of some hidden states, which follow one another in time (Chib 1998)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from torchtopic_kernels.block import Block
from torchtopic_kernels.random.reference import bits, stream_key, uniform

from .seated_priors import GammaAlpha
from .streams import Stream


class StateAlpha(GammaAlpha):
    """The T periods pass through all R states in order; a state lasts by a Beta(1, 1) chance.

    Updates draw the alphas and the path in turn. Moving one change point at a time cannot undo a
    bad first guess, so the first paths are the best partitions of the periods' topic shares.

    Attributes
    ----------
    path : int64 (S, T)
    occupancy : (S, T, R)
        The path as ones and zeros, and after the fit each state's posterior probability.
    """

    AVERAGED, by_document = ("value", "occupancy"), True
    PARTITIONS = 6

    periods: Tensor
    path: Tensor
    occupancy: Tensor

    def __init__(
        self,
        start: Tensor,
        shape: Tensor,
        seeds: list[int],
        periods: np.ndarray,
        count: int,
        states: int,
    ) -> None:
        super().__init__(start, shape, seeds, states)
        path = (torch.arange(count) * states // count).repeat(len(seeds), 1)
        self.register_buffer("periods", torch.from_numpy(periods))
        self.register_buffer("path", path)
        self.register_buffer("occupancy", one_hot(path, states).float())

    def alpha(self, block: Block) -> Tensor:
        by_period = period_alpha(self.occupancy, super().alpha(block))
        return by_period[:, self.periods[block.rows]]

    def statistics(self, block: Block, topics: Tensor) -> Tensor:
        """By period, (S, T, K + 2); for a draw of the path, also log p(z) under each state."""
        parts = [self._by_document(block, topics)]
        if self._path_turn and not self._partitioning:
            parts += [
                self._seated(block, topics, own)[2] for own in super().alpha(block).split(1, 1)
            ]
        terms = torch.cat(parts, 2)
        sums = terms.new_zeros(*self.path.shape, terms.shape[2])
        return sums.index_add_(1, self.periods[block.rows], terms)

    def update(self, statistics: Tensor, active: Tensor) -> Tensor:
        states = self.value.shape[1]
        if not self._path_turn:
            return super().update(self._ones(self.path).double().mT @ statistics, active)
        if self._partitioning:
            path = _best_partition(statistics[..., : self.size], states)
        else:
            path = self._drawn_path(statistics[..., self.size + 2 :])
        self.path = torch.where(active[:, None], path, self.path)
        self.occupancy, self.updates = self._ones(self.path).float(), self.updates + 1
        return statistics[..., self.size + 1].sum(1)

    @property
    def _path_turn(self) -> bool:
        return self.updates % 2 == 0

    @property
    def _partitioning(self) -> bool:
        return self.updates < 2 * self.PARTITIONS and not self.sampling

    def _ones(self, path: Tensor) -> Tensor:
        return path[..., None] == torch.arange(self.value.shape[1], device=path.device)

    def _drawn_path(self, logs: Tensor) -> Tensor:
        """Filter forward and sample backward, over states and not periods: (S, T, R) -> (S, T)."""
        seeds, count, states = logs.shape
        lasted = torch.stack(
            [self._ones(self.path).sum(1), torch.full_like(logs[:, 0], 2).long()], 2
        )
        stay, leave = (
            self._gamma(lasted, logs.new_zeros(seeds, 1, 1), Stream.RATES).double().unbind(2)
        )
        staying = pad((stay / (stay + leave)).log()[:, :-1], (0, 1))  # the last state never ends
        totals = pad((logs + staying[:, None]).cumsum(1), (0, 0, 1, 0))
        # The log probability that the states so far fill exactly the first t periods.
        filled, starts = pad(logs.new_zeros(seeds, 1), (0, count), value=-torch.inf), []
        for total in totals.unbind(2):
            starts.append(filled - total)
            filled = total + pad(starts[-1].logcumsumexp(1)[:, :-1], (1, 0), value=-torch.inf)
        keys = stream_key(self.seeds, Stream.PRIOR.at(self.updates))[:, None]
        chance = uniform(bits(keys, torch.arange(states * (count + 1), device=logs.device)))
        gumbel = -(-chance.double().log()).log().unflatten(1, (states, -1))
        places = torch.arange(count + 1, device=logs.device)
        stop, path = torch.full_like(keys, count), torch.zeros_like(self.path)
        for state in range(states - 1, 0, -1):
            scores = (starts[state] + gumbel[:, state]).masked_fill(places >= stop, -torch.inf)
            stop = scores.argmax(1, keepdim=True)
            path += places[:-1] >= stop
        return path


def period_alpha(occupancy: Tensor, value: Tensor) -> Tensor:
    """The alpha (S, T, K) of each period's most probable state."""
    return value.take_along_dim(occupancy.argmax(2, keepdim=True), 1)


def _best_partition(counts: Tensor, states: int) -> Tensor:
    """Runs of periods (S, T) that make the counts (S, T, K) most alike within each run."""
    count, weights = counts.shape[1], counts.sum(2, keepdim=True)
    # Whole numbers, so that the products are exact; roots, so that rare topics count too.
    points = pad((16 * (counts * weights).sqrt()).round().cumsum(1), (0, 0, 1, 0))
    mass, gram = pad(weights[..., 0].cumsum(1), (1, 0)), points @ points.mT
    squares, places = gram.diagonal(0, 1, 2), torch.arange(count + 1, device=counts.device)
    gain = (squares[:, None] + squares[..., None] - 2 * gram) / (
        mass[:, None] - mass[..., None]
    ).clamp(min=1)
    gain = gain.masked_fill(places[:, None] >= places, -torch.inf)  # of the run from row to column
    best, starts = gain[:, 0], []
    for _ in range(states - 1):
        best, start = (best[..., None] + gain).max(1)
        starts.append(start)
    stop = torch.full_like(counts[:, :1, 0], count, dtype=torch.int64)
    path = torch.zeros_like(counts[..., 0], dtype=torch.int64)
    for start in reversed(starts):
        stop = start.gather(1, stop)
        path += places[:-1] >= stop
    return path
