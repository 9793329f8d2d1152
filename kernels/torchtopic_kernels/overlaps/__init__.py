"""Count the windows that hold both words of a pair."""

import numpy as np
import torch

from ..dispatch import implementation


def overlaps(
    words: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    pairs: np.ndarray,
    num_words: int,
    *,
    backend: str | None = None,
) -> np.ndarray:
    """How many windows hold both words of each of `pairs`, int64 (P, 2) -> int64 (P,).

    Token i puts `words[i]`, int32 (N,), in the windows from `starts[i]` up to but not including
    `stops[i]`, both int64 (N,). Starts never decrease, and every token is in some window.
    """
    if not len(words):
        return np.zeros(len(pairs), np.int64)
    module = implementation(__name__, torch.device("cpu"), backend)
    return module.overlaps(words, starts, stops, pairs, num_words)
