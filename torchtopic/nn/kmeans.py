"""k-means in blocked matrix products, from a greedy k-means++ start."""

import math

import torch
from torch import Tensor

CELLS = 2**22  # distances held at a time
MOST_CANDIDATES = 2**13  # points that the start looks at


def kmeans(
    points: Tensor, size: int, seed: int, steps: int = 100, *, spread: bool = True
) -> tuple[Tensor, Tensor]:
    """Centres (K, E), and the labels of points (N, E). Centres repeat if points do.

    Without `spread` the start is K evenly spaced rows, which gives cells of more even size.
    """
    if spread:
        centres = _spread_out(points, size, torch.Generator().manual_seed(seed))
    else:
        centres = points[torch.arange(size) * len(points) // size]
    labels = nearest(points, centres)
    for _ in range(steps):
        sums, counts = class_sums(points, labels, size)
        centres = torch.where(counts[:, None] > 0, sums / counts[:, None].clamp(min=1), centres)
        before, labels = labels, nearest(points, centres)
        if torch.equal(before, labels):
            break
    return centres, labels


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    """Each point's nearest centre, int64 (N,)."""
    half = centres.square().sum(1) / 2
    blocks = points.split(max(1, CELLS // len(centres)))
    return torch.cat([torch.addmm(half, own, centres.T, alpha=-1).min(1).indices for own in blocks])


def class_sums(points: Tensor, labels: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The sum (K, E) and number (K,) of the points of each label from 0, added in a fixed order."""
    ordered, order = labels.sort(stable=True)
    starts = torch.searchsorted(ordered, torch.arange(size + 1, device=labels.device))
    skip = int(starts[0])  # the outliers
    sums = torch.nn.functional.embedding_bag(order[skip:], points, starts[:-1] - skip, mode="sum")
    return sums, starts.diff()


def _spread_out(points: Tensor, size: int, generator: torch.Generator) -> Tensor:
    rows = torch.randperm(len(points), generator=generator)[: max(MOST_CANDIDATES, 8 * size)]
    points = points[rows.to(points.device)]
    squares, tries = points.square().sum(1), 4 + int(math.log(size))
    draws = torch.rand(size, tries, generator=generator, dtype=torch.float32).to(points)
    chosen, gaps = [], torch.full_like(squares, 4) * squares.max()
    for own in draws:
        tried = (gaps.cpu() + 1e-30).cumsum(0).to(points.device)  # CUDA's sum has no fixed order
        tried = torch.searchsorted(tried, own * tried[-1]).clamp(max=len(points) - 1)
        after = (squares[tried, None] + squares - 2 * points[tried] @ points.T).clamp(min=0)
        after = after.minimum(gaps)
        best = after.sum(1).argmin(0, keepdim=True)
        chosen.append(tried[best])
        gaps = after[best][0]
    return points[torch.cat(chosen)]
