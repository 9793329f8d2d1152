"""The loop that the factorizations share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from ..data import checks
from .history import History
from .progress import progress_bar


class Solver(ABC):
    """Steps a batch of seeds. Those that have converged leave it.

    Every tensor that a solver holds as an attribute leads with the seeds still in the batch.
    """

    CHECK_EVERY: ClassVar[int]
    MOST: ClassVar[int]
    TOLERANCE: ClassVar[float]  # of the objective, for each iteration

    def __init__(self, seeds: int, least_scale: float = 0) -> None:
        """Near an exact fit the objective vanishes, and gains are compared with `least_scale`."""
        self.done, self.active, self.least_scale = 0, list(range(seeds)), least_scale
        self.histories = [History([], [], False) for _ in self.active]

    @abstractmethod
    def step(self) -> None:
        """One iteration. The host reads nothing from the device."""

    @abstractmethod
    def objective(self) -> Tensor:
        """Float64 (S,), higher being better."""

    @abstractmethod
    def outcome(self) -> tuple[Tensor, ...]:
        """What is kept of the seeds that stop now."""

    def converged(self, place: int, iterations: list[int], objective: list[float]) -> bool:
        if len(objective) < 2:
            return False
        gain = (objective[-1] - objective[-2]) / (iterations[-1] - iterations[-2])
        return gain <= self.TOLERANCE * max(abs(objective[-1]), self.least_scale)

    def run(
        self, iters: int | None, label: str = "", progress: bool | None = False
    ) -> tuple[Tensor, ...]:
        """Exactly `iters` iterations, or by default as many as each seed needs."""
        results: dict[int, list[Tensor]] = {}
        with progress_bar(progress, label, iters, "iteration") as bar:
            while self.active:
                self.step()
                self.done += 1
                bar.update()
                last = self.done == (iters or self.MOST)
                if last or self.done % self.CHECK_EVERY == 0:
                    self._retire([last or (done and not iters) for done in self._record()], results)
        if label and not iters and not all(history.converged for history in self.histories):
            checks.warn(
                f"The fit had not converged after {self.MOST:,} iterations. Look at "
                "model.history, and pass a larger iters or fewer topics."
            )
        return tuple(map(torch.stack, zip(*map(results.get, sorted(results)), strict=True)))

    def _record(self) -> list[bool]:
        values = self.objective().cpu()
        if not values.isfinite().all():
            raise FloatingPointError(
                f"The objective is not finite by iteration {self.done}. Try fewer topics."
            )
        for place, (seed, value) in enumerate(zip(self.active, values.tolist(), strict=True)):
            before = self.histories[seed]
            course = [*before.iterations, self.done], [*before.objective, value]
            self.histories[seed] = History(*course, self.converged(place, *course))
        return [self.histories[seed].converged for seed in self.active]

    def _retire(self, finished: list[bool], results: dict[int, list[Tensor]]) -> None:
        if not any(finished):
            return
        outcome, kept = self.outcome(), [place for place, done in enumerate(finished) if not done]
        for place, seed in enumerate(self.active):
            if finished[place]:
                results[seed] = [tensor[place].clone() for tensor in outcome]
        self.active = [self.active[place] for place in kept]
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                vars(self)[name] = value[torch.tensor(kept, dtype=torch.int64)]
