import numpy as np


def spanning_tree(points: np.ndarray, samples: int) -> tuple[np.ndarray, ...]:
    """The edges (N - 1, 2), their squared reachabilities, and the squared core distances (N,)."""
    squares = np.square(points[:, None] - points).sum(2)
    cores = np.sort(squares)[:, samples]
    return *prim(np.maximum(squares, np.maximum.outer(cores, cores))), cores


def prim(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges (N - 1, 2) of a least spanning tree of (N, N), and their weights.

    Among equal edges a point takes the one to the lowest row, as in the `hdbscan` package.
    """
    size = len(weights)
    ends, outside = np.zeros((size - 1, 2), np.int64), np.arange(size) > 0
    nearest = np.where(outside, weights[0], np.inf)
    for edge in ends:
        new = nearest.argmin()
        edge[:], outside[new] = (np.where(outside, np.inf, weights[new]).argmin(), new), False
        nearest = np.where(outside, np.minimum(nearest, weights[new]), np.inf)
    return ends, weights[ends[:, 0], ends[:, 1]]
