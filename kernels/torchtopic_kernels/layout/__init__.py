"""UMAP's layout, with every point moved at once, so that no result depends on threads.

In a step each point is drawn to one neighbour and pushed from a few other points, by the gradients
of UMAP's cross-entropy for the similarity 1 / (1 + a d^2b). Those others are a fixed number of rows
away, the same for all points, so they are read in order.
"""

from typing import NamedTuple

from torch import Tensor

from ..dispatch import implementation

GOLDEN = 0x9E3779B9  # of 2^32: its multiples pass evenly through a point's neighbours
LONGEST = 4.0  # one point's force on another, in each coordinate
NEAR, TOUCHING = 1e-3, 1e-12  # added to squared distances, for the push and for all


class Graph(NamedTuple):
    """Point i's neighbours are targets[offsets[i] : offsets[i + 1]], repeated by their weights.

    `pace` scales its moves, and `phases`, from 0 to 2^32, say which neighbour it meets first.
    """

    offsets: Tensor  # int64 (N + 1,), with a neighbour for every point
    targets: Tensor  # int32
    pace: Tensor  # float32 (N,)
    phases: Tensor  # int64 (N,)


def layout(
    points: Tensor, graph: Graph, shifts: Tensor, rates: list[float], a: float, b: float, *,
    backend: str | None = None,
) -> Tensor:  # fmt: skip
    """Float32 points (C, N) after a step at each of `rates`, with the rows of int64 `shifts`."""
    return implementation(__name__, points.device, backend).layout(
        points.contiguous(), graph, shifts.contiguous(), rates, a, b
    )
