"""HDBSCAN (Campello, Moulavi and Sander 2013), exact, on the CPU from any device.

Two points' reachability is the greatest of their distance and their core distances, each to its
own `samples`-th neighbour. Single linkage in it is a spanning tree, sorted.
"""

from typing import NamedTuple

import numpy as np
import torch

from ..dispatch import implementation


class Dendrogram(NamedTuple):
    """Merge i makes node N + i, of `sizes[N + i]` points, from `children[i]` at `heights[i]`."""

    children: np.ndarray  # int64 (N - 1, 2)
    heights: np.ndarray  # float64 (N - 1,), ascending
    sizes: np.ndarray  # int64 (2 N - 1,)
    cores: np.ndarray  # float64 (N,)


def dendrogram(points: np.ndarray, samples: int, *, backend: str = "cpu") -> Dendrogram:
    """Of more than `samples` points (N, C)."""
    from .tree import linked

    op = implementation(__name__, torch.device("cpu"), backend)
    # A power of two changes no digit, and keeps every square finite.
    scale = 2.0 ** min(127, np.frexp(np.abs(points).max())[1].item())
    ends, squares, cores = op.spanning_tree(
        np.ascontiguousarray(points / scale, np.float32), samples
    )
    order = np.argsort(squares, kind="stable")
    children, sizes = linked(ends[order])
    heights, cores = (scale * np.sqrt(own, dtype=float) for own in (squares[order], cores))
    return Dendrogram(children, heights, sizes, cores)


def hdbscan(points: np.ndarray, least: int, samples: int) -> np.ndarray:
    """Labels (N,) by excess of mass: clusters have `least` points or more, and -1 is noise.

    They are numbered in no order, with gaps. All points together are never one cluster.
    """
    from .tree import selected

    return selected(*dendrogram(points, samples)[:3], least)
