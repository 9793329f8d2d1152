"""Nearest neighbours by blocked matrix products."""

import math

import torch
from torch import Tensor

from torchtopic_kernels.keep_best import keep_best

from ..nn.kmeans import kmeans

EXACT_ON_CPU, EXACT_ON_DEVICE = 2**13, 2**19  # points; more are sought in nearby cells alone
CPU_PRODUCTS, DEVICE_PRODUCTS = 2**21, 2**29  # held at a time
CELL_SIZE, CELL_STEPS, CELL_SAMPLE = 192, 4, 64  # points in a cell; and for each, in its k-means


def neighbours(points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Squared distances and rows (N, count) of each point's nearest others, nearest first.

    A place that the search could not fill has an infinite distance.
    """
    exact = EXACT_ON_CPU if points.device.type == "cpu" else EXACT_ON_DEVICE
    lists = Lists(points, points, count + 1)
    if len(points) <= max(exact, 64 * count):
        lists.search(lists.every, lists.every)
    else:
        _search_cells(lists)
    # A point is dropped by its row: rounding may put a near twin ahead of it.
    scores = lists.scores.masked_fill(lists.rows == lists.every[:, None], -math.inf)
    scores, order = scores.sort(dim=1, descending=True, stable=True)
    squares = (2 * (lists.half[:, None] - scores[:, :count])).clamp(min=0)
    return squares, lists.rows.gather(1, order[:, :count])


class Lists:
    """For each query x, the `count` points y of greatest x . y - |y|^2 / 2 that it has met."""

    def __init__(self, queries: Tensor, points: Tensor, count: int) -> None:
        self.queries, self.points, self.half = queries, points, points.square().sum(1) / 2
        self.every = torch.arange(len(queries), device=queries.device)
        self.scores = queries.new_full((len(queries), count), -math.inf)
        self.rows = torch.zeros_like(self.scores, dtype=torch.int64)

    def search(self, queries: Tensor, members: Tensor) -> None:
        """Have these rows of the queries meet these of the points."""
        inside, bias = self.points.index_select(0, members).T, -self.half[members]
        room = CPU_PRODUCTS if inside.device.type == "cpu" else DEVICE_PRODUCTS
        for block in queries.split(max(1, room // len(members))):
            fresh = torch.addmm(bias, self.queries.index_select(0, block), inside)
            keep_best(fresh, block, members, self.scores, self.rows)


def _search_cells(lists: Lists) -> None:
    """Each point meets its own k-means cell, and then the cells that are next nearest."""
    points, cells = lists.points, len(lists.points) // CELL_SIZE
    sample = points[:: max(1, len(points) // (CELL_SAMPLE * cells))]
    centres = kmeans(sample, cells, 0, CELL_STEPS, spread=False)[0]
    probes = max(round(2.2 * cells**0.37), 2 + 16 * lists.rows.shape[1] // CELL_SIZE)
    near = Lists(points, centres, min(cells, probes))
    near.search(near.every, near.every[:cells])
    members, visitors = (_by_cell(own, cells) for own in (near.rows[:, :1], near.rows[:, 1:]))
    for queries in (members, visitors):
        for own, inside in zip(queries, members, strict=True):
            if len(own) and len(inside):
                lists.search(own, inside)


def _by_cell(cells_of: Tensor, cells: int) -> tuple[Tensor, ...]:
    """For each cell, the rows of (N, P) that name it."""
    ordered, order = cells_of.flatten().sort(stable=True)
    return (order // cells_of.shape[1]).split(ordered.bincount(minlength=cells).tolist())
