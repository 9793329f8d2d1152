"""What a search reads from a cluster model, besides its words."""

from itertools import combinations

import numpy as np

from ..metrics.density import dbcv, disco
from ..models.clustered import Clustered


def cluster_scores(model: Clustered) -> dict[str, float]:
    """Density is judged in the layout that was clustered, which the search has kept."""
    vectors, labels = model._remembered.arguments["embeddings"], model._fit.labels.cpu().numpy()
    points = model._stages[0](vectors, model.seeds[0], model._working_device).cpu().numpy()
    distinct = labels[vectors.distinct[0]]
    return {
        "num_topics": model.num_topics,
        "outlier_share": float((labels[vectors.distinct[1] >= 0] < 0).mean()),
        "dbcv": dbcv(points, distinct),
        "disco": disco(points, distinct),
    }


def stability(labelings: list[np.ndarray]) -> np.ndarray:
    """Each seed's mean adjusted Rand index with the others, (S,); the outliers are one class."""
    from sklearn.metrics import adjusted_rand_score

    sums = np.zeros(len(labelings))
    for a, b in combinations(range(len(labelings)), 2):
        sums[[a, b]] += adjusted_rand_score(labelings[a], labelings[b])
    return sums / (len(sums) - 1) if len(sums) > 1 else sums * np.nan
