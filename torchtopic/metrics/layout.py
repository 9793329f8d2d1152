"""How topics stand to each other, for maps and matrices."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

STEPS = 150
CELLS = 2**22  # of the shares at a time


def topic_map(topics: Tensor) -> np.ndarray:
    """Weights (K, V) -> points (K, 2) within the unit square's bounds, by Hellinger distance.

    Classical scaling alone piles most topics on one spot, so stress is then minimised from it.
    """
    roots = normalize(topics.abs().sqrt())
    products, size = (roots @ roots.T).double(), len(roots)
    distances = (2 - 2 * products).clamp(min=0).sqrt().fill_diagonal_(0)
    values, axes = torch.linalg.eigh(
        products - products.mean(0) - products.mean(1)[:, None] + products.mean()
    )
    points = torch.nn.functional.pad(axes * values.clamp(min=0).sqrt(), (1, 0))[:, -2:].flip(1)
    points = points + 1e-6 * torch.arange(2 * size).view(size, 2).sin()  # parts those on one spot
    # Nearly all pairs are far apart, and it is the few near ones that a reader looks for.
    wanted = (distances / distances.max().clamp(min=1e-9)) ** 3
    for _ in range(STEPS):
        pull = (wanted / torch.cdist(points, points).clamp(min=1e-9)).fill_diagonal_(0)
        points = (pull.sum(1, keepdim=True) * points - pull @ points) / size
    return (points / points.abs().max().clamp(min=1e-9)).numpy()


def correlations(shares: Tensor, lengths: Tensor) -> Tensor:
    """Of shares (S, D, K) over the documents that have tokens -> (S, K, K)."""
    step, used = max(1, CELLS // shares[:, 0].numel()), (lengths > 0).to(shares.device)[:, None]
    blocks = list(zip(shares.split(step, 1), used.split(step), strict=True))
    mean: Any = sum((own.float() * real).sum(1, keepdim=True) for own, real in blocks) / used.sum()
    scatter: Any = sum((part := (own - mean) * real).mT @ part for own, real in blocks)
    scale = scatter.diagonal(0, 1, 2).clamp(min=1e-24).rsqrt()
    found = (scatter * scale[:, None] * scale[..., None]).clamp(-1, 1)
    found.diagonal(0, 1, 2).fill_(1)
    return found
