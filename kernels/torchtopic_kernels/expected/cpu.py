from typing import Any

import numba as nb
import numpy as np
from torch import Tensor

from .. import threads
from ..bags import Bags


def add_expected(bags: Bags, theta: Tensor, table: Tensor, totals: Tensor) -> None:
    """Each thread owns a range of words, so every sum runs in the documents' order."""
    parts, words = threads.count(len(bags.words) * table[:, 0].numel() // 4), bags.words.numpy()
    sample = np.sort(words[:: 1 + len(words) // 1021])
    cuts = np.array([0, *sample[np.arange(1, parts) * len(sample) // parts], table.shape[1]])
    threads.launch(_add, parts, cuts, bags.offsets, words, bags.amounts, theta, table, totals)


@threads.parallel
def _add(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _add_part(np.int64(part), *arguments)


@nb.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _add_part(
    part: int, cuts: np.ndarray, offsets: np.ndarray, words: np.ndarray, amounts: np.ndarray,
    theta: np.ndarray, table: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    low, high, size = cuts[part], cuts[part + 1], theta.shape[2]
    for seed in range(len(theta)):
        for doc in range(len(offsets) - 1):
            for entry in range(offsets[doc], offsets[doc + 1]):
                word = words[entry]
                if low <= word < high:
                    mixed = np.float32(0)
                    for k in range(size):
                        mixed += theta[seed, doc, k] * table[seed, word, k]
                    scale = amounts[entry] / mixed
                    for k in range(size):
                        totals[seed, word, k] += theta[seed, doc, k] * table[seed, word, k] * scale
