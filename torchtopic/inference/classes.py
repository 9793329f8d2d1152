"""EM for the mixture of unigrams."""

from torch import Tensor

from ..nn.factors import FLOOR, class_posterior
from ..nn.sparse import Matrix, tallied, word_scales
from .nonnegative import warm_start
from .solver import Solver


def first_responsibilities(name: str, matrix: Matrix, size: int, seeds: list[int]) -> Tensor:
    """(S, D, K), from a short NMF of the TF-IDF matrix.

    A document's own words hold it in whichever class it starts in, so EM can only polish. Least
    squares has no such pull, and does the sorting.
    """
    tfidf = Matrix(matrix.counts, word_scales(matrix.counts, "tfidf"), "tfidf", matrix.device)
    w, h = warm_start(name, tfidf, size, seeds)
    energy = w.square() * h.square().sum(1, keepdim=True) + FLOOR
    return energy / energy.sum(2, keepdim=True)


class Classes(Solver):
    """The objective is the log-likelihood per token, of the topics and shares as they stand."""

    CHECK_EVERY, MOST, TOLERANCE = 5, 500, 1e-6

    def __init__(self, matrix: Matrix, responsibilities: Tensor, beta: float) -> None:
        super().__init__(len(responsibilities))
        self.matrix, self.by_word, self.beta = matrix, matrix.by_word, beta
        self.responsibilities = responsibilities

    def step(self) -> None:
        self.logs = tallied(self.by_word, self.responsibilities).add_(self.beta).log_()
        self.prior = self.responsibilities.mean(1).clamp_(min=FLOOR)
        self.responsibilities, self.evidence = class_posterior(self.matrix, self.logs, self.prior)

    def objective(self) -> Tensor:
        return self.evidence.double().sum(1) / self.matrix.total

    def outcome(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.logs, self.prior, self.responsibilities
