"""Many regressions on one design, solved at once, and Rubin's rules to pool them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ..data.room import Home

LINKS = ("identity", "logit")
CELLS = 2**23  # of a temporary
MOST_STEPS, TOLERANCE, LEAST = 50, 1e-9, 1e-8  # of the logit's reweighting, and of its mean


@dataclass(frozen=True)
class Regression:
    """A design, float64 (D, P) with its intercept, whose other tensors share its device.

    Attributes
    ----------
    weights : float64 (D,)
    clusters : int64 (D,), numbered from 0 to `groups` - 1, or None
    robust : bool
        Whether an error is the larger of a sandwich and a model's, in place of the textbook's.
    """

    design: Tensor
    weights: Tensor
    clusters: Tensor | None = None
    groups: int = 0
    link: str = "identity"
    robust: bool = False
    weighted: bool = False  # sampling weights need a sandwich

    @property
    def degrees_of_freedom(self) -> int:
        if self.clusters is None:
            return len(self.design) - self.design.shape[1]
        return max(
            1, self.groups - (round(float(self._cluster_leverage[1].sum())) if self.robust else 1)
        )

    def determines(self, rows: np.ndarray) -> np.ndarray:
        """Which of the contrasts (Q, P) the documents of positive weight fix: bool (Q,)."""
        values, vectors = np.linalg.eigh(self._gram.cpu().numpy())
        free = rows @ vectors[:, values < 1e-9 * values[-1]]
        return np.linalg.norm(free, axis=1) < 1e-6 * np.linalg.norm(rows, axis=1)

    def coefficients(self, outcomes: Tensor) -> Tensor:
        """Float64 (D, R) -> (R, P)."""
        x, weights = self.design, self.weights[:, None]
        if self.link == "identity":
            return (self._projection @ outcomes).T
        # From the mean, since Newton's steps from 0 are slow to reach a rare topic.
        found = outcomes.new_zeros(outcomes.shape[1], x.shape[1])
        found[:, 0] = ((weights * outcomes).sum(0) / weights.sum()).logit(LEAST)
        for _ in range(MOST_STEPS):
            mean = self._mean(found)
            scores = (weights * (outcomes - mean)).T @ x
            step = self._solve(weights * mean * (1 - mean), scores)
            step *= 2 / (x @ step.T).abs().amax(0).clamp(min=2)[:, None]
            found += step
            if (x @ step.T)[self.weights > 0].abs().max() < TOLERANCE:
                break
        return found

    def covariances(self, outcomes: Tensor, coefficients: Tensor) -> Tensor:
        """(C, R, P, P): each way to estimate them, of which a contrast takes the largest."""
        (docs, columns), weights = self.design.shape, self.weights[:, None]
        linear = self.link == "identity"
        if linear and self.clusters is None and not (self.robust or self.weighted):
            explained = (coefficients @ self._gram * coefficients).sum(1)
            # No residual is formed.
            squares = self.weights @ torch.square(outcomes, out=self._room(1, outcomes)) - explained
            return (torch.linalg.inv(self._gram) * squares[:, None, None] / (docs - columns))[None]
        mean = self._mean(coefficients, self._room(1, outcomes))
        bread = torch.linalg.inv(self._grams(weights if linear else weights * mean * (1 - mean)))
        residuals = torch.sub(outcomes, mean, out=mean if linear else None)
        scores = torch.mul(weights, residuals, out=self._room(2, outcomes))
        if self.clusters is not None:
            factor = self.groups / (self.groups - 1) * (docs - 1) / (docs - columns)
            found = [factor * bread @ self._cluster_grams(scores) @ bread]
        else:
            factor = docs / (docs - columns) if linear else 1
            found = [factor * bread @ self._grams(scores.square_()) @ bread]
        if self.robust:
            scale = 1 if linear else (mean * (1 - mean)).sqrt()
            meat = self._working_meat(residuals if linear else residuals / scale, weights * scale)
            found.append(bread @ meat @ bread)
        return torch.stack(found)

    def _room(self, place: int, like: Tensor) -> Tensor:
        """Float64 scratch that every draw shares: fresh pages would cost more than the sums.

        Place 0 holds the outcomes, 1 their squares or residuals, and 2 the scores, which
        `_working_meat` overwrites.
        """
        if place not in self._scratch or self._scratch[place].shape != like.shape:
            self._scratch[place] = Home(like.device).zeros(like.shape, torch.float64)
        return self._scratch[place]

    @cached_property
    def _scratch(self) -> dict[int, Tensor]:
        return {}

    @cached_property
    def _gram(self) -> Tensor:
        return self._grams(self.weights[:, None])[0]

    @cached_property
    def _projection(self) -> Tensor:
        """(P, D), from outcomes to the linear coefficients."""
        return self._solve(
            self.weights[:, None], self.weights[:, None] * self.design
        ).T.contiguous()

    def _working_meat(self, residuals: Tensor, scale: Tensor) -> Tensor:
        """The scores' covariance if residuals (D, R) are noise of one size plus a cluster's own.

        A sandwich sees no error in a level that few documents or clusters hold; this does.
        """
        docs, columns = self.design.shape
        squares = torch.square(residuals, out=self._room(2, residuals)).sum(0)
        noise, own = squares / (docs - columns), self._grams(scale.square())
        if self.clusters is None:
            return noise[:, None, None] * own
        sizes, leverage = self._cluster_leverage
        between = (self._by_cluster(residuals).square() / sizes[:, None]).sum(0)
        spent = leverage.sum()
        inside = docs - self.groups - (columns - spent)
        noise = torch.where(inside > 1, (squares - between) / inside.clamp(min=1), noise)
        shared = (between - (self.groups - spent) * noise) / (docs - sizes @ leverage).clamp(min=1)
        return noise[:, None, None] * own + shared.clamp(min=0)[
            :, None, None
        ] * self._cluster_grams(scale)

    @cached_property
    def _cluster_leverage(self) -> tuple[Tensor, Tensor]:
        """Each cluster's size, and how much of its mean the design fits, from 0 to 1: (G,)."""
        sums = self._by_cluster(self.design)
        return sums[:, 0], (sums * torch.linalg.solve(self.design.T @ self.design, sums.T).T).sum(
            1
        ) / sums[:, 0]

    def _cluster_grams(self, factors: Tensor) -> Tensor:
        """The sum over clusters of s s', where s sums x times a column of `factors` (D, R)."""
        sums = torch.stack([self._by_cluster(factors * x[:, None]) for x in self.design.T], 2)
        return torch.einsum("gri,grj->rij", sums, sums)

    def _solve(self, weights: Tensor, right: Tensor) -> Tensor:
        """A resample may leave a coefficient free; the ridge sets it to 0, and moves no other."""
        grams = self._grams(weights)
        grams.diagonal(0, 1, 2).add_(1e-13 * grams[:, :1, 0])
        if len(grams) == 1:
            return torch.linalg.solve(grams[0], right.T).T
        return torch.linalg.solve(grams, right[..., None])[..., 0]

    def _mean(self, coefficients: Tensor, out: Tensor | None = None) -> Tensor:
        linear = torch.mm(self.design, coefficients.T, out=out)
        return linear if self.link == "identity" else linear.sigmoid_().clamp_(LEAST, 1 - LEAST)

    def _grams(self, weights: Tensor) -> Tensor:
        """The sum of x x' under each column of `weights` (D, R): (R, P, P)."""
        columns = self.design.shape[1]
        if weights.shape[1] == 1:
            return ((self.design * weights).T @ self.design)[None]
        step, total = max(1, CELLS // columns**2), weights.new_zeros(weights.shape[1], columns**2)
        if step >= len(weights):
            return (self._pairs @ weights).T.unflatten(1, (columns, columns))
        for x, own in zip(self.design.split(step), weights.split(step), strict=True):
            total.addmm_(own.T, (x[:, :, None] * x[:, None]).flatten(1))
        return total.unflatten(1, (columns, columns))

    @cached_property
    def _pairs(self) -> Tensor:
        """x x' for each document, (P P, D), where that is small enough to keep."""
        return (self.design.T[:, None] * self.design.T).flatten(0, 1).contiguous()

    def _by_cluster(self, terms: Tensor) -> Tensor:
        """By index_put_, which unlike index_add_ adds in a fixed order on CUDA."""
        assert self.clusters is not None
        total = terms.new_zeros(self.groups, terms.shape[1])
        if terms.device.type == "cpu":
            return total.index_add_(0, self.clusters, terms)
        return total.index_put_((self.clusters,), terms, accumulate=True)

    def pooled(self, draws: Iterable[Tensor], width: int) -> "Pooled":
        """From draws of `width` outcomes, each (D, R), as many at once as fit."""
        draws, (docs, columns) = iter(draws), self.design.shape
        cells = CELLS // 16 if self.design.is_cpu else 8 * CELLS  # in cache, or a GPU's fill
        at_once = max(1, cells // (width * (docs + columns * (columns + self.groups))))
        found, within = [], torch.zeros((), dtype=torch.float64)
        while some := list(islice(draws, at_once)):
            outcomes = torch.cat(some, 1) if len(some) > 1 else some[0]
            outcomes = self._room(0, outcomes).copy_(outcomes)
            coefficients = self.coefficients(outcomes)
            covariances = self.covariances(outcomes, coefficients).unflatten(1, (-1, width))
            found.append(coefficients.unflatten(0, (-1, width)).cpu())
            within = within + covariances.sum(1).cpu()
        self._scratch.clear()
        stacked = torch.cat(found).numpy()
        return Pooled(stacked, within.numpy() / len(stacked), self.degrees_of_freedom)


@dataclass(frozen=True)
class Pooled:
    """The coefficients of M draws, (M, R, P), and their mean `covariances`, (C, R, P, P)."""

    draws: np.ndarray
    within: np.ndarray
    degrees_of_freedom: int

    def contrasts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of rows (R or 1, Q, P) times coefficients: estimate, error, degrees of freedom (R, Q).

        The last are Barnard and Rubin's (1999).
        """
        values, count = (rows @ self.draws[..., None])[..., 0], len(self.draws)
        within, whole = (rows @ self.within * rows).sum(-1).max(0).clip(0), self.degrees_of_freedom
        if count == 1:
            return values[0], np.sqrt(within), np.full(within.shape, float(whole))
        between = (1 + 1 / count) * values.var(0, ddof=1)
        missing = between / (within + between + 1e-300)
        observed = (whole + 1) / (whole + 3) * whole * (1 - missing).clip(1e-9)
        freedom = 1 / (missing**2 / (count - 1) + 1 / observed)
        return values.mean(0), np.sqrt(within + between), freedom.clip(min(1, whole))
