"""The reduce stage: embeddings to a few coordinates, in which clusters can be seen."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..data import checks
from .neighbours import neighbours
from .umap import fuzzy_graph, laid_out
from .vectors import Vectors

REDUCERS, METRICS = ("umap", "umap-learn", "pca", "none"), ("cosine", "euclidean")
OWN = "own"  # what a saved model has in place of a user's object
PCA_POINTS = 2**14


def stage_of(name: str, stage: Any, names: tuple[str, ...], *methods: str) -> Any:
    """One of `names`, or an object with one of `methods`."""
    if isinstance(stage, str):
        return stage if stage == OWN else checks.one_of(name, stage, names)
    if isinstance(stage, type) or not any(hasattr(stage, method) for method in methods):
        raise TypeError(
            f"{name} must be one of {checks.listing(names)}, or an object with {methods[0]}; "
            f"got {checks.describe(stage)}."
        )
    return stage


def fresh(name: str, stage: Any) -> Any:
    """A copy of a user's object, which a fit may change."""
    if isinstance(stage, str):
        raise ValueError(
            f"A saved model does not hold its own {name}. Make a new one to fit again."
        )
    return copy.deepcopy(stage)


@dataclass(frozen=True, eq=False)
class Reducer:
    method: Any
    n_neighbors: int
    n_components: int
    min_dist: float
    metric: str

    @staticmethod
    def of(
        method: Any, n_neighbors: Any, n_components: Any, min_dist: Any, metric: Any
    ) -> "Reducer":
        return Reducer(
            stage_of("reducer", "none" if method is None else method, REDUCERS, "fit_transform"),
            checks.whole_number("n_neighbors", n_neighbors, 2, 1000),
            checks.whole_number("n_components", n_components, 1, 256),
            checks.real_number("min_dist", min_dist, 0, 1),
            checks.one_of("metric", metric, METRICS),
        )

    def __call__(self, vectors: Vectors, seed: int, device: torch.device) -> Tensor:
        """Coordinates (N, C) of the distinct vectors, on `device`. Earlier work is reused."""
        kept = vectors.derived
        name = self.method if isinstance(self.method, str) else id(self.method)
        key = name, self.n_neighbors, self.n_components, self.min_dist, self.metric, seed, device
        if key not in kept:  # the reducer is kept too, so that no other object takes its id
            kept[key] = self._reduced(vectors.values[vectors.distinct[0]], seed, device, kept), self
        return kept[key][0]

    def _reduced(
        self, points: Tensor, seed: int, device: torch.device, kept: dict[Any, Any]
    ) -> Tensor:
        count, few = min(self.n_neighbors, len(points)), len(points) <= self.n_components + 2
        if self.method not in REDUCERS or (self.method == "umap-learn" and not few):
            reducer = (
                self._umap_learn(count, seed)
                if self.method == "umap-learn"
                else fresh("reducer", self.method)
            )
            found = reducer.fit_transform(points.numpy().copy())
            return checks.per_document("The reducer's result", found, len(points)).to(device)
        points = normalize(points.to(device)) if self.metric == "cosine" else points.to(device)
        if self.method == "none":
            return points
        points = points - points.mean(0)  # far from the origin, products would lose the distances
        start = principal_components(points, self.n_components)
        if self.method == "pca" or few:
            return start
        if (key := ("graph", count, self.metric, device)) not in kept:
            squares, rows = neighbours(points, count - 1)  # as in umap-learn, a point counts itself
            kept[key] = fuzzy_graph(
                squares / 2 if self.metric == "cosine" else squares.sqrt(), rows
            )
        return laid_out(kept[key], start, self.min_dist, seed)

    def _umap_learn(self, count: int, seed: int) -> Any:
        try:
            from umap import UMAP
        except ImportError as error:
            raise ImportError(
                "reducer='umap-learn' needs that package. Install it, or use reducer='umap'."
            ) from error
        return UMAP(
            count, self.n_components, self.metric, min_dist=self.min_dist, n_jobs=1,
            random_state=seed % 2**32,
        )  # fmt: skip


def principal_components(points: Tensor, count: int) -> Tensor:
    """Centred points (N, E) along their `count` main axes, or all E."""
    sample = points[:: -(-len(points) // PCA_POINTS)]
    axes = torch.linalg.eigh((sample.T @ sample).cpu().double()).eigenvectors.flip(1)[:, :count]
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return points @ axes.to(points)
