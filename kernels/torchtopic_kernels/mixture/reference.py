import torch
from torch import Tensor

from ..bags import Bags
from . import LEAST, Mixture

CELLS = 2**22  # in each temporary


def mixture(bags: Bags, theta: Tensor, table: Tensor) -> Mixture:
    (seeds, _, size), times = theta.shape, bags.times(len(theta))
    found = Mixture(torch.zeros_like(times), torch.zeros_like(theta), torch.zeros_like(table))
    for docs, words, amounts in bags.padded(CELLS // (seeds * size)):
        mass = table[:, words] * theta[:, docs, None]
        mixed, counted = mass.sum(-1) + LEAST, amounts * times[:, docs, None]
        mass *= (counted / mixed)[..., None]
        found.logs[:, docs], found.by_doc[:, docs] = (counted * mixed.log()).sum(-1), mass.sum(2)
        found.by_word.index_add_(1, words.flatten(), mass.flatten(1, 2))
    return found
