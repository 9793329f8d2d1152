from torch import Tensor

from ..bags import Bags

CELLS = 2**22  # in each temporary


def add_expected(bags: Bags, theta: Tensor, table: Tensor, totals: Tensor) -> None:
    seeds, _, size = theta.shape
    for docs, words, amounts in bags.padded(CELLS // (seeds * size)):
        mass = table[:, words, :size] * theta[:, docs, None]
        found = mass * (amounts / mass.sum(-1))[..., None]
        totals.index_add_(1, words.flatten(), found.flatten(1, 2).double())
