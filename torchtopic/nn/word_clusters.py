"""Keywords from word vectors."""

import numpy as np

STEPS, TRIES = 50, 8


def clustered(vectors: np.ndarray, size: int, count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Unit vectors (V, E) -> unit centres (K, E), and each one's `count` nearest members.

    It is k-means from a greedy k-means++ start, with a fixed seed.
    """
    from scipy.cluster.vq import vq
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng(0)
    chosen, gaps = [], np.full(len(vectors), 4.0)
    for _ in range(size):
        tried = rng.choice(len(vectors), TRIES, p=(gaps + 1e-12) / (gaps + 1e-12).sum())
        after = np.minimum(gaps, (2 - 2 * vectors[tried] @ vectors.T).clip(0))
        chosen.append(tried[best := after.sum(1).argmin()])
        gaps = after[best]
    centres, rows = vectors[chosen], np.arange(len(vectors))
    for _ in range(STEPS):
        labels = vq(vectors, centres)[0]
        sums = (
            csr_matrix((np.ones(len(rows), vectors.dtype), (labels, rows)), (size, len(rows)))
            @ vectors
        )
        before, centres = centres, np.where(sums.any(1, keepdims=True), unit(sums), centres)
        if np.array_equal(before, centres):
            break
    nearest = np.argsort(-(vectors * centres[labels]).sum(1), kind="stable")
    return centres, [nearest[labels[nearest] == topic][:count] for topic in range(size)]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
