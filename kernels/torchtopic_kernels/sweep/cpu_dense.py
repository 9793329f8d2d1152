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
from ..lanes import INDEX, LANES, Memory, Value, Variable, aligned, intrinsic, transpose, unpack
from ..random.cpu import bits, stream_key, uniform
from ..threads import serial

TILE = 128  # tokens of each document that are laid out side by side at a time
U64: Any = np.uint64  # unsigned indices spare Numba's test for negative ones


def _step(
    counts: Memory, base: Memory, scale: Memory, table: Memory, sums: Memory, rows: Memory,
    topics: Memory, weights: Memory, uniforms: Memory, own: Memory, t: Value, chunks: Value,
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
    topics[t + 1] = new.value


@intrinsic
def step(
    _: Any, counts: Any, base: Any, scale: Any, table: Any, sums: Any, rows: Any,
    topics: Any, weights: Any, uniforms: Any, own: Any, t: Any, chunks: Any,
) -> Any:  # fmt: skip
    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        _step(*unpack(context, builder, signature, arguments))
        return context.get_dummy_value()

    arrays = counts, base, scale, table, sums, rows, topics, weights, uniforms, own
    return nb.void(*arrays, nb.int64, nb.int64), emit


@serial
def _groups_of_part(offsets: np.ndarray, order: np.ndarray, part: int, parts: int) -> Any:
    """The range of `order` that gives this part its share of the steps."""
    groups = -(-len(order) // LANES)
    before = np.zeros(groups + 1, np.int64)
    for group in range(groups):
        doc = order[group * LANES]
        before[group + 1] = before[group] + offsets[doc + 1] - offsets[doc] + 2
    start = stop = 0
    for group in range(groups):
        owner = (before[group] + before[group + 1]) * parts // (2 * before[groups])
        start += owner < part
        stop += owner <= part
    return start * LANES, stop * LANES


@serial
def sweep_part(part: int, parts: int, chosen: np.ndarray, *state: Any) -> None:
    """Sweep one thread's documents, for each of the `chosen` seeds."""
    words, offsets, order, first_token, weights = state[:5]
    all_topics, tables, scales, alphas, owns, sizes, seeds, stream = state[5:]
    width, lanes, weighted = tables.shape[2], U64(LANES), len(weights) > 0
    counts, base, sums = aligned(width * LANES), aligned(width * LANES), aligned(width * LANES)
    own, uniforms = aligned(LANES), aligned(TILE * LANES)
    tile_topics = aligned((TILE + 1) * LANES).view(np.int32)
    tile_weights = aligned((TILE + 1) * LANES)
    for i in range(len(tile_weights)):
        tile_weights[i] = 1
    rows, places = np.zeros(TILE * LANES, U64), np.zeros(TILE * LANES, U64)
    starts, stops = np.zeros(LANES, U64), np.zeros(LANES, U64)
    begin, end = _groups_of_part(offsets, order, part, parts)

    for seed in chosen:
        topics, table, scale, alpha = all_topics[seed], tables[seed], scales[seed], alphas[seed]
        key, chunks = stream_key(seeds[seed], stream), -(-sizes[seed] // CHUNK)
        for group in range(begin, end, LANES):
            for cell in range(U64(chunks * CHUNK * LANES)):
                counts[cell] = 0
            longest = 0
            for lane in range(lanes):
                real = group + np.int64(lane) < len(order)
                doc = order[group + np.int64(lane)] if real else 0
                length = offsets[doc + 1] - offsets[doc] if real else 0
                starts[lane], stops[lane] = offsets[doc], offsets[doc] + length
                longest = max(longest, length)
                tile_topics[lane], own[lane] = -1, owns[seed, min(doc, owns.shape[1] - 1)]
                if len(alpha) > 1 or group == begin:
                    for k in range(U64(width)):
                        base[k * lanes + lane] = alpha[min(doc, len(alpha) - 1), k] * scale[k]
                for i in range(starts[lane], stops[lane]):
                    weight = np.float32(weights[words[i]]) if weighted else np.float32(1)
                    counts[topics[i] * lanes + lane] += weight

            # A lane whose document has ended goes on with stale rows; its draws are dropped.
            for done in range(0, longest, TILE):
                steps = min(TILE, longest - done)
                for lane in range(lanes):
                    cell = lane
                    for i in range(starts[lane], min(stops[lane], starts[lane] + U64(steps))):
                        rows[cell], places[cell] = words[i] * U64(width), i
                        cell += lanes
                        tile_topics[cell] = topics[i]
                        if weighted:
                            tile_weights[cell] = weights[words[i]]
                for cell in range(U64(steps * LANES)):
                    uniforms[cell] = uniform(bits(key, U64(first_token) + places[cell]), 41)
                for t in range(steps):
                    step(
                        counts, base, scale, table, sums, rows,
                        tile_topics, tile_weights, uniforms, own, t, chunks,
                    )  # fmt: skip
                last_topic = sizes[seed] - 1
                for lane in range(lanes):
                    cell, stop = lane, min(stops[lane], starts[lane] + U64(steps))
                    for i in range(starts[lane], stop):
                        cell += lanes
                        topics[i] = min(tile_topics[cell], last_topic)  # if rounded onto padding
                    starts[lane] = stop
                    tile_topics[lane] = min(tile_topics[cell], last_topic)
                    tile_weights[lane] = tile_weights[cell]
