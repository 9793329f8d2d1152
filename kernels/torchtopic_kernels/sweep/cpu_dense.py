"""The sweep with one document in each SIMD lane.

A draw is a chain of dependent steps, so one token at a time leaves the core idle. With documents
across the lanes, sums and searches over topics need no work between lanes, K is a run-time number
(one compilation serves all), and the result is the same for any vector width.
"""

from collections.abc import Sequence
from typing import Any

import numba as nb
import numpy as np
from numba.core import cgutils

from ..block import CHUNK
from ..lanes import (
    INDEX,
    LANES,
    Memory,
    Value,
    Variable,
    aligned,
    claim,
    intrinsic,
    prefetch,
    transpose,
    unpack,
)
from ..random.cpu import bits, stream_key, uniform
from ..threads import serial

TILE = 128  # tokens of each document that are laid out side by side at a time
CACHED_CELLS, AHEAD = 2**22, 2  # a larger table is fetched this many tokens ahead
U64: Any = np.uint64  # unsigned indices spare Numba's test for negative ones


def _step(
    counts: Memory, base: Memory, scale: Memory, table: Memory, sums: Memory, rows: Memory,
    topics: Memory, weights: Memory, uniforms: Memory, own: Memory, t: Value, chunks: Value,
    highest: Value,
) -> None:  # fmt: skip
    """Draw token t of every lane into topics[t + 1]; topics[t] is the draw not yet counted."""
    builder = t.builder
    last, old = Variable(topics[t]), Variable(topics[t + 1])
    arriving, leaving = weights[t], weights[t + 1]
    held = leaving * own[0]
    words = [table.view(CHUNK, rows.view(1)[t * LANES + lane]) for lane in range(LANES)]

    # For each chunk of topics, `sums` gets the mass before it and then its own running sums.
    total = Variable(leaving.like(0.0))
    with cgutils.for_range(builder, chunks.raw) as loop:
        chunk = Value(builder, loop.index)
        running = total.value
        for i, word in enumerate(transpose([row[chunk] for row in words])):
            k, is_old = chunk * CHUNK + i, old.value.equals(i)
            sums[k] = running
            count = last.value.equals(i).pick(counts[k] + arriving, counts[k])
            counts[k] = count = is_old.pick(count - leaving, count)
            doc = count.times_plus(scale.view(1)[k].splat(), base[k])
            word = is_old.pick(word - held, word)
            running = doc.times_plus(word, running) if i else doc * word
        total.value += running
        last.value -= CHUNK
        old.value -= CHUNK

    # Each lane keeps the sums of the last chunk that starts below its target, and searches them.
    target = total.value * uniforms[t]
    kept, new = [Variable(sums[i]) for i in range(CHUNK)], Variable(old.value.like(0))
    with cgutils.for_range(builder, chunks.raw, start=INDEX(1)) as loop:
        first = Value(builder, loop.index) * CHUNK
        reached = sums[first] < target
        for i, partial in enumerate(kept):
            partial.value = reached.pick(sums[first + i], partial.value)
        new.value = reached.pick(new.value + CHUNK, new.value)
    rest = target - kept[0].value
    for partial in kept[1:]:
        new.value = (partial.value < rest).pick(new.value + 1, new.value)
    highest = highest.splat()  # rounding may land on the padding
    topics[t + 1] = (highest < new.value).pick(highest, new.value)


@intrinsic
def step(
    _: Any, counts: Any, base: Any, scale: Any, table: Any, sums: Any, rows: Any,
    topics: Any, weights: Any, uniforms: Any, own: Any, t: Any, chunks: Any, highest: Any,
) -> Any:  # fmt: skip
    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        _step(*unpack(context, builder, signature, arguments))
        return context.get_dummy_value()

    arrays = counts, base, scale, table, sums, rows, topics, weights, uniforms, own
    return nb.void(*arrays, nb.int64, nb.int64, nb.int32), emit


@serial
def regions_of(offsets: np.ndarray, order: np.ndarray, parts: int) -> np.ndarray:
    """Cut the groups of LANES documents into `parts` regions of like cost: int64 (parts + 1,)."""
    groups = -(-len(order) // LANES)
    before, bounds = np.zeros(groups + 1, np.int64), np.zeros(parts + 1, np.int64)
    for group in range(groups):
        doc = order[group * LANES]
        before[group + 1] = before[group] + offsets[doc + 1] - offsets[doc] + 2
    for group in range(groups):
        bounds[before[group] * parts // before[groups] + 1] = group + 1
    for part in range(parts):
        bounds[part + 1] = max(bounds[part], bounds[part + 1])
    return bounds


@serial
def sweep_part(
    part: int, parts: int, bounds: np.ndarray, claimed: np.ndarray, chosen: np.ndarray, *state: Any
) -> None:
    """Sweep one region for the `chosen` seeds, then help with what is left of the others.

    Cores differ in speed, but a thread that keeps to its region keeps its cache. `claimed`
    (parts, 8) counts the groups taken from each region, a cache line apart.
    """
    words, offsets, order, first_token, weights = state[:5]
    topics, tables, scales, alphas, owns, sizes, seeds, stream = state[5:]
    width, lanes, weighted = tables.shape[2], U64(LANES), len(weights) > 0
    counts, base, sums = aligned(width * LANES), aligned(width * LANES), aligned(width * LANES)
    tallies = aligned(width * LANES).view(np.int32)  # repeated float adds would wait on each other
    own, uniforms = aligned(LANES), aligned(TILE * LANES)
    tile_topics = aligned((TILE + 1) * LANES).view(np.int32)
    tile_weights = aligned((TILE + 1) * LANES)
    for i in range(len(tile_weights)):
        tile_weights[i] = 1
    rows, starts, stops = np.zeros(TILE * LANES, U64), np.zeros(LANES, U64), np.zeros(LANES, U64)
    all_lanes = U64(min(parts, 1) * LANES)  # LLVM unrolls a constant loop into scalars
    region, finished, seed = part, 0, -1
    table, scale, far = tables[0], scales[0], tables[0].size > CACHED_CELLS

    while finished < parts:
        job, groups = claim(claimed, region * 8), bounds[region + 1] - bounds[region]
        if job >= groups * len(chosen):
            region, finished = (region + 1) % parts, finished + 1
            continue
        group, fresh = bounds[region] + job % groups, seed != chosen[job // groups]
        if fresh:
            seed = chosen[job // groups]
            table, scale = tables[seed], scales[seed]
        key, chunks, longest = stream_key(seeds[seed], stream), -(-sizes[seed] // CHUNK), 0
        for lane in range(lanes):
            slot = group * LANES + np.int64(lane)
            doc = order[min(slot, len(order) - 1)]
            length = offsets[doc + 1] - offsets[doc] if slot < len(order) else 0
            starts[lane], stops[lane] = offsets[doc], offsets[doc] + length
            longest = max(longest, length)
            tile_topics[lane], own[lane] = -1, owns[seed, min(doc, owns.shape[1] - 1)]
            if fresh or alphas.shape[1] > 1:
                row = min(doc, alphas.shape[1] - 1)
                for k in range(U64(width)):
                    base[k * lanes + lane] = alphas[seed, row, k] * scale[k]
            for i in range(starts[lane], stops[lane]):
                tallies[topics[seed, i] * lanes + lane] += weights[words[i]] if weighted else 1
        for cell in range(U64(chunks * CHUNK * LANES)):
            counts[cell], tallies[cell] = tallies[cell], 0

        # A lane whose document has ended goes on with stale rows; its draws are dropped.
        for done in range(0, longest, TILE):
            steps = min(TILE, longest - done)
            for lane in range(lanes):
                cell = lane
                for i in range(starts[lane], min(stops[lane], starts[lane] + U64(steps))):
                    rows[cell] = words[i] * U64(width)
                    cell += lanes
                    tile_topics[cell] = topics[seed, i]
                    if weighted:
                        tile_weights[cell] = weights[words[i]]
            for t in range(U64(steps)):
                for lane in range(all_lanes):
                    place = U64(first_token) + starts[lane] + t
                    uniforms[t * lanes + lane] = uniform(bits(key, place), 41)
            for t in range(steps):
                if far and t + AHEAD < steps:
                    for lane in range(lanes):
                        for k in range(U64(0), U64(width), U64(16)):
                            prefetch(table, rows[U64(t + AHEAD) * lanes + lane] + k)
                step(
                    counts, base, scale, table, sums, rows,
                    tile_topics, tile_weights, uniforms, own, t, chunks, sizes[seed] - 1,
                )  # fmt: skip
            for lane in range(lanes):
                cell, stop = lane, min(stops[lane], starts[lane] + U64(steps))
                for i in range(starts[lane], stop):
                    cell += lanes
                    topics[seed, i] = tile_topics[cell]
                starts[lane] = stop
                tile_topics[lane], tile_weights[lane] = tile_topics[cell], tile_weights[cell]
