"""Document priors that learn from which tokens were drawn from the prior: see the op `seat`.

With those counts t, and an exposure w_d = -log Beta(sum of alpha_d, N_d), the likelihood of alpha
is the product of alpha_dk^t_dk exp(-alpha_dk w_d). A gamma prior is conjugate to it, so such an
alpha is drawn exactly, for all topics at once.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtopic_kernels.block import Block, padded
from torchtopic_kernels.seat import seat
from torchtopic_kernels.sums import ordered_sum
from torchtopic_kernels.table import fill_table

from .document_priors import DocumentPrior
from .streams import Stream


def rounded(values: Tensor, places: int) -> Tensor:
    """On a binary grid, so that float64 adds such numbers exactly, in any order."""
    return (values * 2.0**places).round() * 2.0**-places


class SeatedPrior(DocumentPrior):
    """Its objective is log p(z). `AVERAGED` names the buffers that end as their posterior means."""

    AVERAGED: tuple[str, ...] = ()

    seeds: Tensor

    def __init__(self, seeds: list[int], size: int) -> None:
        super().__init__()
        self.size, self.spare, self.updates = size, (0, padded(size) - size), 0
        self.register_buffer("seeds", torch.tensor(seeds))
        self._sums: dict[str, Tensor] = {}
        self._recorded = 0

    def begin_sampling(self) -> None:
        self.updates = self.updates if self.sampling else 2**40
        super().begin_sampling()

    def record(self) -> None:
        self._recorded += 1
        self._sums = {n: getattr(self, n).double() + self._sums.get(n, 0) for n in self.AVERAGED}

    def conclude(self) -> None:
        for name, total in self._sums.items():
            setattr(self, name, rounded(total / self._recorded, 30).to(getattr(self, name)))
        self._sums, self._recorded = {}, 0

    def _seated(self, block: Block, topics: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """t (S, D, K), w (S, D, 1) and float64 log p(z_d) (S, D, 1), times the multiplicities."""
        total, lengths = ordered_sum(alpha)[..., None], block.offsets.diff()[:, None]
        alpha, total = (own.expand(-1, block.num_docs, -1) for own in (alpha, total))
        fresh, logs = seat(
            block, topics, alpha.contiguous(), self.seeds, Stream.SEATS.at(self.updates)
        )
        logs = logs[..., None] + total.double().lgamma() - (total.double() + lengths).lgamma()
        shapes = torch.cat([total, lengths.expand_as(total).clamp(min=1).float()], 2)
        draws = self._gamma(torch.zeros_like(shapes), shapes, Stream.EXPOSURE, block.first_doc)
        exposure = (draws[..., 1:] / draws[..., :1]).log1p() * (lengths > 0)
        found = fresh[..., : self.size], exposure, rounded(logs, 10)
        if block.multiplicity is None:
            return found
        fresh, exposure, logs = (own * block.multiplicity[..., None] for own in found)
        return fresh, exposure, logs

    def _gamma(self, counts: Tensor, prior: Tensor, stream: Stream, first_row: int = 0) -> Tensor:
        """Draws of shape `counts` (S, R, W), which are whole, plus `prior` (S, 1 or R, 1 or W)."""
        draws = torch.empty(counts.shape, dtype=torch.float32, device=counts.device)
        whole, key = counts.long().contiguous(), stream.at(self.updates)
        fill_table(whole, prior.float().contiguous(), draws, self.seeds, key, first_row)
        return draws


class GivenAlpha(SeatedPrior):
    """A fixed alpha (S, 1 or D, K)."""

    value: Tensor

    def __init__(self, value: Tensor, seeds: list[int]) -> None:
        super().__init__(seeds, value.shape[2])
        self.by_document = value.shape[1] > 1
        self.register_buffer("value", pad(value.float(), self.spare))

    def alpha(self, block: Block) -> Tensor:
        return self.value if self.value.shape[1] == 1 else self.value[:, block.rows]

    def statistics(self, block: Block, topics: Tensor) -> Tensor:
        return self._seated(block, topics, self.alpha(block))[2].sum((1, 2))

    def update(self, statistics: Tensor, active: Tensor) -> Tensor:
        return statistics


class GammaAlpha(SeatedPrior):
    """One alpha for all documents, alpha_k ~ Gamma(shape_k, 1), from `start` and `shape` (K,)."""

    AVERAGED: tuple[str, ...] = ("value",)
    LEAST, MOST = 1e-8, 1e4

    value: Tensor  # (S, states, K)
    shape: Tensor

    def __init__(self, start: Tensor, shape: Tensor, seeds: list[int], states: int = 1) -> None:
        super().__init__(seeds, len(start))
        self.register_buffer("value", start.float().repeat(len(seeds), states, 1))
        self.register_buffer("shape", shape.float().repeat(len(seeds), 1, 1))

    def alpha(self, block: Block) -> Tensor:
        return pad(self.value.clamp(min=self.LEAST), self.spare)

    def statistics(self, block: Block, topics: Tensor) -> Tensor:
        return self._by_document(block, topics).sum(1, keepdim=True)

    def update(self, statistics: Tensor, active: Tensor) -> Tensor:
        """From sums (S, states, K + 2) of t, w and log p(z)."""
        draws = self._gamma(statistics[..., :-2], self.shape, Stream.PRIOR)
        new = (draws / (1 + statistics[..., -2:-1])).float().clamp(self.LEAST, self.MOST)
        self.value = torch.where(active[:, None, None], new, self.value)
        self.updates = self.updates + 1
        return statistics[..., -1].sum(1)

    def _by_document(self, block: Block, topics: Tensor) -> Tensor:
        fresh, exposure, logs = self._seated(block, topics, self.alpha(block))
        return torch.cat([fresh.double(), rounded(exposure.double(), 14), logs], 2)
