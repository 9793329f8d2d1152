"""How well clusters follow the density of points (N, C). Both scores run from -1 to 1."""

from itertools import pairwise

import numpy as np
import torch

MOST_POINTS, PER_CLUSTER = 8000, (30, 500)  # that DBCV samples: in all, and within these bounds
SCORED, MIN_POINTS = 1000, 5  # DISCO's sample, and the neighbourhood that sets a point's density


def dbcv(points: np.ndarray, labels: np.ndarray) -> float:
    """Moulavi et al. (2014), with the `hdbscan` package's trees. NaN for under two clusters."""
    from hdbscan.validity import distances_between_points, internal_minimum_spanning_tree

    points, clusters = (
        points.astype(np.float64),
        [np.flatnonzero(labels == k) for k in np.unique(labels[labels >= 0])],
    )
    clusters = [rows for rows in clusters if len(rows) > 1]  # a single point has no density
    if len(clusters) < 2:
        return np.nan
    most, inner, cores, sparseness = np.clip(MOST_POINTS // len(clusters), *PER_CLUSTER), [], [], []
    for rows in clusters:
        own = points[rows[:: -(-len(rows) // most)]]
        with np.errstate(all="ignore"):
            reach, core = distances_between_points(
                own, np.zeros(len(own)), 0, d=min(own.shape[1], 16)
            )
        nodes, edges = internal_minimum_spanning_tree(reach)
        inner.append(own[nodes])
        cores.append(core[nodes])
        sparseness.append(edges[:, 2].max())
    every, core = (torch.from_numpy(np.concatenate(own)) for own in (inner, cores))
    separation = []
    for first, last in pairwise(np.cumsum([0, *map(len, inner)])):
        gaps = torch.cdist(every[first:last], every).maximum(core).maximum(core[first:last, None])
        gaps[:, first:last] = np.inf
        separation.append(float(gaps.min()))
    sizes = np.array([len(rows) for rows in clusters])
    return float(sizes @ _contrast(np.array(separation), np.array(sparseness)) / len(labels))


def disco(points: np.ndarray, labels: np.ndarray) -> float:
    """Beer et al. (2025): a silhouette in density-connectivity distances that scores outliers too.

    Past `SCORED` points it is the mean of an even sample's exact scores.
    """
    from scipy.spatial import KDTree

    names, labels = np.unique(np.append(labels, -1), return_inverse=True)
    if len(names) < 3 or len(points) <= MIN_POINTS:
        return np.nan
    order, heights = _dendrogram(points.astype(np.float64))
    cores = KDTree(points).query(points[order], [MIN_POINTS])[0][:, 0]
    labels, widest = labels[:-1][order], np.zeros(len(names))  # the outliers are 0
    np.maximum.at(widest, labels, cores)
    sizes, by_label, scores = np.bincount(labels), np.argsort(labels, kind="stable"), []
    starts = sizes.cumsum()[:-1]
    for i in range(0, len(points), -(-len(points) // SCORED)):
        # In the dendrogram's order, two points are as far apart as the highest merge between them.
        left, right = (np.maximum.accumulate(own) for own in (heights[:i][::-1], heights[i:]))
        far, own = np.concatenate([left[::-1], [0], right])[by_label], labels[i]
        if own == 0:
            nearest = np.minimum.reduceat(far, starts)
            scores.append(_contrast(np.minimum(nearest, cores[i]), widest[1:]).min())
        elif sizes[own] > 1:
            sums = np.add.reduceat(far, starts)
            others = np.delete(sums / sizes[1:], own - 1).min()
            scores.append(_contrast(others, sums[own - 1] / (sizes[own] - 1)))
        else:
            scores.append(0.0)
    return float(np.mean(scores))


def _dendrogram(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' order (N,) under single linkage in reachability, and the merges between them."""
    from hdbscan import hdbscan

    options = {"min_samples": MIN_POINTS - 1, "approx_min_span_tree": False, "core_dist_n_jobs": 1}
    merges, size = hdbscan(points, max(2, len(points) // 2), **options)[4].tolist(), len(points)
    starts, heights = [0] * (2 * size - 1), np.zeros(size - 1)
    for node, (left, right, height, _) in reversed(list(enumerate(merges, size))):
        middle = starts[node] + (1 if left < size else int(merges[int(left) - size][3]))
        starts[int(left)], starts[int(right)], heights[middle - 1] = starts[node], middle, height
    return np.argsort(starts[:size]), heights


def _contrast(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    return (larger - smaller) / np.maximum(larger, smaller).clip(1e-300)
