"""How well clusters follow the density of points (N, C). Both scores run from -1 to 1."""

from itertools import pairwise

import numpy as np
import torch

from torchtopic_kernels.density import Dendrogram, dendrogram
from torchtopic_kernels.density.reference import prim

MOST_POINTS, PER_CLUSTER = 8000, (30, 500)  # that DBCV samples: in all, and within these bounds
SCORED, MIN_POINTS = 1000, 5  # DISCO's sample, and the neighbourhood that sets a point's density


def dbcv(points: np.ndarray, labels: np.ndarray) -> float:
    """Moulavi et al. (2014), on an even sample of each large cluster. NaN for under two."""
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
        reach, sparse = _reachabilities(own)
        ends, lengths = prim(reach)
        inside = np.bincount(ends.ravel()) > 1
        inside[0] |= not inside.any()
        between = inside[ends].all(1)
        inner.append(own[inside])
        cores.append(sparse[inside])
        sparseness.append(lengths[between].max() if between.any() else lengths.max())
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
    names, labels = np.unique(np.append(labels, -1), return_inverse=True)
    if len(names) < 3 or len(points) <= MIN_POINTS:
        return np.nan
    tree = dendrogram(points, MIN_POINTS - 1)
    order, heights = _in_order(tree)
    cores = tree.cores[order]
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


def _reachabilities(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, N) within one cluster, and the core distances (N,), to which all its points add."""
    from scipy.spatial.distance import cdist

    distances, width = cdist(points, points), points.shape[1]
    logs = torch.from_numpy(np.where(distances > 0, distances, np.inf)).log()
    cores = (((-width * logs).logsumexp(1) - np.log(len(points) - 1)) / -width).exp()
    found = cores.nan_to_num(posinf=0).numpy()
    return np.maximum(distances, np.maximum.outer(found, found)), found


def _in_order(tree: Dendrogram) -> tuple[np.ndarray, np.ndarray]:
    """The points (N,) from left to right, and the height of the merge between each two."""
    size, sizes = len(tree.cores), tree.sizes.tolist()
    starts, places = [0] * len(sizes), []
    for node, (left, right) in reversed(list(enumerate(tree.children.tolist(), size))):
        starts[left], starts[right] = starts[node], starts[node] + sizes[left]
        places.append(starts[right])
    return np.argsort(starts[:size]), tree.heights[::-1][np.argsort(places)]


def _contrast(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    return (larger - smaller) / np.maximum(larger, smaller).clip(1e-300)
