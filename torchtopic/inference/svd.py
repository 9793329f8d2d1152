"""The leading singular vectors of a sparse matrix, by block Lanczos on X'X."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..data.room import Home
from ..nn.sparse import Matrix, tallied
from .solver import Solver

BLOCK = 16  # narrow blocks reach a high degree in few products; 16 floats fill a cache line
JITTER = 1e-5  # gives the basis a way on when X has no more directions to offer
NULL = 1e-6  # of the largest squared singular value: float32 cannot tell less from zero


def normal(shape: tuple[int, ...], seeds: list[int], device: torch.device) -> Tensor:
    """Float32 (S, *shape), the same on every device."""
    generators = (torch.Generator().manual_seed(seed) for seed in seeds)
    drawn = [torch.randn(shape, generator=g, dtype=torch.float32) for g in generators]
    return torch.stack(drawn).to(device)


class Lanczos(Solver):
    """Grows an orthonormal basis from `start` (S, V, BLOCK), and finds the best K directions in it.

    The first iteration brings over 2 K directions and each later one K / 2, in whole blocks.
    `weights` (S, D, 1) make it X' diag(weights) X. The objective is minus the Frobenius error.
    Where words far outnumber documents, the basis is kept on the documents' side, for X X'.
    """

    CHECK_EVERY, MOST = 1, 20
    TOLERANCE = 5e-4  # of the mean square of the residuals, each relative to its Ritz value

    def __init__(
        self, matrix: Matrix, size: int, start: Tensor, weights: Tensor | None = None
    ) -> None:
        super().__init__(len(start))
        self.matrix, self.size, self.weights = matrix, size, weights
        self.flipped = matrix.shape[1] > 2 * matrix.shape[0] > 2 * (size + BLOCK)
        self.start = start = start[:, : matrix.shape[0]] if self.flipped else start
        self.rest, self.jitter = start, torch.zeros_like(start[:, :1])  # make the next block
        self.basis = start.new_zeros(len(start), 0, start.shape[1])  # (S, M or more, V or D)
        self.projected = start.new_zeros(len(start), 0, 0)  # basis X'X basis', the upper half

    def step(self) -> None:
        (seeds, room, words), held = self.basis.shape, self.projected.shape[1]
        wanted = max(self.size // 2, BLOCK) if held else 2 * self.size + 2 * BLOCK
        more = min(-(-wanted // BLOCK) * BLOCK, words - held)
        if held + more > room:
            shape = seeds, min(words, (held + more) * 3 // 2), words
            grown = Home(self.basis.device).zeros(shape, torch.float32)
            grown[:, :held], self.basis = self.basis[:, :held], grown
        self.projected = pad(self.projected, (0, more, 0, more))
        for first in range(held, held + more, BLOCK):
            self._extend(first, min(first + BLOCK, words))

    def _extend(self, first: int, stop: int) -> None:
        block = self.start.roll(first, 1).mul_(self.jitter).add_(self.rest)
        block, basis = block[..., : stop - first], self.basis[:, :first]
        if 8 * first > basis.shape[2]:  # so large a basis holds much of the jitter
            block = _outside(block, basis)
        block = _outside(torch.linalg.qr(block).Q, basis)  # again, for what rounding left
        root = torch.linalg.cholesky_ex(block.mT @ block).L
        block = block @ torch.linalg.inv_ex(root).inverse.mT
        self.basis[:, first:stop] = block.mT
        first_half, second_half = [self._to_documents, self._to_words][:: -1 if self.flipped else 1]
        basis, image = self.basis[:, :stop], second_half(first_half(block))
        self.projected[:, :stop, first:stop] = overlap = basis @ image
        self.rest = image.baddbmm_(basis.mT, overlap, alpha=-1)
        self.jitter = overlap.norm(dim=1, keepdim=True) * (JITTER / basis.shape[2] ** 0.5) + 1e-15

    def _to_documents(self, block: Tensor) -> Tensor:
        found = tallied(self.matrix.by_doc, block)
        return found if self.weights is None else found.mul_(self.weights.sqrt())

    def _to_words(self, block: Tensor) -> Tensor:
        return tallied(
            self.matrix.by_word, block if self.weights is None else block * self.weights.sqrt()
        )

    def objective(self) -> Tensor:
        # On the host: it is small, and this is where the host waits in any case.
        values, vectors = torch.linalg.eigh(self.projected.cpu(), UPLO="U")
        values, self.vectors = values.flip(1)[:, : self.size], vectors.flip(2)[..., : self.size]
        self.values = values * (values > NULL * values[:, :1])
        last = self.vectors[:, -self.rest.shape[2] :]
        residuals = (last * ((self.rest.mT @ self.rest).cpu() @ last)).sum(1)
        self.doubt = torch.where(self.values > 0, residuals / values**2, 0).mean(1)
        return -(self.matrix.square - self.values.double().sum(1)).clamp(min=0).sqrt()

    def converged(self, place: int, iterations: list[int], objective: list[float]) -> bool:
        return bool(self.doubt[place] <= self.TOLERANCE)

    def outcome(self) -> tuple[Tensor]:
        """Right singular vectors (S, V, K), largest loading positive; zeros past the rank."""
        basis = self.basis[:, : self.projected.shape[1]]
        found = (self.vectors * (self.values > 0)[:, None]).to(basis.device).mT @ basis
        if self.flipped:
            found = normalize(self._to_words(found.mT).mT.contiguous(), dim=2)
        found *= found.gather(2, found.abs().argmax(2, keepdim=True)).sign()
        return (pad(found, (0, 0, 0, self.size - found.shape[1])).mT,)


def _outside(block: Tensor, basis: Tensor) -> Tensor:
    """The part of `block` (S, V, BLOCK) that is orthogonal to `basis` (S, M, V)."""
    return block.baddbmm(basis.mT, basis @ block, alpha=-1)
