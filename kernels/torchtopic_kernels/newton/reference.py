from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..bags import Bags
from . import INFORMATIVE, LEAST_BEND, LONGEST_STEP, ROUNDING, SHRINK, TRIALS, least_pivots

CELLS = 2**22  # in each temporary


def shares(eta: Tensor) -> Tensor:
    """(..., M) -> (..., K)."""
    return pad(eta, (0, 1)).softmax(-1)


@dataclass
class Objective:
    """F for some documents, in torch and differentiable. Its methods take eta (S, B, M).

    Attributes
    ----------
    columns : (S, B or 1, E, K)
        The probability of each document's words in each topic.
    amounts : (B, E)
    mean : (S, B, M)
    precision : (S, M, M)
    """

    columns: Tensor
    amounts: Tensor
    mean: Tensor
    precision: Tensor

    def value(self, eta: Tensor) -> Tensor:
        """(S, B)."""
        gap, words = eta - self.mean, self.amounts * self._mixed(shares(eta)).log()
        return (gap @ self.precision * gap).sum(-1) / 2 - words.sum(-1)

    def gradient(self, eta: Tensor) -> Tensor:
        """(S, B, M)."""
        theta = shares(eta)
        found = torch.einsum("sbe,sbek->sbk", self.amounts / self._mixed(theta), self.columns)
        excess = theta * (self.amounts.sum(-1, keepdim=True) - found)
        return (eta - self.mean) @ self.precision + excess[..., :-1]

    def factor(self, eta: Tensor, least: Tensor | None) -> Tensor:
        """H's Cholesky factor (S, B, M, M); the safe matrix's where a pivot is under `least`.

        `least` is (S, M), or None to take the safe matrix everywhere.
        """
        theta = shares(eta)
        scores = theta[..., None, :] * (self.columns / self._mixed(theta)[..., None] - 1)
        weighted = self.amounts[..., None] * scores
        base = self.precision[:, None] + weighted[..., :-1].mT @ scores[..., :-1]
        excess, free = -weighted.sum(-2), theta[..., :-1, None]

        def hessian(g: Tensor) -> Tensor:
            total, g = g.sum(-1)[..., None, None], g[..., :-1]
            crossed = (total * free / 2 - g[..., None]) * free.mT
            return base + g.diag_embed() + crossed + crossed.mT

        safe = excess.clamp(min=0)
        if least is not None:
            root, failed = torch.linalg.cholesky_ex(hessian(excess).detach())
            steep = (root.diagonal(0, -2, -1) ** 2 > least[:, None]).all(-1) & (failed == 0)
            safe = torch.where(steep[..., None], excess, safe)
        return torch.linalg.cholesky_ex(hessian(safe)).L

    def direction(self, eta: Tensor, factor: Tensor) -> Tensor:
        """The inverse of H times the gradient, (S, B, M)."""
        half = torch.linalg.solve_triangular(factor, self.gradient(eta)[..., None], upper=False)
        return torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]

    def step(self, eta: Tensor, direction: Tensor) -> Tensor:
        """The first trial along -`direction` that does not raise F, else `eta`."""
        length = LONGEST_STEP / longest(direction).clamp(min=LONGEST_STEP)
        with torch.no_grad():
            value = self.value(eta)
            ceiling, taken = value + ROUNDING * (1 + value), torch.zeros_like(value)
            for trial in reversed(range(TRIALS)):  # all are tried, so the host reads nothing
                lower = self.value(eta - (SHRINK**trial * length)[..., None] * direction) <= ceiling
                taken = torch.where(lower, SHRINK**trial, taken)
        return eta - (taken * length)[..., None] * direction

    def evidence(self, eta: Tensor, factor: Tensor) -> Tensor:
        """-F - log|H| / 2, (S, B)."""
        return -self.value(eta) - factor.diagonal(0, -2, -1).log().sum(-1)

    def _mixed(self, theta: Tensor) -> Tensor:
        return torch.einsum("sbk,sbek->sbe", theta, self.columns)


def longest(direction: Tensor) -> Tensor:
    return pad(direction.abs(), (0, 1)).amax(-1)  # padded, since M is 0 for one topic


def newton(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, steps: int,
    tolerance: float, spread: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    seeds, size, least = len(eta), eta.shape[2] + 1, least_pivots(precision)
    evidence, total = eta.new_zeros(eta.shape[:2]), torch.zeros_like(precision, dtype=torch.float64)
    identity, times = torch.eye(size - 1, dtype=eta.dtype, device=eta.device), bags.times(seeds)
    for docs, words, amounts in bags.padded(CELLS // (seeds * size), size):
        objective = Objective(table[:, words, :size], amounts, mean[:, docs], precision)
        here, found = eta[:, docs], evidence[:, docs]
        live = torch.ones_like(found, dtype=torch.bool)
        for step in range(1, steps + 1):
            factor = objective.factor(here, least)
            direction = objective.direction(here, factor)
            here = torch.where(live[..., None], objective.step(here, direction), here)
            found = torch.where(live, objective.evidence(here, factor), found)
            live = live & (longest(direction) > tolerance)
            if tolerance and step % 4 == 0 and not live.any():
                break
        eta[:, docs], evidence[:, docs] = here, found
        if spread:
            inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
            inverse = (inverse * times[:, docs, None, None].sqrt()).flatten(1, 2)
            total += inverse.mT @ inverse
    return evidence, total


def approach(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, steps: int
) -> None:
    seeds, size = len(eta), eta.shape[2] + 1
    prior = torch.cat([precision.diagonal(0, 1, 2), precision.sum((1, 2))[:, None]], 1)[:, None]
    for docs, words, amounts in bags.padded(CELLS // (seeds * size)):
        objective = Objective(table[:, words, :size], amounts, mean[:, docs], precision)
        here, tokens = eta[:, docs], INFORMATIVE * amounts.sum(-1, keepdim=True)
        value, gradient = objective.value(here)[..., None], objective.gradient(here)
        step, change, length = torch.zeros_like(here), gradient, torch.ones_like(value)
        trial = here
        for _ in range(steps):
            direction = _quasi_newton(gradient, step, change, prior + tokens * shares(trial))
            reach = LONGEST_STEP / longest(direction)[..., None].clamp(min=LONGEST_STEP)
            trial = here + (step := -length * reach * direction)
            found, slope = objective.value(trial)[..., None], objective.gradient(trial)
            taken, change = found <= value + ROUNDING * (1 + value), slope - gradient
            here, gradient = torch.where(taken, trial, here), torch.where(taken, slope, gradient)
            value, length = torch.where(taken, found, value), torch.where(taken, 1, SHRINK * length)
        eta[:, docs] = here


def _quasi_newton(gradient: Tensor, step: Tensor, change: Tensor, curvatures: Tensor) -> Tensor:
    """A direction, from the last `step`, the gradient's `change` over it, and (S, B, K) guesses."""

    def solved(x: Tensor) -> Tensor:  # the last topic's logit moves all of eta
        return x / curvatures[..., :-1] + x.sum(-1, keepdim=True) / curvatures[..., -1:]

    def dot(left: Tensor, right: Tensor) -> Tensor:
        return (left * right).sum(-1, keepdim=True)

    curved = (bend := dot(step, change)) > LEAST_BEND
    inverse = torch.where(curved, 1 / bend, 0)
    weight = inverse * dot(step, gradient)
    stretch = torch.where(curved, bend / dot(change, solved(change)), 1)
    found = stretch * solved(gradient - weight * change)
    return found + (weight - inverse * dot(change, found)) * step


def deviate(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, noise: Tensor
) -> None:
    seeds, size, least = len(eta), eta.shape[2] + 1, least_pivots(precision)
    for docs, words, amounts in bags.padded(CELLS // (seeds * size), size):
        objective = Objective(table[:, words, :size], amounts, mean[:, docs], precision)
        factor = objective.factor(eta[:, docs], least)
        noise[:, docs] = torch.linalg.solve_triangular(factor.mT, noise[:, docs].mT, upper=True).mT
