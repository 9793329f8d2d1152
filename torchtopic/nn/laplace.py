"""Each document's Laplace posterior under a `LogisticNormal`: from bags, and as a layer."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.newton import least_pivots, newton
from torchtopic_kernels.newton.reference import Objective

from .encoder import Encoder, tallied, votes
from .logistic_normal import LogisticNormal

MOST_STEPS, TOLERANCE = 200, 1e-3  # the step after one this short is far shorter still


class Laplace:
    """Inference under a network's present parameters.

    With `refine_steps=None` Newton's method runs from the prior mean to the mode. With a number,
    it takes that many steps from the encoder's proposal.
    """

    def __init__(
        self,
        network: LogisticNormal,
        encoder: Encoder | None = None,
        refine_steps: int | None = None,
    ) -> None:
        self.network, self.encoder, self.refine_steps = network, encoder, refine_steps
        self.table, self.precision = network.table(), network.precision()
        self.size = self.precision.shape[-1] + 1

    def log_ratios(self, bags: Bags, design: Tensor) -> Tensor:
        """eta, float32 (S, D, M), with no gradient."""
        with torch.no_grad():
            table, precision = self.table.detach().float(), self.precision.detach().float()
            mean = self.network.mean(design).float()
            if self.encoder is None or self.refine_steps is None:
                eta, steps, tolerance = mean.clone(), MOST_STEPS, TOLERANCE
            else:
                eta = self.encoder(tallied(bags, votes(table[..., : self.size])), mean)
                steps, tolerance = self.refine_steps, 0.0
            if steps:
                newton(bags, table, mean, precision, eta, steps, tolerance)
        return eta

    def objective(self, words: Tensor, amounts: Tensor, design: Tensor) -> Objective:
        """For rows of the table (B or 1, E), their counts (B, E) and the design (B, 1 + P)."""
        columns = self.table.index_select(1, words.flatten()).unflatten(1, words.shape)
        mean = self.network.mean(design)
        return Objective(columns[..., : self.size], amounts.to(mean), mean, self.precision)

    def objectives(
        self, counts: Tensor, design: Tensor, levels: Tensor
    ) -> tuple[Bags, Objective, Objective]:
        """Dense counts (B, V) as bags; F over the words present; F with a gradient in the counts."""
        bags, words = Bags.of_dense(counts, levels), counts.shape[1]
        listed = self.objective(*bags.rectangle(), design)
        if not counts.requires_grad:
            return bags, listed, listed
        every = torch.arange(words, device=counts.device)[None]  # an absent word has one too
        rows = every if self.table.shape[1] == words else every + words * levels[:, None]
        return bags, listed, self.objective(rows, counts, design)

    def posterior(self, counts: Tensor, design: Tensor, levels: Tensor) -> "Posterior":
        """For dense counts (B, V), differentiable in them and in the parameters."""
        bags, listed, whole = self.objectives(counts, design, levels)
        least = least_pivots(self.precision.detach())

        if self.encoder is not None and self.refine_steps is not None:
            summed = torch.einsum("be,sbek->sbk", whole.amounts, votes(whole.columns))
            eta = self.encoder(summed, whole.mean)
            for _ in range(self.refine_steps):
                eta = whole.step(eta, whole.direction(eta, whole.factor(eta, least)))
            # Away from the mode H may be nearly singular, which training would exploit.
            return Posterior(whole, eta, None)

        eta = self.log_ratios(bags, design).to(listed.mean)
        with torch.no_grad():
            for _ in range(3 if eta.dtype == torch.float64 else 1):
                factor = listed.factor(eta, 0 * least)
                if eta.dtype == torch.float64:  # the kernels stop at float32's precision
                    eta = listed.step(eta, listed.direction(eta, factor))
        # The gradient stays 0 at the mode, so the mode moves by -1/H times any change in it.
        direction = whole.direction(eta, factor)
        return Posterior(whole, eta - (direction - direction.detach()), least)


@dataclass
class Posterior:
    """Normal distributions around `eta` (S, B, M). `least` is as in `Objective.factor`."""

    objective: Objective
    eta: Tensor
    least: Tensor | None

    def factor(self) -> Tensor:
        """The Cholesky factors of their precisions, (S, B, M, M)."""
        return self.objective.factor(self.eta, self.least)

    def evidence(self) -> Tensor:
        """(S, B): with the prior's `log_normaliser`, Laplace's log-likelihood of each document."""
        return self.objective.evidence(self.eta, self.factor())
