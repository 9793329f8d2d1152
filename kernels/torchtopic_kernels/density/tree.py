"""From a spanning tree to a dendrogram, and from that to clusters."""

import numpy as np

from .. import threads


@threads.inlined
def root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def linked(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted edges (N - 1, 2) -> each merge's children, and each node's size."""
    children, sizes = np.empty_like(ends), np.ones(2 * len(ends) + 1, np.int64)
    _link(ends, np.arange(len(sizes)), children, sizes)
    return children, sizes


@threads.serial
def _link(ends: np.ndarray, parents: np.ndarray, children: np.ndarray, sizes: np.ndarray) -> None:
    for merge in range(len(ends)):
        left, right, node = (
            root(parents, ends[merge, 0]),
            root(parents, ends[merge, 1]),
            len(ends) + 1 + merge,
        )
        children[merge, 0], children[merge, 1] = left, right
        parents[left], parents[right], sizes[node] = node, node, sizes[left] + sizes[right]


def selected(
    children: np.ndarray, heights: np.ndarray, sizes: np.ndarray, least: int
) -> np.ndarray:
    labels = np.full(len(sizes), -1)
    _select(children, 1 / heights.clip(1e-30), sizes, least, labels, *np.zeros((2, len(sizes))))
    return labels[: len(children) + 1]


@threads.serial
def _select(
    children: np.ndarray, densities: np.ndarray, sizes: np.ndarray, least: int, labels: np.ndarray,
    mass: np.ndarray, below: np.ndarray,
) -> None:  # fmt: skip
    """A node's `mass` sums the densities at which its points leave its cluster, and `below` is the
    excess of mass of the best clusters under that one.
    """
    first = len(children) + 1
    for merge in range(len(children)):
        node, density = first + merge, densities[merge]
        splits = min(sizes[children[merge, 0]], sizes[children[merge, 1]]) >= least
        for side in range(2):
            child = children[merge, side]
            if splits:
                excess = mass[child] - sizes[child] * density
                labels[child] = child if excess >= below[child] else -1
                below[node] += max(excess, below[child])
            if splits or sizes[child] < least:
                mass[node] += sizes[child] * density
            else:
                mass[node], below[node] = mass[node] + mass[child], below[child]
    for merge in range(len(children) - 1, -1, -1):
        if labels[first + merge] >= 0:
            labels[children[merge, 0]] = labels[children[merge, 1]] = labels[first + merge]
