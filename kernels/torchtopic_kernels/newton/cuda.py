"""A program takes one document at a time, with its Hessian in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import newton as op
from ..bags import Bags
from ..tiles import on_device_of
from . import reference

WIDEST = 128  # topics whose Hessian fits the registers; more go to batched torch
STRANDS = 1024  # programs for each seed. Each sums its own inverses, so their order is fixed.

RUN, LONG_RUN = tl.constexpr(16), tl.constexpr(32)  # words at once, for H and for F alone
PANEL = tl.constexpr(16)  # pivots for each product on the tensor cores
PRECISION = tl.constexpr("tf32x3")  # three passes, which come within a few bits of float32
LONGEST_STEP, ROUNDING = tl.constexpr(op.LONGEST_STEP), tl.constexpr(op.ROUNDING)
TRIALS, SHRINK = tl.constexpr(op.TRIALS), tl.constexpr(op.SHRINK)

approach, deviate = reference.approach, reference.deviate


def newton(
    bags: Bags, table: Tensor, mean: Tensor, precision: Tensor, eta: Tensor, steps: int,
    tolerance: float, spread: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    seeds, docs, free = eta.shape
    if not (docs and 0 < free < WIDEST):
        return reference.newton(bags, table, mean, precision, eta, steps, tolerance, spread)
    wide, strands = max(16, triton.next_power_of_2(free + 1)), min(STRANDS, docs)
    prior = torch.nn.functional.pad(precision, (0, wide - free) * 2).contiguous()
    evidence = eta.new_empty(seeds, docs)
    totals = eta.new_zeros(seeds, strands if spread else 1, wide, wide)
    # So few warps spill registers, and on an H200 are still quicker than twice as many.
    with on_device_of(eta):
        newton_kernel[(seeds * strands,)](
            bags.offsets, bags.words, bags.amounts, bags.order, bags.times(seeds), table, mean,
            prior, op.least_pivots(precision).contiguous(), eta, evidence, totals,
            eta.new_empty(seeds, strands, wide), steps,
            float(tolerance), int(spread), strands, docs, table.shape[1], table.shape[2], free,
            WIDE=wide, num_warps=max(1, wide // 32), maxnreg=255,
        )  # fmt: skip
    return evidence, totals[..., :free, :free].sum(1, dtype=torch.float64)


@triton.jit
def _shares(eta: tl.tensor, k: tl.tensor, free: tl.tensor) -> tl.tensor:
    mass = tl.where(k <= free, tl.exp(eta - tl.max(eta)), 0.0)  # eta is 0 from the last topic on
    return mass / tl.sum(mass)


@triton.jit
def _run(
    words: tl.tensor, amounts: tl.tensor, table: tl.tensor, first: tl.tensor, stop: tl.tensor,
    width: tl.tensor, theta: tl.tensor, k: tl.tensor, RUN: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """The next words' counts (RUN,), rows of the table (RUN, WIDE) and probabilities (RUN,)."""
    entry = first + tl.arange(0, RUN)
    start = tl.load(words + entry, entry < stop, 0).to(tl.int64) * width
    rows = tl.load(table + start[:, None] + k[None, :], k[None, :] < width, 0.0)
    return tl.load(amounts + entry, entry < stop, 0.0), rows, tl.sum(rows * theta[None, :], 1)


@triton.jit
def _objective(
    words: tl.tensor, amounts: tl.tensor, table: tl.tensor, first: tl.tensor, stop: tl.tensor,
    width: tl.tensor, prior: tl.tensor, gap: tl.tensor, theta: tl.tensor, WIDE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """F, and the prior's part of its gradient."""
    k, logs = tl.arange(0, WIDE), tl.zeros((LONG_RUN,), tl.float64)
    pull, done = tl.zeros((WIDE,), tl.float32), 0
    while done < WIDE:  # in strips, to spare registers
        i = done + tl.arange(0, PANEL)[:, None]
        part = tl.sum(tl.where(i == k[None, :], gap[None, :], 0.0), 1)
        pull += tl.sum(tl.load(prior + i * WIDE + k[None, :]) * part[:, None], 0)
        done += PANEL
    while first < stop:
        amount, _, mixed = _run(words, amounts, table, first, stop, width, theta, k, LONG_RUN)
        logs += (amount * tl.log(mixed)).to(tl.float64)
        first += LONG_RUN
    return tl.sum(pull * gap) / 2 - tl.sum(logs).to(tl.float32), pull


@triton.jit
def _swept(corner: tl.tensor, floors: tl.tensor, count: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Minus the inverse of a (PANEL, PANEL) matrix by Gauss-Jordan sweeps, and its pivots."""
    k = tl.arange(0, PANEL)
    i, j = k[:, None], k[None, :]
    pivots, done = tl.full((PANEL,), 1.0, tl.float32), 0
    while done < count:
        row = tl.sum(tl.where(i == done, corner, 0.0), 0)
        pivots = tl.where(k == done, row, pivots)
        pivot = tl.sum(tl.where(k == done, tl.where(row < floors, -floors, row), 0.0))
        # And the column, for the matrix stays symmetric. A flat pivot's row could overflow.
        row = tl.where(k == done, -1.0, tl.where(pivot > 0, row, 0.0))
        corner = tl.where((i == done) | (j == done), 0.0, corner)
        corner -= row[:, None] * (row / tl.abs(pivot))[None, :]
        done += 1
    return corner, pivots


@triton.jit
def _inverse(
    words: tl.tensor, amounts: tl.tensor, table: tl.tensor, first: tl.tensor, stop: tl.tensor,
    width: tl.tensor, prior: tl.tensor, least: tl.tensor, theta: tl.tensor, free: tl.tensor,
    safe: tl.tensor, WIDE: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Minus H's inverse, g, log|H|, and whether a pivot was under `least`."""
    k = tl.arange(0, WIDE)
    i, j = k[:, None], k[None, :]
    matrix, excess = tl.load(prior + i * WIDE + j), tl.zeros((WIDE,), tl.float32)
    while first < stop:
        amount, rows, mixed = _run(words, amounts, table, first, stop, width, theta, k, RUN)
        scores = theta[None, :] * (rows / mixed[:, None] - 1)
        excess -= tl.sum(amount[:, None] * scores, 0)
        scores = tl.where(j < free, tl.sqrt(amount)[:, None] * scores, 0.0)
        matrix = tl.dot(tl.trans(scores), scores, matrix, input_precision=PRECISION)
        first += RUN
    g = tl.where(safe > 0, tl.maximum(excess, 0.0), excess)
    crossed, g = tl.where(k < free, tl.sum(g) * theta - g, 0.0), tl.where(k < free, g, 0.0)
    own = tl.where(k < free, theta, 0.0)
    pair = tl.arange(0, PANEL)
    left = tl.where(
        pair[:, None] == 0, crossed[None, :], tl.where(pair[:, None] == 1, -own[None, :], 0.0)
    )
    right = tl.where(pair[:, None] == 0, own[None, :], g[None, :])
    matrix = tl.dot(tl.trans(left), right, matrix, input_precision=PRECISION)

    done, logs, flat = 0, 0.0, 0
    near, which = tl.arange(0, PANEL), tl.arange(0, WIDE // PANEL) * PANEL
    while (done < free) & (flat <= safe):
        panels = tl.reshape(matrix, (WIDE, WIDE // PANEL, PANEL))
        panel = tl.sum(tl.where(which[None, :, None] == done, panels, 0.0), 1)
        corners = tl.reshape(panel, (WIDE // PANEL, PANEL, PANEL))
        corner = tl.sum(tl.where(which[:, None, None] == done, corners, 0.0), 0)
        floors = tl.load(least + done + near, done + near < free, 0.0)
        # diag(g) joins H only now, which spares a tile of registers.
        late = tl.sum(
            tl.where(which[:, None] == done, tl.reshape(g, (WIDE // PANEL, PANEL)), 0.0), 0
        )
        corner += tl.where(near[:, None] == near[None, :], late[None, :], 0.0)
        corner, pivots = _swept(corner, floors, tl.minimum(free - done, PANEL))
        flat |= tl.max((pivots < floors).to(tl.int32))
        logs += tl.sum(tl.log(tl.maximum(pivots, floors)))
        inside = k // PANEL == done // PANEL
        panel = tl.where(inside[:, None], tl.where(i == done + near[None, :], -1.0, 0.0), panel)
        matrix = tl.where(inside[:, None], 0.0, matrix * tl.where(inside, 0.0, 1.0)[None, :])
        solved = tl.dot(panel, corner, input_precision=PRECISION)
        matrix = tl.dot(solved, tl.trans(panel), matrix, input_precision=PRECISION)
        done += PANEL
    return matrix, excess, logs, flat


@triton.jit(do_not_specialize=["steps", "spread", "strands", "docs", "rows", "width", "free"])
def newton_kernel(
    offsets: tl.tensor, words: tl.tensor, amounts: tl.tensor, order: tl.tensor, times: tl.tensor,
    table: tl.tensor, mean: tl.tensor, prior: tl.tensor, least: tl.tensor, eta: tl.tensor,
    evidence: tl.tensor, totals: tl.tensor, scratch: tl.tensor, steps: tl.tensor,
    tolerance: tl.tensor, spread: tl.tensor, strands: tl.tensor, docs: tl.tensor, rows: tl.tensor,
    width: tl.tensor, free: tl.tensor, WIDE: tl.constexpr,
) -> None:  # fmt: skip
    program, k = tl.program_id(0).to(tl.int64), tl.arange(0, WIDE)
    seed, slot = program // strands, program % strands
    width = width // 8 * 8  # as it is already: knowing so, the compiler loads four floats at once
    table = table + seed * rows * width
    prior = prior + seed * WIDE * WIDE
    least = least + seed * free
    scratch = scratch + program * WIDE
    while slot < docs:
        doc = tl.load(order + slot)
        first = tl.load(offsets + doc)
        stop = tl.load(offsets + doc + 1)
        at = (seed * docs + doc) * free
        here, left, safe = tl.load(eta + at + k, k < free, 0.0), steps, 0
        while left > 0:
            theta = _shares(here, k, free)
            centre = tl.load(mean + at + k, k < free, 0.0)
            value, pull = _objective(
                words, amounts, table, first, stop, width, prior, here - centre, theta, WIDE
            )
            inverse, excess, log_det, flat = _inverse(
                words, amounts, table, first, stop, width, prior, least, theta, free, safe, WIDE
            )
            safe = flat * (1 - safe)
            if safe == 0:
                # Through memory, or the tensor cores' wasteful layout spreads to every vector.
                tl.store(scratch + k, -tl.sum(inverse * (pull + excess)[None, :], 1))
                tl.debug_barrier()
                direction = tl.load(scratch + k)
                longest = tl.max(tl.abs(direction))
                left = tl.where(longest > tolerance, left - 1, 0)
                if (left == 0) & (spread > 0):
                    cells = totals + (program * WIDE + k[:, None]) * WIDE + k[None, :]
                    counted = inverse * -tl.load(times + seed * docs + doc)
                    tl.store(cells, tl.load(cells) + counted)
                length, trials = LONGEST_STEP / tl.maximum(longest, LONGEST_STEP), 0
                while trials < TRIALS:
                    trial = here - length * direction
                    found, _ = _objective(
                        words, amounts, table, first, stop, width, prior, trial - centre,
                        _shares(trial, k, free), WIDE,
                    )  # fmt: skip
                    length, trials = length * SHRINK, trials + 1
                    if found <= value + ROUNDING * (1 + value):
                        here, value, trials = trial, found, trials + TRIALS
                tl.store(evidence + seed * docs + doc, -value - log_det / 2)
        tl.store(eta + at + k, here, k < free)
        slot += strands
