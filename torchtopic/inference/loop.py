"""The loop that EM, the factorizations and gradient descent share."""

from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor, nn

from ..data import checks
from .checkpoints import Stage
from .history import History
from .progress import progress_bar
from .ranks import ALONE


class Loop(ABC):
    """Steps a batch of seeds. Those that have converged leave it, and `active` lists the rest."""

    CHECK_EVERY: int
    MOST: int
    UNIT = "iteration"
    RECORDS: tuple[type, ...] = ()  # the dataclasses in its state

    team = ALONE

    def __init__(self, seeds: int) -> None:
        self.done, self.active = 0, list(range(seeds))
        self.histories = [History([], [], False) for _ in self.active]

    @abstractmethod
    def step(self) -> None:
        """One iteration. The host reads nothing from the device."""

    @abstractmethod
    def _record(self) -> None:
        """Bring `histories` up to date."""

    @abstractmethod
    def _retire(self, finished: list[bool]) -> None:
        """Keep the results of those of the active seeds, and drop them from the batch."""

    def _set_aside(
        self, network: nn.Module, result: nn.Module, finished: list[bool],
        shared: Collection[str] = (),
    ) -> Tensor:  # fmt: skip
        """Move the finished seeds' rows from `network` to `result`. Returns the others' places."""
        own, device = network.state_dict(keep_vars=True), next(network.parameters()).device
        places = torch.from_numpy(np.flatnonzero(~np.array(finished))).to(device)
        for name, stored in result.state_dict().items():
            if name not in shared:
                for place in np.flatnonzero(finished).tolist():
                    stored[self.active[place]] = own[name][place].detach()
                own[name].data = own[name].detach()[places]
        return places

    def least_to_go_on(self) -> int | None:
        """None if a seed stopped before the others, since its state is gone."""
        return self.done + 1 if len(self.active) == len(self.histories) else None

    def go_on(self, iters: int) -> None:  # noqa: B027
        """Nothing here depends on the number of iterations."""

    def train(self, iters: int | None, label: str, progress: bool | None) -> list[History]:
        """Exactly `iters` iterations, or by default as many as each seed needs."""
        stage, most = Stage(self, iters, self.team, self.RECORDS), iters or self.MOST
        with progress_bar(progress, label, iters, self.UNIT, self.done) as bar:
            while True:
                converged = [self.histories[seed].converged for seed in self.active]
                finished = [self.done == most or (own and not iters) for own in converged]
                if self.done:
                    stage.offer(all(finished))
                if any(finished):
                    self._retire(finished)
                if not self.active:
                    break
                self.step()
                self.done += 1
                bar.update()
                if self.done == most or self.done % self.CHECK_EVERY == 0:
                    self._record()
        if label and not iters and not all(history.converged for history in self.histories):
            warn_unconverged(self.MOST, f"{self.UNIT}s")
        return self.histories


def require_finite(objective: Tensor, unit: str, done: int) -> None:
    if not objective.isfinite().all():
        raise FloatingPointError(f"The objective is not finite by {unit} {done}. Try fewer topics.")


def warn_unconverged(most: int, units: str) -> None:
    checks.warn(
        f"The fit had not converged after {most:,} {units}. Look at model.history, and pass a "
        "larger iters or fewer topics."
    )
