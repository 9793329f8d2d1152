"""The sweep for many topics and short documents, with the mass split as in `cpu_sparse`.

A warp holds one document's topics and their counts in slots, and reads only those of a row.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from ..block import Block
from ..random.cuda import bits, stream_key, uniform
from ..tiles import weight_of

LANES, DEPTH = tl.constexpr(32), tl.constexpr(8)  # their product is the longest document taken
SIZES = ["stream", "first_token", "num_docs", "num_tokens", "num_words", "sparse_from"]


def sweep(block: Block, table: Tensor, totals: Tensor, alpha: Tensor, shared: Any) -> None:
    seeds, rows, width = table.shape
    spans = max(LANES.value, triton.next_power_of_2(width) // LANES.value)
    sums = table.new_empty(seeds, rows, spans)
    prior_sums_kernel[(seeds * rows,)](table, alpha[:, 0] / totals, sums, rows, width, spans)
    sparse_kernel[(seeds * block.num_docs,)](
        *shared, sums, W=width, SPANS=spans, WEIGHTED=block.weights is not None, num_warps=1
    )


@triton.jit
def takes(size: tl.tensor, length: tl.tensor, sparse_from: tl.tensor) -> tl.tensor:
    return (size >= sparse_from) & (length <= LANES * DEPTH)


@triton.jit(do_not_specialize=["rows"])
def prior_sums_kernel(
    table: tl.tensor, weight: tl.tensor, sums: tl.tensor, rows: tl.tensor, W: tl.constexpr,
    SPANS: tl.constexpr,
) -> None:  # fmt: skip
    row, span = tl.program_id(0).to(tl.int64), tl.arange(0, SPANS)
    k = span[:, None] * LANES + tl.arange(0, LANES)[None, :]
    mass = tl.load(table + row * W + k, k < W, 0.0) * tl.load(
        weight + row // rows * W + k, k < W, 0.0
    )
    tl.store(sums + row * SPANS + span, tl.cumsum(tl.sum(mass, 1)))


@triton.jit
def _joined(
    held: tl.tuple, counts: tl.tuple, topic: tl.tensor, weight: tl.tensor
) -> tuple[tl.tuple, ...]:
    """With `weight` more in the slot that holds `topic`, or else in the first empty one."""
    lane, best = tl.arange(0, LANES), tl.full((LANES,), 2 * LANES * DEPTH, tl.int32)
    for r in tl.static_range(DEPTH - 1, -1, -1):
        best = tl.where(counts[r] == 0, (DEPTH + r) * LANES, best)
    for r in tl.static_range(DEPTH):
        best = tl.where(held[r] == topic, r * LANES, best)
    place = tl.min(best + lane) % (LANES * DEPTH) - lane
    new_held, new_counts = (), ()
    for r in tl.static_range(DEPTH):
        new_held += (tl.where(place == r * LANES, topic, held[r]),)
        new_counts += (tl.where(place == r * LANES, counts[r] + weight, counts[r]),)
    return new_held, new_counts


@triton.jit(do_not_specialize=SIZES)
def sparse_kernel(
    words: tl.tensor, offsets: tl.tensor, order: tl.tensor, weights: tl.tensor, topics: tl.tensor,
    table: tl.tensor, totals: tl.tensor, alpha: tl.tensor, own: tl.tensor, num_topics: tl.tensor,
    seeds: tl.tensor, stream: tl.tensor, first_token: tl.tensor, num_docs: tl.tensor,
    num_tokens: tl.tensor, num_words: tl.tensor, own_rows: tl.tensor, sparse_from: tl.tensor,
    sums: tl.tensor, W: tl.constexpr, SPANS: tl.constexpr, WEIGHTED: tl.constexpr,
) -> None:  # fmt: skip
    seed = (tl.program_id(0) // num_docs).to(tl.int64)
    doc, size = tl.load(order + tl.program_id(0) % num_docs), tl.load(num_topics + seed)
    first = tl.load(offsets + doc)
    length = (tl.load(offsets + doc + 1) - first).to(tl.int32)
    length = tl.where(takes(size, length, sparse_from), length, 0)
    topics += seed * num_tokens + first
    words += first
    totals += seed * W
    alpha += seed * W
    mine = tl.load(own + seed * own_rows + tl.minimum(doc, own_rows - 1))
    key, lane = stream_key(tl.load(seeds + seed), stream), tl.arange(0, LANES)
    held, counts = (), ()
    for _ in tl.static_range(DEPTH):
        held += (tl.full((LANES,), -1, tl.int32),)
        counts += (tl.zeros((LANES,), tl.float32),)
    step = 0
    while step < length:
        weight = weight_of(weights, tl.load(words + step), WEIGHTED)
        held, counts = _joined(held, counts, tl.load(topics + step).to(tl.int32), weight)
        step += 1

    step = 0
    while step < length:
        word, old = tl.load(words + step), tl.load(topics + step).to(tl.int32)
        weight, at = weight_of(weights, word, WEIGHTED), seed * num_words + word
        row, less = table + at * W, mine * weight
        left, ends = (), (tl.zeros((LANES,), tl.float32),)
        for r in tl.static_range(DEPTH):
            left += (tl.where(held[r] == old, counts[r] - weight, counts[r]),)
            value = tl.load(row + held[r], left[r] > 0, 0.0) - tl.where(held[r] == old, less, 0.0)
            ends += (ends[r] + left[r] * value / tl.load(totals + held[r], left[r] > 0, 1.0),)
        running, lost = tl.cumsum(ends[DEPTH]), less * tl.load(alpha + old) / tl.load(totals + old)
        of_counts = tl.sum(tl.where(lane == LANES - 1, running, 0.0))
        total = of_counts + (tl.load(sums + at * SPANS + SPANS - 1) - lost)
        target = uniform(bits(key, first_token + first + step), 41) * total
        if target < of_counts:
            within, found = target - (running - ends[DEPTH]), tl.full((LANES,), -1, tl.int32)
            for r in tl.static_range(DEPTH):
                found = tl.where((left[r] > 0) & (ends[r] <= within), lane * W + held[r], found)
            new = tl.maximum(tl.max(found), 0) % W  # the last slot that starts before the target
        else:
            spans, target = tl.arange(0, SPANS), target - of_counts
            passed = tl.load(sums + at * SPANS + spans) - tl.where(spans >= old // LANES, lost, 0.0)
            span = tl.minimum(tl.sum((passed < target).to(tl.int32)), (size - 1) // LANES)
            target -= tl.sum(tl.where(spans == span - 1, passed, 0.0))
            k = span * LANES + lane
            mass = tl.load(row + k, k < W, 0.0) - tl.where(k == old, less, 0.0)
            mass *= tl.load(alpha + k, k < W, 0.0) / tl.load(totals + k, k < W, 1.0)
            new = tl.minimum(
                span * LANES + tl.sum((tl.cumsum(mass) < target).to(tl.int32)), size - 1
            )
        held, counts = _joined(held, left, new, weight)
        tl.store(topics + step, new.to(tl.int16))
        step += 1
