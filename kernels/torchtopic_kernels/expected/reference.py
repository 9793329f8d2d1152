import torch
from torch import Tensor

from ..bags import Bags

CELLS = 2**22  # in each temporary


def expected(bags: Bags, theta: Tensor, variance: Tensor | None, table: Tensor) -> Tensor:
    variance = torch.zeros_like(theta) if variance is None else variance
    (seeds, _, size), totals = theta.shape, torch.zeros_like(table)
    times = bags.times(seeds)
    for docs, words, amounts in bags.padded(CELLS // (seeds * size)):
        mass = table[:, words, :size] * theta[:, docs, None]
        pull = variance[:, docs, None] * mass / mass.sum(-1, keepdim=True)
        mass /= 1 + pull + pull**2 / 2 + pull**3 / 6
        found = mass * (amounts * times[:, docs, None] / mass.sum(-1))[..., None]
        totals[..., :size].index_add_(1, words.flatten(), found.flatten(1, 2))
    return totals
