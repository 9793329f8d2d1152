"""Non-negative factors X ~ W H': their starts, and a solver for each loss."""

import torch
from torch import Tensor

from torchtopic_kernels.bags import Bags
from torchtopic_kernels.descend import descend

from ..nn.factors import FLOOR, apportioned, divergence_error, frobenius_error
from ..nn.sparse import TINY, Matrix, tallied
from .solver import Solver
from .svd import BLOCK, Lanczos, normal

WARM_ITERS = 30


def start(name: str, matrix: Matrix, size: int, seeds: list[int]) -> tuple[Tensor, Tensor]:
    """W (S, D, K) and H (S, V, K): "random", "perturbed", or else the one that ignores seeds."""
    (docs, words), device = matrix.shape, matrix.device
    if name == "random":
        drawn = normal((docs + words, size), seeds, device).abs()
        drawn *= (matrix.total / (docs * words * size)) ** 0.5
        return drawn[:, :docs].contiguous(), drawn[:, docs:].contiguous()
    block, weights = normal((words, BLOCK), [0], device), None
    if name == "perturbed":  # a Bayesian bootstrap of the documents: these are exponential
        weights = normal((docs, 2), seeds, device).square().mean(2, keepdim=True)
        block = block.expand(len(seeds), -1, -1)
    (right,) = Lanczos(matrix, size, block, weights).run(None)
    w, h = (_filled(matrix, factor) for factor in _nndsvd(tallied(matrix.by_doc, right), right))
    return w.expand(len(seeds), -1, -1).contiguous(), h.expand(len(seeds), -1, -1).contiguous()


def warm_start(name: str, matrix: Matrix, size: int, seeds: list[int]) -> tuple[Tensor, Tensor]:
    """`start` after some least squares, which moves words and documents between topics freely."""
    w, h = Frobenius(matrix, *start(name, matrix, size, seeds)).run(WARM_ITERS)
    return w, h


def _filled(matrix: Matrix, factor: Tensor) -> Tensor:
    """With the matrix's mean in place of zeros, so that no entry is ruled out from the start."""
    return torch.where(factor > 1e-6, factor, matrix.total / (matrix.shape[0] * matrix.shape[1]))


def _nndsvd(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The heavier sign of each term of X ~ left right' (Boutsidis and Gallopoulos 2008)."""

    def length(x: Tensor) -> Tensor:
        return x.square().sum(1, keepdim=True).clamp(min=FLOOR).sqrt()

    plus, minus = (length((left * s).relu_()) * length((right * s).relu_()) for s in (1, -1))
    sign = 1 - 2 * (minus > plus).float()
    left, right = (left * sign).relu_(), (right * sign).relu_()
    balance = (length(left) / length(right)).sqrt()
    return left / balance, right * balance


class Frobenius(Solver):
    """Hierarchical alternating least squares, with momentum on H (after Ang and Gillis 2019).

    A seed whose error rises loses its momentum. The objective is minus the error. Where words far
    outnumber documents it works on X', since the momentum and the error cost passes over H.
    """

    CHECK_EVERY, MOST, TOLERANCE = 5, 1000, 1e-7

    def __init__(self, matrix: Matrix, w: Tensor, h: Tensor) -> None:
        super().__init__(len(w), matrix.square**0.5 / 4)
        self.square, self.flipped = matrix.square, matrix.shape[1] > 2 * matrix.shape[0]
        self.by_row, self.by_column = matrix.by_doc, matrix.by_word
        if self.flipped:
            self.by_row, self.by_column, w, h = self.by_column, self.by_row, h, w
        self.w, self.h, self.ahead = w, h, h.clone()
        self.error = w.new_full((len(w),), torch.inf, dtype=torch.float64)
        self.streak = w.new_zeros(len(w))

    def step(self) -> None:
        w, h = self.w, self.ahead
        descend(w, tallied(self.by_row, h), h.mT @ h, sweeps=1)
        target, gram = tallied(self.by_column, w), w.mT @ w
        descend(h, target, gram, sweeps=1)
        error = frobenius_error(self.square, h, target, gram)
        self.streak = (self.streak + 1) * (error < self.error)
        momentum = (self.streak - 1).clamp(min=0) / (self.streak + 2)
        self.ahead = h.lerp(self.h, -momentum[:, None, None]).relu_()
        self.h, self.error = h, error

    def objective(self) -> Tensor:
        return -self.error

    def outcome(self) -> tuple[Tensor, Tensor]:
        return (self.h, self.w) if self.flipped else (self.w, self.h)


class Divergence(Solver):
    """Multiplicative steps, each from a point that continues the entries' last rises.

    After Hien, Leplat and Gillis (2025). The objective is minus the error.
    """

    CHECK_EVERY, MOST, TOLERANCE = 10, 1000, 1e-5

    def __init__(self, matrix: Matrix, w: Tensor, h: Tensor) -> None:
        super().__init__(len(w), matrix.total**0.5 / 4)
        self.matrix, self.by_word = matrix, matrix.by_word
        self.w, self.h = _filled(matrix, w), _filled(matrix, h)
        self.last_w, self.last_h = self.w, self.h

    def step(self) -> None:
        momentum = self.done / (self.done + 3)

        def moved(own: Tensor, last: Tensor, other: Tensor, bags: Bags) -> Tensor:
            ahead = own.add((own - last).relu_(), alpha=momentum)
            mass = other.sum(1, keepdim=True).clamp_(min=TINY)
            return (apportioned(bags, other, ahead) / mass).clamp_(min=FLOOR)

        self.last_w, self.w = self.w, moved(self.w, self.last_w, self.h, self.by_word)
        self.last_h, self.h = self.h, moved(self.h, self.last_h, self.w, self.matrix.by_doc)

    def objective(self) -> Tensor:
        return -divergence_error(self.matrix, self.w, self.h)

    def outcome(self) -> tuple[Tensor, Tensor]:
        return self.w, self.h
