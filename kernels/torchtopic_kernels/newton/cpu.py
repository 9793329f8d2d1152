from typing import Any

import numba as nb
import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..bags import Bags
from ..lanes import LANES, aligned, claim
from ..vector import (
    address,
    floats,
    helper,
    keep,
    larger,
    log,
    magnitude,
    some,
    splat,
    vectors,
    where,
)
from . import LONGEST_STEP, ROUNDING, SHRINK, TRIALS, least_pivots
from .cpu_approach import SCRATCH, approach_lanes
from .cpu_matrices import add_inverse, cell, cholesky, solve, solve_back
from .cpu_objective import HESSIAN, RUN, VALUE, Work, evaluate, fill_hessian

# The inverses are summed within a fixed number of strands, so that threads change no bit.
STRANDS, STRAND_CELLS = 64, 2**23


def newton(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, steps: int,
    tolerance: float, spread: bool, noise: Tensor | None = None, cheap_steps: int = 0,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    seeds, docs, free = eta.shape
    size = -(-free // 4) * 4
    prior = torch.eye(size, dtype=torch.float32).repeat(seeds, 1, 1)
    prior[:, :free, :free] = precision
    strands = max(1, min(STRANDS, docs // (4 * LANES), STRAND_CELLS // (1 + size**2)))
    evidence = eta.new_empty(seeds, docs)
    totals = eta.new_zeros(seeds, strands * spread, free, free, dtype=torch.float64)
    each = size * (steps * size + 8 * cheap_steps)
    parts = threads.count(seeds * (len(bags.words) + docs * size) * each // 100)
    threads.launch(
        _newton, min(parts, seeds * strands), bags.offsets, bags.words, bags.amounts, bags.order,
        bags.times(seeds), table, mean, prior, least_pivots(prior).contiguous(), eta, evidence,
        totals, threads.or_empty(noise, 4, np.float32), cheap_steps, steps, float(tolerance),
        strands, np.zeros(1, np.int64),
    )  # fmt: skip
    return evidence, torch.from_numpy(totals.numpy().sum(1))


def approach(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, steps: int
) -> None:
    newton(bags, table, mean, precision, eta, 0, 0.0, False, cheap_steps=steps)


def deviate(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, noise: Tensor
) -> None:
    """A step factors H at `eta`, and the factor is used before the next documents replace it."""
    newton(bags, table, mean, precision, eta.clone(), 1, 0.0, False, noise)


@threads.parallel
def _newton(parts: int, arguments: tuple[Any, ...]) -> None:
    for _ in nb.prange(parts):
        _newton_part(*arguments)


@helper
def _descend(
    work: Work, eta: Any, trial: Any, direction: Any, factor: Any, reciprocals: Any, least: Any,
    entries: int, steps: int, tolerance: float,
) -> Any:  # fmt: skip
    """Take the steps, leave the last Cholesky factor in `factor`, and return the evidence."""
    evidence = splat(0)
    live = evidence < 1
    for _ in range(steps):
        value, safe = evaluate(work, eta, entries, HESSIAN), splat(0) < 0
        for _ in range(2):
            fill_hessian(work, safe, factor)
            safe = 0 < cholesky(factor, reciprocals, least, work.size)  # noqa: SIM300
            if not some(safe):
                break
        for k in range(work.size):
            direction[k] = work.gradient[k]
        solve(factor, reciprocals, direction, work.size)
        longest, logs = splat(0), splat(0)
        for k in range(work.free):
            longest = larger(longest, magnitude(direction[k]))
            logs += log(reciprocals[k])

        length, pending = LONGEST_STEP / larger(longest, LONGEST_STEP), live
        ceiling = value + ROUNDING * (1 + value)
        for _ in range(TRIALS):
            for k in range(work.free):
                trial[k] = eta[k] - length * direction[k]
            found = evaluate(work, trial, entries, VALUE)
            taken = pending & (found < ceiling)
            for k in range(work.free):
                eta[k] = where(taken, trial[k], eta[k])
            value, pending, length = where(taken, found, value), pending & ~taken, length * SHRINK
            if not some(pending):
                break
        evidence, live = where(live, logs - value, evidence), live & (tolerance < longest)
        if not some(live):
            break
    return evidence


@threads.serial
def _newton_part(
    offsets: np.ndarray, words: np.ndarray, amounts: np.ndarray, order: np.ndarray,
    times: np.ndarray, table: np.ndarray, mean: np.ndarray, precision: np.ndarray,
    least: np.ndarray, eta: np.ndarray, evidence: np.ndarray, totals: np.ndarray, noise: np.ndarray,
    cheap_steps: int, steps: int, tolerance: float, strands: int, counter: np.ndarray,
) -> None:  # fmt: skip
    (seeds, docs, free), size, width = eta.shape, least.shape[1], table.shape[2]
    longest = offsets[order[0] + 1] - offsets[order[0]] if docs else 0
    starts = np.zeros(longest * LANES, np.int64)
    room = aligned(((10 + SCRATCH) * width + size * (RUN + 3 * size) + longest) * LANES)
    here, trial, direction = vectors(room, 0), vectors(room, width), vectors(room, 2 * width)
    reciprocals, result = vectors(room, 3 * width), vectors(room, 4 * width)
    scratch, scores = vectors(room, 10 * width), (10 + SCRATCH) * width
    gram, square = scores + size * RUN, size * size
    factor, total = vectors(room, gram + square), vectors(room, gram + 2 * square)

    while True:
        seed, strand = divmod(claim(counter, 0), strands)
        if seed >= seeds:
            break
        work = Work(
            free, size, width, address(table[seed]), address(precision[seed]), address(starts),
            vectors(room, gram + 3 * square), vectors(room, 5 * width), vectors(room, 6 * width),
            vectors(room, 7 * width), vectors(room, 8 * width), vectors(room, 9 * width),
            vectors(room, scores), vectors(room, gram),
        )  # fmt: skip
        for first in range(strand * LANES, docs, strands * LANES):
            entries = offsets[order[first] + 1] - offsets[order[first]]
            for lane in range(LANES):
                doc = order[min(first + lane, docs - 1)]  # spare lanes repeat the last document
                start, own = offsets[doc], offsets[doc + 1] - offsets[doc]
                for entry in range(entries):
                    real, at = entry < own, entry * LANES + lane
                    work.starts[at] = words[start + entry] * width if real else 0
                    floats(work.amounts)[at] = amounts[start + entry] if real else np.float32(0)
                for k in range(free):
                    floats(here)[k * LANES + lane] = eta[seed, doc, k]
                    floats(work.mean)[k * LANES + lane] = mean[seed, doc, k]
                floats(result)[LANES + lane] = times[seed, doc] * (first + lane < docs)
            if cheap_steps:
                approach_lanes(work, here, scratch, entries, cheap_steps)
            result[0] = _descend(
                work, here, trial, direction, factor, reciprocals, address(least[seed]), entries,
                steps, tolerance,
            )  # fmt: skip
            if totals.size:
                add_inverse(total, factor, reciprocals, work.gram, result[1], size)
            held, cells = min(LANES, docs - first), floats(direction)
            for draw in range(noise.shape[2]):
                for k in range(size):
                    direction[k] = splat(0)
                for lane in range(held):
                    for k in range(free):
                        cells[k * LANES + lane] = noise[seed, order[first + lane], draw, k]
                solve_back(factor, reciprocals, direction, size)
                for lane in range(held):
                    for k in range(free):
                        noise[seed, order[first + lane], draw, k] = cells[k * LANES + lane]
            for lane in range(held):
                doc = order[first + lane]
                evidence[seed, doc] = floats(result)[lane]
                for k in range(free):
                    eta[seed, doc, k] = floats(here)[k * LANES + lane]
        for i in range(free if totals.size else 0):
            for j in range(i + 1):
                at, found = cell(i, j, size), 0.0
                for lane in range(LANES):
                    found += floats(total)[at * LANES + lane]
                totals[seed, strand, i, j] = totals[seed, strand, j, i] = found
                total[at] = splat(0)
    keep(room), keep(starts)
