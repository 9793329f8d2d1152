"""Keywords from word vectors."""

import numpy as np
import torch

from .kmeans import kmeans


def clustered(vectors: np.ndarray, size: int, count: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Unit vectors (V, E) -> unit centres (K, E), and each one's `count` nearest members."""
    centres, labels = (own.numpy() for own in kmeans(torch.from_numpy(vectors), size, seed=0))
    centres = unit(centres)
    nearest = np.argsort(-(vectors * centres[labels]).sum(1), kind="stable")
    return centres, [nearest[labels[nearest] == topic][:count] for topic in range(size)]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-30)
