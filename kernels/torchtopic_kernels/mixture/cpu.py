"""Threads take documents and then words, so that every sum runs in one order."""

from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import threads
from ..bags import Bags
from ..lanes import LANES
from ..vector import floats, fma, log, splat, total, vectors
from . import LEAST, Mixture


def mixture(bags: Bags, theta: Tensor, table: Tensor) -> Mixture:
    size, times = theta.shape[2], bags.times(len(theta))
    # Padding makes a copy, which torch starts on a cache line.
    shares, rows = (pad(own, (0, -size % LANES)) for own in (theta, table))
    logs, by_doc, by_word = (
        torch.empty_like(times),
        torch.zeros_like(shares),
        torch.zeros_like(rows),
    )
    parts, ratios = threads.count(len(bags.words) * rows[:, 0].numel() // 8), bags.amounts.clone()
    entries, cuts = (bags.offsets, bags.words, ratios), bags.word_ranges(parts, table.shape[1])
    for seed, own in enumerate(shares):
        threads.launch(
            _documents, parts, *entries, bags.amounts, times[seed], own, rows[seed], logs[seed],
            by_doc[seed], torch.zeros(parts, 2 * LANES, dtype=torch.float32),
        )  # fmt: skip
        threads.launch(_words, parts, cuts, *entries, own, by_word[seed])
    return Mixture(logs, by_doc[..., :size] * theta, by_word[..., :size] * table)


@threads.parallel
def _documents(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _documents_part(np.int64(part), parts, *arguments)


@threads.serial
def _documents_part(
    part: int, parts: int, offsets: np.ndarray, words: np.ndarray, ratios: np.ndarray,
    amounts: np.ndarray, times: np.ndarray, theta: np.ndarray, table: np.ndarray, logs: np.ndarray,
    by_doc: np.ndarray, room: np.ndarray,
) -> None:  # fmt: skip
    wide, run = theta.shape[1] // LANES, vectors(room, 2 * part)  # probabilities, then counts
    for doc in range(*threads.share(len(logs), part, parts)):
        shares, sums, found = vectors(theta, doc * wide), vectors(by_doc, doc * wide), 0.0
        for first in range(offsets[doc], offsets[doc + 1], LANES):
            held, run[0], run[1] = min(LANES, offsets[doc + 1] - first), splat(1), splat(0)
            for lane in range(held):
                row, mixed = vectors(table, words[first + lane] * wide), splat(LEAST / LANES)
                for i in range(wide):
                    mixed = fma(row[i], shares[i], mixed)
                floats(run)[lane] = total(mixed)
                floats(run)[LANES + lane] = amounts[first + lane] * times[doc]
            found += total(run[1] * log(run[0]))
            run[1] /= run[0]
            for lane in range(held):
                row, ratio = vectors(table, words[first + lane] * wide), floats(run)[LANES + lane]
                ratios[first + lane] = ratio
                for i in range(wide):
                    sums[i] = fma(row[i], ratio, sums[i])
        logs[doc] = found


@threads.parallel
def _words(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _words_part(np.int64(part), *arguments)


@threads.serial
def _words_part(
    part: int, cuts: np.ndarray, offsets: np.ndarray, words: np.ndarray, ratios: np.ndarray,
    theta: np.ndarray, by_word: np.ndarray,
) -> None:  # fmt: skip
    wide, low, high = theta.shape[1] // LANES, cuts[part], cuts[part + 1]
    for doc in range(len(theta)):
        shares = vectors(theta, doc * wide)
        for entry in range(offsets[doc], offsets[doc + 1]):
            if low <= words[entry] < high:
                sums = vectors(by_word, words[entry] * wide)
                for i in range(wide):
                    sums[i] = fma(shares[i], ratios[entry], sums[i])
