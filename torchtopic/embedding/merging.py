"""Which topics to join. Each rule takes their embeddings' sums (K, E) and gives groups (K,)."""

import numpy as np

from torchtopic_kernels.density import hdbscan

from ..nn.word_clusters import unit

DUPLICATE = 0.9  # the cosine, about the corpus's centre, above which two topics are one


def linkage(sums: np.ndarray) -> np.ndarray:
    """SciPy's table of K - 1 merges, by average linkage on cosine distances."""
    from scipy.cluster.hierarchy import average
    from scipy.spatial.distance import squareform

    points = unit(sums)
    distances = squareform((1 - points @ points.T).clip(0), checks=False)
    return average(distances) if len(sums) > 1 else np.zeros((0, 4))


def by_linkage(sums: np.ndarray, size: int) -> np.ndarray:
    groups = np.arange(len(sums))
    for step, (left, right, *_) in enumerate(linkage(sums)[: max(0, len(sums) - size)]):
        groups[(groups == left) | (groups == right)] = len(sums) + step
    return groups


def by_density(sums: np.ndarray) -> np.ndarray:
    """HDBSCAN's groups of two or more; the other topics stay alone."""
    alone = np.arange(len(sums))
    if len(sums) < 4:
        return alone
    found = hdbscan(unit(sums), 2, 2)
    return np.where(found < 0, alone, len(sums) + found)


def smallest_first(sums: np.ndarray, sizes: np.ndarray, size: int) -> np.ndarray:
    """Top2Vec's: the smallest topic joins its nearest, until `size` are left."""
    groups, sums, sizes = np.arange(len(sums)), sums.copy(), sizes.astype(float)
    points = unit(sums)
    for _ in range(len(sums) - size):
        small = sizes.argmin()
        count, sizes[small] = sizes[small], np.inf
        into = np.where(np.isfinite(sizes), points @ points[small], -np.inf).argmax()
        groups[groups == small], sizes[into] = into, sizes[into] + count
        sums[into] += sums[small]
        points[into] = unit(sums[into])
    return groups


def duplicates(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Centred, since some encoders give any two texts a cosine near 0.9."""
    from scipy.sparse.csgraph import connected_components

    points = unit(sums / sizes[:, None] - sums.sum(0) / max(1, sizes.sum()))
    return connected_components(points @ points.T > DUPLICATE)[1].astype(np.int64)
