"""The gradient engine: Adam over minibatches, with the seeds stacked."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from torchtopic_kernels.bags import Bags

from ..nn.trainable import Sample, Trainable, zeros
from .minibatches import cut
from .ranks import team
from .solver import Solver

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MOST_HELD = 64  # minibatches kept on the device; a larger corpus is hardly read twice
JUDGED = 4096  # documents, in the one sample that the objective is taken on


class Descent(Solver):
    """Trains `network` in place, on documents that all have tokens. Seeds share their minibatches.

    The objective is minus the loss, per token. Each rank takes its own minibatch, and their
    gradients are averaged.

    Parameters
    ----------
    extra : function of some rows and the step's number
        Gives a `Sample` its `extra`, on the device.
    multiplicity : (S, D) on the CPU, optional
    """

    CHECK_EVERY, MOST, TOLERANCE = 25, 20_000, 2e-5
    HALF_RATE = 600  # the step by which the learning rate has halved, to quieten the minibatches
    BETAS = 0.9, 0.99

    def __init__(
        self, network: Trainable, counts: "csr_matrix", extra: Callable[[np.ndarray, int], Tensor],
        batch_size: int, learning_rate: float, multiplicity: Tensor | None = None,
    ) -> None:  # fmt: skip
        self.team = team()
        self.team.agree(*network.state_dict().values())
        self.result, self.network = network, copy.deepcopy(network)
        parameters = list(self.network.parameters())
        super().__init__(len(parameters[0]), least_scale=1)
        self.counts, self.extra, self.learning_rate = counts, extra, learning_rate
        self.device, self.multiplicity = parameters[0].device, multiplicity  # which `_retire` cuts
        self.moments = [[torch.zeros_like(own) for own in parameters] for _ in range(2)]
        self.fused = self.device.type in ("cpu", "cuda")
        self.clocks = [zeros().to(self.device if self.fused else "cpu") for _ in parameters]
        order = np.random.default_rng(0).permutation(counts.shape[0])
        self.batches = list(cut(order, batch_size))
        self.judged, self.held = np.sort(order[:JUDGED]), dict[int, tuple[Bags, Tensor]]()
        self.first, self.held = self.objective().cpu(), {}  # a checkpoint may have fewer seeds

    @property
    def STATE(self) -> list[str]:
        return [*super().STATE, "network", "result", "moments", "clocks"]

    @torch.enable_grad()
    def step(self) -> None:
        parameters: list[Tensor] = list(self.network.parameters())
        turn = self.done * self.team.size + self.team.rank
        loss = self.network.losses(self._sample(turn % len(self.batches), turn + 1), True).sum()
        gradients = [g.contiguous() for g in torch.autograd.grad(loss / self.team.size, parameters)]
        self.team.add_up(*gradients)
        rate = self.learning_rate / (1 + 3 * self.done / self.HALF_RATE) ** 0.5
        with torch.no_grad():  # the function, since the class imports the compiler
            adam(
                parameters, gradients, self.moments[0],
                self.moments[1], [], self.clocks,
                fused=self.fused, foreach=False, amsgrad=False,
                capturable=False, beta1=self.BETAS[0], beta2=self.BETAS[1], lr=rate,
                weight_decay=0, eps=1e-8, maximize=False,
            )  # fmt: skip

    @torch.no_grad()
    def objective(self) -> Tensor:
        sample = self._sample(-1, 0)
        assert isinstance(sample.counts, Bags)
        tokens = (sample.times * sample.counts.lengths).sum(1).clamp(min=1)
        return -(self.network.losses(sample) * sample.times.sum(1) / tokens).double()

    def converged(self, place: int, iterations: list[int], objective: list[float]) -> bool:
        """The objective is noisy, so it is the gain over two checks that counts."""
        return len(objective) > 2 and super().converged(place, iterations[-3::2], objective[-3::2])

    def outcome(self) -> tuple[Tensor, ...]:
        return ()

    def _record(self) -> None:
        try:
            super()._record()
            last = torch.tensor([self.histories[seed].objective[-1] for seed in self.active])
            if (last > 1.5 * self.first - 1).all():
                return
        except FloatingPointError:
            pass
        raise FloatingPointError(
            f"The fit had diverged by epoch {-(-self.done // len(self.batches)):,} (step "
            f"{self.done:,}). Lower learning_rate from {self.learning_rate:g}."
        )

    def _retire(self, finished: list[bool]) -> None:
        kept = self._set_aside(self.network, self.result, finished, self.network.SHARED)
        self.network = copy.deepcopy(self.network)  # autograd remembers a leaf's shape
        self.moments = [[tensor[kept] for tensor in moments] for moments in self.moments]
        self.held = {}
        super()._retire(finished)

    def _sample(self, batch: int, step: int) -> Sample:
        """Minibatch -1 is the judged sample."""
        rows = self.judged if batch < 0 else self.batches[batch]
        if (found := self.held.get(batch)) is None:
            counts = self.counts[rows]
            bags = Bags.of(counts.indptr, counts.indices, counts.data, self.device)
            times = bags.times(len(self.active))
            if self.multiplicity is not None:
                times = self.multiplicity[:, rows].to(times).contiguous()
            found = replace(bags, multiplicity=times), times
            if batch < 0 or len(self.batches) <= MOST_HELD:
                self.held[batch] = found
        return Sample(*found, self.extra(rows, step))
