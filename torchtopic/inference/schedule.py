"""How long each phase of a Gibbs fit lasts, and when a chain has settled."""

from dataclasses import dataclass

import numpy as np

from ..data import checks

MAX_ITERS = 10**8
DRAWS = 25
WINDOW = 50  # sweeps from one test of convergence to the next
TOLERANCE = 4e-5  # gain in log-likelihood, per token and sweep, below which a chain has settled


@dataclass(frozen=True)
class Schedule:
    """A burn-in, then exact sweeps that are averaged.

    The burn-in has spare topics until sweep `pilot`, and a flatter word prior until `cooling`.
    The priors learn, and the objective is recorded, `every` so many sweeps and after the last.
    """

    pilot: int
    cooling: int
    burn_in: int  # the most, if it `stops_early`
    exact: int
    every: int
    stops_early: bool
    frozen: bool = False  # whether the last phase, too, runs on frozen counts

    @classmethod
    def of(cls, iters: int | None) -> "Schedule":
        """`iters` sweeps in all, each phase in proportion; or, for None, until convergence."""
        if iters is None:
            return cls(pilot=50, cooling=200, burn_in=3000, exact=100, every=10, stops_early=True)
        iters = checks.whole_number("iters", iters, 1, MAX_ITERS)
        exact = max(1, iters // 5)
        pilot = iters // 10 if iters >= 100 else 0  # in under ten sweeps no topic takes shape
        return cls(pilot, iters // 2, iters - exact, exact, min(max(iters // 20, 1), 10), False)

    @property
    def draws(self) -> int:
        return min(DRAWS, self.exact)

    def heat(self, done: int) -> float:
        return (self.cooling - done) / (self.cooling - self.pilot) if done < self.cooling else 0.0

    def keeps(self, done: int) -> bool:
        """Whether the state after `done` exact sweeps is one of the evenly spaced draws."""
        return done * self.draws // self.exact > (done - 1) * self.draws // self.exact

    def tests(self, done: int) -> bool:
        """Whether convergence is tested after `done` sweeps of burn-in."""
        due = self.stops_early and done % WINDOW == 0 and done >= self.cooling + 2 * WINDOW
        return due or done == self.burn_in

    def settled(self, done: int, objective: np.ndarray) -> np.ndarray:
        """Which seeds' `objective` (records, S) has stopped rising by more than its noise."""
        half = min(WINDOW, (done - self.cooling) // 2) // self.every
        if half < 2:
            return np.zeros(objective.shape[1], bool)
        recent = np.ascontiguousarray(objective[-2 * half :].T)
        gain = recent[:, half:].mean(1) - recent[:, :half].mean(1)
        noise = np.diff(recent).std(1) / np.sqrt(half)
        return gain < TOLERANCE * half * self.every + noise
