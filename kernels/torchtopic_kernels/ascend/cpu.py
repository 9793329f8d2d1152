"""A lane holds one of a document's words, so its rows of the table stay in cache between steps."""

from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..bags import Bags
from ..lanes import LANES, aligned, claim
from ..vector import exp, floats, fma, helper, keep, larger, log, splat, total, vectors
from . import FLOOR, Ascent

RUN = 8  # documents that a thread claims at a time


def ascend(
    bags: Bags, table: Tensor, alpha: Tensor, gamma: Tensor, steps: int, tolerance: float
) -> Ascent:
    found = Ascent(
        torch.empty_like(gamma), torch.empty_like(gamma), gamma.new_empty(gamma.shape[:2])
    )
    parts = threads.count((len(bags.words) + LANES * len(bags)) * alpha.numel() * (8 + steps) // 16)
    threads.launch(
        _ascend, parts, bags.offsets, bags.words, bags.amounts, int(bags.sizes.max(initial=0)),
        table, alpha, gamma, steps, float(tolerance), *found, np.zeros(1, np.int64),
    )  # fmt: skip
    return found


@threads.parallel
def _ascend(parts: int, arguments: tuple[Any, ...]) -> None:
    for _ in nb.prange(parts):
        _ascend_part(*arguments)


@helper
def _digamma(x: Any) -> Any:
    """The asymptotic series at x + 4, and the recurrence back from there in two pairs."""
    steps = (2 * x + 1) / (x * (x + 1)) + (2 * x + 5) / ((x + 2) * (x + 3))
    inverse = 1 / (x + 4)
    square = inverse * inverse
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252)))
    return log(x + 4) - 0.5 * inverse - series - steps


@threads.serial
def _ascend_part(
    offsets: np.ndarray, words: np.ndarray, amounts: np.ndarray, longest: int, table: np.ndarray,
    alpha: np.ndarray, start: np.ndarray, steps: int, tolerance: float, thetas: np.ndarray,
    counts: np.ndarray, evidence: np.ndarray, counter: np.ndarray,
) -> None:  # fmt: skip
    seeds, docs, size = start.shape
    wide, most = -(-size // LANES), -(-longest // LANES)  # in vectors
    room = aligned((3 * wide + (3 + size) * most) * LANES)
    gamma, logs, theta = vectors(room, 0), vectors(room, wide), vectors(room, 2 * wide)
    tokens, norms = vectors(room, 3 * wide), vectors(room, 3 * wide + most)
    ratios, rows = vectors(room, 3 * wide + 2 * most), vectors(room, 3 * wide + 3 * most)
    room[: wide * LANES] = 1  # the spare lanes need some gamma

    while True:
        first = claim(counter, 0) * RUN
        if first >= seeds * docs:
            break
        for job in range(first, min(first + RUN, seeds * docs)):
            seed, doc = divmod(job, docs)
            entries, top = offsets[doc + 1] - offsets[doc], np.float32(0)
            blocks = -(-entries // LANES)
            if blocks:  # spare lanes hold no tokens, of a word that every topic has
                tokens[blocks - 1] = splat(0)
                for k in range(size):
                    rows[(blocks - 1) * size + k] = splat(1)
            for entry in range(entries):
                word = words[offsets[doc] + entry]
                at = entry // LANES * size * LANES + entry % LANES
                floats(tokens)[entry] = amounts[offsets[doc] + entry]
                for k in range(size):
                    floats(rows)[at + k * LANES] = table[seed, word, k]
            for k in range(size):
                floats(gamma)[k], top = start[seed, doc, k], max(top, start[seed, doc, k])

            for _ in range(steps):
                highest = _digamma(splat(top))
                for i in range(wide):
                    logs[i] = larger(_digamma(gamma[i]) - highest, FLOOR)
                    theta[i] = exp(logs[i])
                for block in range(blocks):
                    norm = splat(0)
                    for k in range(size):
                        norm = fma(rows[block * size + k], floats(theta)[k], norm)
                    norms[block], ratios[block] = norm, tokens[block] / norm
                moved, top = np.float32(0), np.float32(0)
                for k in range(size):
                    pull = splat(0)
                    for block in range(blocks):
                        pull = fma(rows[block * size + k], ratios[block], pull)
                    count = floats(theta)[k] * total(pull)
                    new = count + alpha[seed, k]
                    moved, top = moved + abs(new - floats(gamma)[k]), max(top, new)
                    counts[seed, doc, k], floats(gamma)[k] = count, new
                if moved < tolerance * size:
                    break

            found = 0.0
            for block in range(blocks):
                found += total(tokens[block] * log(norms[block]))
            for k in range(size):
                thetas[seed, doc, k] = floats(theta)[k]
                found -= counts[seed, doc, k] * floats(logs)[k]
            evidence[seed, doc] = found
    keep(room)
