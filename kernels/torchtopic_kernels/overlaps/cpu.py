"""A word is a row of bits, one for each window, and a pair's count is a population count."""

from typing import Any

import numba as nb
import numpy as np

from .. import threads
from ..lanes import intrinsic

CELLS = 64  # of 64 bits in a row: so few that all rows stay in the cache
STRETCH = 64 * CELLS


def overlaps(
    words: np.ndarray, starts: np.ndarray, stops: np.ndarray, pairs: np.ndarray, num_words: int
) -> np.ndarray:
    edges = np.arange(0, stops.max(), STRETCH)
    firsts = np.searchsorted(starts, edges - (stops - starts).max())
    lasts = np.searchsorted(starts, edges + STRETCH)
    parts = min(len(edges), threads.count(5 * len(words) + len(edges) * len(pairs) * CELLS // 2))
    found = np.zeros((parts, len(pairs)), np.int64)
    threads.launch(_count, parts, words, starts, stops, firsts, lasts, pairs, num_words, found)
    return found.sum(0)


@intrinsic
def _ones(_: Any, bits: Any) -> Any:
    return nb.int64(nb.uint64), lambda context, builder, signature, raw: builder.ctpop(raw[0])


@threads.parallel
def _count(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _count_part(np.int64(part), parts, *arguments)


@threads.serial
def _count_part(
    part: int, parts: int, words: np.ndarray, starts: np.ndarray, stops: np.ndarray,
    firsts: np.ndarray, lasts: np.ndarray, pairs: np.ndarray, num_words: int, found: np.ndarray,
) -> None:  # fmt: skip
    bits, met = np.zeros((num_words, CELLS), np.uint64), np.zeros(num_words, np.bool_)
    full = ~np.uint64(0)
    for stretch in range(part, len(firsts), parts):
        for i in range(firsts[stretch], lasts[stretch]):
            start = max(starts[i] - stretch * STRETCH, 0)
            last = min(stops[i] - stretch * STRETCH, STRETCH) - 1
            if last < start:
                continue
            word, mask = words[i], full << np.uint64(start & 63)
            for cell in range(start >> 6, last >> 6):
                bits[word, cell] |= mask
                mask = full
            bits[word, last >> 6] |= mask & (full >> np.uint64(63 - (last & 63)))
            met[word] = True
        for pair in range(len(pairs)):
            one, other = pairs[pair, 0], pairs[pair, 1]
            if met[one] and met[other]:
                total = 0
                for cell in range(CELLS):
                    total += _ones(bits[one, cell] & bits[other, cell])
                found[part, pair] += total
        for word in range(num_words):
            if met[word]:
                bits[word], met[word] = 0, False
