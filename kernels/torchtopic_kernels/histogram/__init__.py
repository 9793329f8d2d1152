"""How many documents hold each topic how often: all that a shared alpha learns from."""

import numpy as np
from torch import Tensor

from ..block import Block
from ..dispatch import implementation

# A count's bin is its float32 bits, cut after five of the fraction: exact up to 64, and within
# 1.6% above, so that a book among short texts adds a few hundred bins and not a million.
SHIFT, FIRST_BIN = 18, 0x3F800000 >> 18


def bin_values(longest: int) -> np.ndarray:
    """The mean of the whole numbers in each bin, float64 (B,), for counts up to `longest`."""
    last = int(np.float32(max(longest, 1)).view(np.int32)) >> SHIFT
    edges = (np.arange(FIRST_BIN, last + 2, dtype=np.int32) << SHIFT).view(np.float32)
    edges = np.ceil(edges.astype(np.float64))
    return np.maximum((edges[:-1] + edges[1:] - 1) / 2, edges[:-1])


def add_histogram(
    block: Block, topics: Tensor, histogram: Tensor, *, backend: str | None = None
) -> None:
    """Add each document's multiplicity to `histogram` (S, W, B), int64, at its counts above 0.

    B is len(bin_values(n)) for an n no less than any document's weighted length.
    """
    implementation(__name__, topics.device, backend).add_histogram(block, topics, histogram)
