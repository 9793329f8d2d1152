"""The reducer and the clusterer together: from embeddings to one seed's `Clustering`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import torch

from ..data import checks
from ..data.corpus import Corpus
from . import merging
from .clusterers import FEW_COPIES, Clusterer, set_apart
from .clustering import Clustering
from .reducers import OWN, Reducer
from .vectors import Vectors


class Stages(NamedTuple):
    reducer: Reducer
    clusterer: Clusterer

    @property
    def methods(self) -> dict[str, Any]:
        """Each stage's name, or the user's object."""
        return {name: stage.method for name, stage in self._asdict().items()}

    @property
    def settings(self) -> dict[str, Any]:
        """As a saved model keeps them."""
        found: dict[str, Any] = {}
        for name, stage in self._asdict().items():
            found |= {own.name: getattr(stage, own.name) for own in fields(stage)[1:]}
            found[name] = stage.method if isinstance(stage.method, str) else OWN
        return found

    def fit(
        self, corpus: Corpus, vectors: Vectors, given: np.ndarray | None, seed: int,
        device: torch.device, *, nearest: bool, groups: Callable[[Clustering, int], np.ndarray],
    ) -> Clustering:  # fmt: skip
        """`given` labels replace both stages. `groups` joins topics down to a number.

        With `nearest`, every document joins its nearest topic.
        """
        labels = self._labels(vectors, seed, device) if given is None else given
        labels = np.unique(np.append(labels, -1), return_inverse=True)[1][:-1] - 1
        fit = Clustering(len(corpus), len(corpus.tokens.vocabulary), vectors.shape[1]).to(device)
        fit.num_docs += int((~corpus.empty).sum())
        fit.find(labels, vectors.values, corpus.tokens.counts, nearest, self.reducer.metric)
        if given is not None:
            return fit
        wanted = self.clusterer.num_clusters
        if not self.clusterer.fixes_k and len(fit) > 1:
            if nearest and self.reducer.metric == "cosine":  # else one direction is no one place
                fit.merge(merging.duplicates(fit.exact_sums(), fit.sizes.cpu().numpy()))
            fit.merge(groups(fit, wanted or len(fit)))
        if len(fit) < (wanted or 1):
            self._warn_of_too_few(len(fit), len(vectors.distinct[0]))
        return fit

    def _labels(self, vectors: Vectors, seed: int, device: torch.device) -> np.ndarray:
        (rows, places), (reducer, clusterer) = vectors.distinct, self
        if not len(rows):
            return places
        copies = np.bincount(places + 1)[1:]
        found = clusterer(reducer(vectors, seed, device), copies, seed)
        repeated = copies >= max(clusterer.min_cluster_size, 2 * FEW_COPIES)
        if clusterer.method == "hdbscan" and repeated.any():
            found = set_apart(found, vectors.values[rows], repeated)
        return np.append(found, -1)[places]

    def _warn_of_too_few(self, found: int, distinct: int) -> None:
        cause = f"Found {found} topics among {distinct:,} different embeddings"
        if self.clusterer.method == "hdbscan":
            checks.warn(
                f"{cause}. Lower min_cluster_size from {self.clusterer.min_cluster_size}, or use "
                "clusterer='kmeans' with num_clusters."
            )
        else:
            checks.warn(f"{cause}, with num_clusters={self.clusterer.num_clusters}.")
