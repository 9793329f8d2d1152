"""The M-step of the logistic-normal models, from statistics that add over documents."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..nn.logistic_normal import LEAST, LogisticNormal, even_covariance

SMOOTHING = 0.01  # added to each word's count in each topic, so that none is ruled out
# A level changes a word's rate only by what its count deviates beyond this many standard errors,
# plus one token. For a single coefficient that is near the choice by AIC that stm makes.
THRESHOLD = 2**0.5


@dataclass
class Statistics:
    """Sums over documents, all float64, with x a row of the design.

    Attributes
    ----------
    words : (S, A V, K)
        Expected counts.
    gram, cross : (S, 1 + P, 1 + P) and (S, 1 + P, M)
        Of x x' and x eta'.
    square, spread : (S, M, M)
        Of eta eta' and of the posterior covariance.
    """

    words: Tensor
    gram: Tensor
    cross: Tensor
    square: Tensor
    spread: Tensor

    @staticmethod
    def zeros(network: LogisticNormal) -> "Statistics":
        (seeds, words, size), columns = network.word_logits.shape, network.coefficients.shape[1]
        rows, free = network.level_shares.shape[1] * words, size - 1
        shapes = (rows, size), (columns, columns), (columns, free), (free, free), (free, free)
        zeros = network.word_logits.new_zeros
        return Statistics(*(zeros(seeds, *shape, dtype=torch.float64) for shape in shapes))

    def add(self, *parts: Tensor) -> None:
        for total, part in zip(vars(self).values(), parts, strict=True):
            total += part


def moments(
    design: Tensor, residuals: Tensor, coefficients: Tensor, times: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Gram, cross and square, from x (B, 1 + P) and eta's residuals (S, B, M).

    Those, unlike eta, are small enough for float32.
    """
    if times is not None:
        design, residuals = (rows * times[..., None].sqrt() for rows in (design, residuals))
    gram, cross = (design.mT @ design).double(), (design.mT @ residuals).double()
    fitted = gram @ coefficients.double()
    crossed = coefficients.double().mT @ (cross + fitted / 2)
    return gram, cross + fitted, (residuals.mT @ residuals).double() + crossed + crossed.mT


def update_topics(network: LogisticNormal, words: Tensor) -> None:
    """From expected counts (S, A V, K). With content, one round of a Poisson lasso."""
    counts = words.float().unflatten(1, (network.level_shares.shape[1], -1))
    smoothed = counts.sum(1).add_(SMOOTHING)
    if network.level_logits is None or network.interactions is None:
        network.word_logits.copy_(smoothed.log_())
        return
    common, own = network.level_logits, network.interactions
    sizes = counts.sum(2, keepdim=True) + SMOOTHING
    expected = network.by_level().mul_(sizes)
    network.word_logits.add_((change := smoothed / expected.sum(1)).log())
    change, level_shares = change[:, None], sizes / sizes.sum(1, keepdim=True)
    for logits, usual in [
        (common, (smoothed[:, None] @ level_shares.mT)),
        (own, smoothed[:, None] * level_shares),
    ]:
        expected.mul_(change).mul_(sizes / expected.sum(2, keepdim=True)).clamp_(min=LEAST)
        seen, now = (t.sum_to_size(logits.shape) for t in (counts, expected))
        without, penalty = logits.neg().exp_().mul_(now), usual.sqrt_().mul_(THRESHOLD).add_(1)
        wanted = (seen - penalty).clamp_(min=without).clamp_(max=penalty.add_(seen))
        change = wanted / now if logits is common else change
        logits.copy_(wanted.div_(without).log_())


@dataclass
class Pooled:
    """stm's prior on the prevalence coefficients, fitted by variational Bayes for each topic.

    The slopes are normal about 0, with a variance that has a heavy-tailed prior of its own. The
    design is whitened, so each update is a few scalars, kept from one M-step to the next.

    Attributes
    ----------
    noise, slopes : float64 (S, 1, M)
        The precisions of the residuals and of the slopes.
    """

    noise: Tensor
    slopes: Tensor

    ROUNDS = 3

    @staticmethod
    def start(network: LogisticNormal) -> "Pooled":
        ones = torch.ones_like(network.coefficients[:, :1], dtype=torch.float64)
        return Pooled(ones, ones * network.coefficients.shape[1])

    def shrink(self, least_squares: Tensor, residual: Tensor, docs: Any) -> Tensor:
        """Coefficients (S, 1 + P, M) and their residual sums of squares (S, 1, M) -> shrunk."""
        if not (columns := least_squares.shape[1] - 1):
            return least_squares
        size = least_squares[:, 1:].square().sum(1, keepdim=True)
        for _ in range(self.ROUNDS):
            variance = 1 / (self.noise * docs + self.slopes)
            kept = self.noise * docs * variance
            errors = residual + docs * ((1 - kept) ** 2 * size + columns * variance)
            self.noise = (docs + 1) / (errors + 1 / self.noise + 2 / (self.noise + 1))
            spread = 4 / (self.slopes + 1) + kept**2 * size + columns * variance
            self.slopes = (columns + 1) / spread
        return torch.cat([least_squares[:, :1], kept * least_squares[:, 1:]], 1)


def update_prior(
    network: LogisticNormal, pooled: Pooled, sums: Statistics, anchor: Tensor, damping: float = 0
) -> None:
    """The coefficients, and then the covariance about the new means.

    `anchor` (1 + P, 1 + P) adds imagined documents at the mean. `damping` holds the coefficients
    near their present values, as strongly as that share of the documents would.
    """
    gram, device, docs = sums.gram, sums.gram.device, sums.gram[:, :1, :1]
    held = damping * docs
    ridge = anchor + held * torch.eye(gram.shape[1], dtype=gram.dtype, device=device)
    least_squares = torch.linalg.solve_ex(gram + ridge, sums.cross + held * network.coefficients)[0]
    explained = (least_squares * (2 * sums.cross - gram @ least_squares)).sum(1)
    residual = sums.square.diagonal(0, 1, 2) - explained
    coefficients = pooled.shrink(least_squares, residual[:, None].clamp(min=0), docs)
    crossed = coefficients.mT @ (gram @ coefficients / 2 - sums.cross)
    scatter = sums.square + crossed + crossed.mT + sums.spread
    # A few imagined documents keep the covariance invertible in float32, whatever the corpus.
    imagined = 1 + docs / 10_000
    scatter += imagined * even_covariance(scatter.shape[1], device)
    network.coefficients.copy_(coefficients)
    network.set_covariance(scatter / (docs + imagined))
