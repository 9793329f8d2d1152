"""UMAP (McInnes, Healy and Melville 2018) on the points' device, the same on any threads."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.layout import Graph, layout

REPEATS = 8  # of an edge of weight 1, in the lists that neighbours are drawn from
# Beside umap-learn's, these are twice the epochs at gentler rates, so that seeds agree better, and
# two more pushes for each pull, which leaves fewer points between clusters.
NEGATIVES, RATE = 7, 0.3
SMALL, EPOCHS, SMALL_EPOCHS = 10_000, 400, 1000
SPREAD = 10.0  # of the start, along each axis


def fuzzy_graph(distances: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From neighbours (N, k) to the edges' sources, in order, targets and weights, both ways."""
    size, count = rows.shape
    excess = (distances - distances[:, :1]).nan_to_num(math.inf, math.inf)
    low, high = (torch.full_like(excess[:, :1], bound) for bound in (-30, 30))
    for _ in range(20):  # the log of the width at which a point's weights sum to log2(k + 1)
        middle = (low + high) / 2
        wide = (-excess / middle.exp()).clamp(min=-40).exp().sum(1, keepdim=True) > math.log2(
            count + 1
        )
        low, high = torch.where(wide, low, middle), torch.where(wide, middle, high)
    weights, own = (-excess / high.exp()).exp(), torch.arange(size, device=rows.device)[:, None]
    weights[:, 0] = 1
    keys, order = torch.cat([own * size + rows, rows * size + own]).flatten().sort(stable=True)
    weights, twin = weights.flatten().repeat(2)[order], keys == keys.roll(1)
    weights = weights + (1 - weights) * (weights * twin).roll(-1)  # the fuzzy union
    keys, weights = keys[~twin], weights[~twin]
    return keys // size, keys % size, weights


def laid_out(
    edges: tuple[Tensor, Tensor, Tensor], start: Tensor, min_dist: float, seed: int
) -> Tensor:
    """Points (N, C) that keep the graph's neighbours together, from a rough `start` (N, C)."""
    (sources, targets, weights), size, device = edges, len(start), start.device
    # Rounding the running total loses no weight, however thinly it is spread.
    ends = ((weights * (REPEATS * 2**10)).long().cumsum(0) + 2**9) // 2**10
    ends = torch.nn.functional.pad(ends, (1, 0))
    offsets = ends[torch.searchsorted(sources, torch.arange(size + 1, device=device))]
    degree = int(offsets[-1]) / size / REPEATS
    steps = round(degree * (SMALL_EPOCHS if size <= SMALL else EPOCHS))
    generator = torch.Generator().manual_seed(seed)
    graph = Graph(
        offsets,
        targets.int().repeat_interleave(ends.diff()),
        offsets.diff().float() / (degree * REPEATS),
        torch.randint(2**32, (size,), generator=generator).to(device),
    )
    turns = torch.arange(steps * NEGATIVES).view(steps, NEGATIVES) % (size - 1)
    shifts = (1 + torch.randperm(size - 1, generator=generator))[turns].to(device)
    start = start - start.amin(0)
    start = start * (SPREAD / start.amax(0).clamp(min=1e-20))
    jitter = torch.randn(start.shape, generator=generator, dtype=torch.float32).to(device)
    rates = (RATE * np.linspace(1, 0, steps, endpoint=False) ** 2).tolist()
    return layout((start + 1e-3 * jitter).T, graph, shifts, rates, *curve(min_dist)).T.contiguous()


@cache
def curve(min_dist: float) -> tuple[float, float]:
    """The a and b for which 1 / (1 + a d^2b) is nearest to exp(min_dist - d), capped at 1."""
    d = np.linspace(0, 3, 300)[1:]
    wanted, found = np.exp(min_dist - d).clip(max=1), np.array([0.0, 1.0])
    terms = np.stack([np.ones_like(d), 2 * np.log(d)], 1)
    for _ in range(50):  # Gauss-Newton in log a and b
        fitted = 1 / (1 + np.exp(terms @ found))
        found += np.linalg.lstsq(terms * (fitted * (fitted - 1))[:, None], wanted - fitted)[0]
    return math.exp(found[0]), float(found[1])
