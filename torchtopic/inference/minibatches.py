"""Which documents an engine visits together."""

from collections.abc import Iterator

import numpy as np


def minibatches(num_docs: int, batch_size: int, seed: int = 0) -> Iterator[np.ndarray]:
    """Rows, for ever: each pass is a new shuffle, `cut` into batches."""
    rng = np.random.default_rng(seed)
    while True:
        yield from cut(rng.permutation(num_docs), batch_size)


def cut(order: np.ndarray, batch_size: int) -> Iterator[np.ndarray]:
    """Rows (D,) in equal batches of about `batch_size`, each sorted."""
    return map(np.sort, np.array_split(order, -(-len(order) // batch_size)))
