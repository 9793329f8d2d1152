"""Each document's Laplace posterior under a `LogisticNormal`: from bags, and as a layer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.newton import approach, deviate, least_pivots, newton
from torchtopic_kernels.newton.reference import CELLS, Objective

from .encoder import Encoder, votes
from .logistic_normal import LogisticNormal
from .precision import full_precision
from .sparse import tallied

MOST_STEPS, TOLERANCE = 200, 1e-3  # the step after one this short is far shorter still
# Past this many topics, a cheap step for every five of them saves most of Newton's.
MANY_TOPICS, MOST_CHEAP_STEPS = 128, 80

# Takes some documents' F, their eta (S, B, M), and `least` as in `Objective.factor`.
Reader = Callable[[Objective, Tensor, Tensor | None], Tensor]


class Laplace:
    """Inference under a network's present parameters.

    Newton's method runs from the prior mean to the mode or, given an encoder, takes `refine_steps`
    steps from its proposal.
    """

    @full_precision()
    def __init__(
        self,
        network: LogisticNormal,
        encoder: Encoder | None = None,
        refine_steps: int | None = None,
    ) -> None:
        self.network, self.encoder, self.refine_steps = network, encoder, refine_steps
        self.table, self.precision = network.table(), network.precision()
        self.size = self.precision.shape[-1] + 1

    @full_precision()
    def log_ratios(self, bags: Bags, design: Tensor) -> Tensor:
        """eta, float32 (S, D, M), with no gradient."""
        with torch.no_grad():
            table, precision = self.table.detach().float(), self.precision.detach().float()
            mean = self.network.mean(design).float()
            if self.encoder is None:
                eta, steps, tolerance = mean.clone(), MOST_STEPS, TOLERANCE
                if self.size > MANY_TOPICS:
                    cheap = min(self.size // 5, MOST_CHEAP_STEPS)
                    approach(bags, table, mean, precision, eta, cheap)
            else:
                eta = self.encoder(tallied(bags, votes(table[..., : self.size])), mean)
                steps, tolerance = self.refine_steps or 0, 0.0
            if steps:
                newton(bags, table, mean, precision, eta, steps, tolerance)
        return eta

    @full_precision()
    @torch.no_grad()
    def drawn(self, bags: Bags, design: Tensor, noise: Tensor) -> Tensor:
        """Standard normal `noise`, float32 (S, D, draws, M), made in place into draws of eta."""
        eta, mean = self.log_ratios(bags, design), self.network.mean(design).float()
        deviate(
            bags, self.table.detach().float(), mean, self.precision.detach().float(), eta, noise
        )
        return noise.add_(eta[:, :, None])

    def objective(self, words: Tensor, amounts: Tensor, design: Tensor) -> Objective:
        """For rows of the table (B or 1, E), their counts (B, E) and the design (B, 1 + P)."""
        # Unlike indexing, an embedding's gradient is summed in a fixed order on every device.
        columns = torch.stack([embedding(words, own[:, : self.size]) for own in self.table])
        mean = self.network.mean(design)
        return Objective(columns, amounts.to(mean), mean, self.precision)

    @full_precision()
    def of_counts(self, counts: Tensor, design: Tensor, levels: Tensor, read: Reader) -> Tensor:
        """What `read` gives (S, B, ...) for dense counts (B, V), differentiable in them too."""
        bags, size = Bags.of_dense(counts, levels), counts.shape[1]
        if read is read_eta and not torch.is_grad_enabled() and counts.dtype == torch.float32:
            return self.log_ratios(bags, design)
        modes: Any = None if self.encoder else self.log_ratios(bags, design)
        least, found = least_pivots(self.precision.detach()), []
        empty = [(bags.order, *bags.rectangle())] if not len(bags) else []
        for docs, words, amounts in [*bags.padded(CELLS // self.size, self.size), *empty]:
            whole = listed = self.objective(words, amounts, design[docs])
            if counts.requires_grad:  # a word that is absent has a gradient too
                every = torch.arange(size, device=counts.device)[None]
                rows = every if self.table.shape[1] == size else every + size * levels[docs, None]
                whole = self.objective(rows, counts[docs], design[docs])
            if self.encoder is not None:
                # Away from the mode H may be nearly singular, which training would exploit.
                found.append(read(whole, self._unrolled(self.encoder, whole, least), None))
            else:
                found.append(read(whole, _implicit(listed, whole, modes[:, docs], least), least))
        return torch.cat(found, 1)[:, bags.order.argsort()]

    def _unrolled(self, encoder: Encoder, objective: Objective, least: Tensor) -> Tensor:
        summed = torch.einsum("be,sbek->sbk", objective.amounts, votes(objective.columns))
        eta = encoder(summed, objective.mean)
        for _ in range(self.refine_steps or 0):
            eta = objective.step(eta, objective.direction(eta, objective.factor(eta, least)))
        return eta


def _implicit(listed: Objective, whole: Objective, eta: Tensor, least: Tensor) -> Tensor:
    """The mode with its gradient: F's stays 0 there, so it moves by -1/H times any change."""
    eta = eta.to(whole.mean)
    with torch.no_grad():
        for _ in range(3 if eta.dtype == torch.float64 else 1):
            factor = listed.factor(eta, 0 * least)
            if eta.dtype == torch.float64:  # the kernels stop at float32's precision
                eta = whole.step(eta, whole.direction(eta, factor))
    direction = whole.direction(eta, factor)
    return eta - (direction - direction.detach())


def read_eta(objective: Objective, eta: Tensor, least: Tensor | None) -> Tensor:
    return eta


def read_evidence(objective: Objective, eta: Tensor, least: Tensor | None) -> Tensor:
    """With the prior's `log_normaliser`, this is Laplace's log-likelihood of each document."""
    return objective.evidence(eta, objective.factor(eta, least))


def read_normal(objective: Objective, eta: Tensor, least: Tensor | None) -> Tensor:
    """(S, B, 1 + M, M): the posterior's mean, and under it the rows of its precision."""
    factor = objective.factor(eta, least)
    return torch.cat([eta[:, :, None], factor @ factor.mT], 2)
