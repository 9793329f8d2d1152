"""The cluster stage: a label for each point, -1 for an outlier."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtopic_kernels.block import MAX_TOPICS
from torchtopic_kernels.density import hdbscan

from ..data import checks
from ..nn.kmeans import kmeans
from .reducers import fresh, stage_of

FIXED_K = ("kmeans", "gmm", "agglomerative")
CLUSTERERS = ("hdbscan", *FIXED_K)
FEW_COPIES = 4
UNLIKE = 0.05  # the share of a cluster's points that count as far from its centre
STARTS = 3  # of k-means
MOST_LINKED = 2**12  # Ward's method holds all pairs, so more points are first gathered into cells


@dataclass(frozen=True, eq=False)
class Clusterer:
    method: Any
    num_clusters: int | None
    min_cluster_size: int
    min_samples: int | None

    @staticmethod
    def of(method: Any, num_clusters: Any, min_cluster_size: Any, min_samples: Any) -> "Clusterer":
        if num_clusters is not None:
            num_clusters = checks.whole_number("num_clusters", num_clusters, 1, MAX_TOPICS)
        if min_samples is not None:
            min_samples = checks.whole_number("min_samples", min_samples, 1)
        if method is None:
            method = "hdbscan" if num_clusters is None else "kmeans"
        method = stage_of("clusterer", method, CLUSTERERS, "fit_predict", "fit")
        if method in FIXED_K and num_clusters is None:
            raise ValueError(
                f"clusterer={method!r} needs num_clusters. 'hdbscan' finds the number."
            )
        least = checks.whole_number("min_cluster_size", min_cluster_size, 2)
        return Clusterer(method, num_clusters, least, min_samples)

    @property
    def fixes_k(self) -> bool:
        return self.method in FIXED_K

    def __call__(self, points: Tensor, copies: np.ndarray, seed: int) -> np.ndarray:
        """Labels (N,) of distinct points (N, C), of which the corpus holds `copies` (N,)."""
        if self.method == "hdbscan":
            return self._by_density(points.cpu().numpy(), copies)
        if not self.fixes_k:
            own, given = fresh("clusterer", self.method), points.cpu().numpy().copy()
            found = (
                own.fit_predict(given) if hasattr(own, "fit_predict") else own.fit(given).labels_
            )
            return labels_of("The clusterer's result", found, len(points))
        size = self.num_clusters or 1
        if size == 1 or size >= len(points):
            return np.arange(len(points)) % size
        if self.method == "gmm":
            from sklearn.mixture import GaussianMixture

            shape = "full" if points.shape[1] <= 32 else "diag"
            mixture = GaussianMixture(size, covariance_type=shape, random_state=seed % 2**32)
            return mixture.fit_predict(points.cpu().double().numpy())
        return (_best_kmeans if self.method == "kmeans" else _ward)(
            points - points.mean(0), size, seed
        )

    def _by_density(self, points: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """Copies would be infinitely dense and split their cluster, so each point enters once.

        The sizes shrink to match where many points have a few, as in a bootstrap resample.
        """
        labels, share = np.full(len(points), -1), len(points) / copies.clip(max=FEW_COPIES).sum()
        size, samples = (
            math.ceil(share * n)
            for n in (self.min_cluster_size, self.min_samples or self.min_cluster_size)
        )
        if len(points) > max(size, samples, 2):
            labels = hdbscan(points, max(2, size), samples)
            labels[np.bincount(labels + 1, copies)[labels + 1] < self.min_cluster_size] = -1
        alone = (labels < 0) & (copies >= self.min_cluster_size)
        labels[alone] = labels.max() + 1 + np.arange(alone.sum())
        return labels


def set_apart(labels: np.ndarray, vectors: Tensor, repeated: np.ndarray) -> np.ndarray:
    """A cluster of its own for each `repeated` (N,) vector that is unlike the rest of its cluster.

    A layout draws a lone point into some cluster, however far, and its copies would name it.
    """
    labels = labels.copy()
    for label in np.unique(labels[repeated & (labels >= 0)]):
        rows = np.flatnonzero(labels == label)
        unit = torch.nn.functional.normalize(vectors[rows])
        likeness = (unit @ unit.sum(0)).numpy()
        if len(usual := likeness[~repeated[rows]]) < FEW_COPIES:
            usual = likeness
        far = rows[repeated[rows] & (likeness < np.quantile(usual, UNLIKE))]
        labels[far] = labels.max() + 1 + np.arange(len(far))
    return labels


def labels_of(name: str, labels: Any, count: int) -> np.ndarray:
    found = np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
    if found.ndim != 1 or found.dtype.kind not in "iu" or found.min(initial=0) < -1:
        raise TypeError(
            f"{name} must be whole numbers, with -1 for an outlier; got {checks.describe(labels)}."
        )
    checks.same_rows(name, len(found), count)
    return found.astype(np.int64)


def _best_kmeans(points: Tensor, size: int, seed: int) -> np.ndarray:
    starts = np.random.default_rng(seed).integers(2**62, size=STARTS).tolist()
    runs = (kmeans(points, size, start) for start in starts)
    return min(runs, key=lambda run: float((points - run[0][run[1]]).norm()))[1].cpu().numpy()


def _ward(points: Tensor, size: int, seed: int) -> np.ndarray:
    from scipy.cluster.hierarchy import fcluster, ward

    cells, room = torch.arange(len(points)), max(MOST_LINKED, size)
    if len(points) > room:
        points, cells = kmeans(points, room, seed, 10, spread=False)
    return fcluster(ward(points.cpu().double().numpy()), size, "maxclust")[cells.cpu().numpy()]
