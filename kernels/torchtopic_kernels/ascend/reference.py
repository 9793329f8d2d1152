import torch
from torch import Tensor

from ..bags import Bags
from . import FLOOR, Ascent

CELLS = 2**24  # of the table, gathered at a time


def ascend(
    bags: Bags, table: Tensor, alpha: Tensor, gamma: Tensor, steps: int, tolerance: float
) -> Ascent:
    """Documents that have stopped repeat their last step, since asking would stall the device."""
    seeds, _, size = gamma.shape
    found = Ascent(*(torch.empty_like(like) for like in (gamma, gamma, gamma[..., 0])))
    for docs, words, amounts in bags.padded(CELLS // (seeds * size)):
        rows, own = table[:, words, :size], gamma[:, docs]  # (S, B, E, K), (S, B, K)
        for _ in range(steps):
            logs = own.digamma()
            logs = (logs - logs.amax(2, keepdim=True)).clamp(min=FLOOR)
            theta = logs.exp()
            norms = (rows * theta[:, :, None]).sum(3)
            counts = theta * (rows * (amounts / norms)[..., None]).sum(2)
            new = counts + alpha[:, None]
            own = torch.where((new - own).abs().mean(2, keepdim=True) < tolerance, own, new)
        found.theta[:, docs], found.counts[:, docs] = theta, counts
        found.evidence[:, docs] = (amounts * norms.log()).sum(2) - (counts * logs).sum(2)
    return found
