import math
from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads

KNOWN = 128  # counts below this are worked out once for each value of the prior
U64 = np.uint64


def evidence(counts: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    logs, slopes = torch.empty(2, *counts.shape[:2], dtype=torch.float64)
    parts = threads.count(counts.numel())
    threads.launch(_evidence, parts, counts, prior.contiguous(), logs, slopes)
    return logs, slopes


@threads.parallel
def _evidence(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _evidence_part(np.int64(part), parts, *arguments)


@threads.serial
def _digamma(x: float) -> float:
    shift = 0.0
    while x < 8:
        shift, x = shift + 1 / x, x + 1
    q = 1 / (x * x)
    return math.log(x) - 0.5 / x - q * (1 / 12 - q * (1 / 120 - q * (1 / 252 - q / 240))) - shift


@threads.serial
def _evidence_part(
    part: int, parts: int, counts: np.ndarray, prior: np.ndarray, logs: np.ndarray,
    slopes: np.ndarray,
) -> None:  # fmt: skip
    used = np.empty(counts.shape[2] + 1, U64)
    known_for, known_log, known_slope = np.zeros(KNOWN), np.empty(KNOWN), np.empty(KNOWN)
    start, stop = threads.share(counts.shape[1], part, parts)
    for seed in range(len(counts)):
        for word in range(start, stop):
            slots, log, slope = U64(0), 0.0, 0.0
            for k in range(U64(counts.shape[2])):
                used[slots] = k
                slots += U64(counts[seed, word, k] > 0)
            for slot in range(slots):
                k = used[slot]
                b = prior[seed, min(word, prior.shape[1] - 1), min(k, U64(prior.shape[2] - 1))]
                n = counts[seed, word, k]
                at = U64(n if n < KNOWN else 0)
                if at == 0 or known_for[at] != b:
                    known_for[at] = b
                    known_log[at] = math.lgamma(n + b) - math.lgamma(b)
                    known_slope[at] = _digamma(n + b) - _digamma(b)
                log, slope = log + known_log[at], slope + known_slope[at]
            logs[seed, word], slopes[seed, word] = log, slope
