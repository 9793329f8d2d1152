"""What the factorizations' solvers share."""

from abc import abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from .history import History
from .loop import Loop, require_finite


class Solver(Loop):
    """Every tensor that a solver holds as an attribute leads with the seeds still in the batch."""

    TOLERANCE: ClassVar[float]  # of the objective, for each iteration

    def __init__(self, seeds: int, least_scale: float = 0) -> None:
        """Near an exact fit the objective vanishes, and gains are compared with `least_scale`."""
        super().__init__(seeds)
        self.least_scale, self.results = least_scale, dict[int, list[Tensor]]()

    @property
    def STATE(self) -> list[str]:
        tensors = [name for name, value in vars(self).items() if isinstance(value, Tensor)]
        return ["done", "active", "histories", "results", *tensors]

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
        """`train`, and then each seed's `outcome`."""
        self.train(iters, label, progress)
        found = (self.results[seed] for seed in sorted(self.results))
        return tuple(map(torch.stack, zip(*found, strict=True)))

    def _record(self) -> None:
        self.team.agree(values := self.objective().contiguous())
        values = values.cpu()
        require_finite(values, "iteration", self.done)
        for place, (seed, value) in enumerate(zip(self.active, values.tolist(), strict=True)):
            before = self.histories[seed]
            course = [*before.iterations, self.done], [*before.objective, value]
            self.histories[seed] = History(*course, self.converged(place, *course))

    def _retire(self, finished: list[bool]) -> None:
        outcome, kept = self.outcome(), [place for place, done in enumerate(finished) if not done]
        for place, seed in enumerate(self.active):
            if finished[place]:
                self.results[seed] = [tensor[place].clone() for tensor in outcome]
        self.active = [self.active[place] for place in kept]
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                vars(self)[name] = value[torch.tensor(kept, dtype=torch.int64)]
