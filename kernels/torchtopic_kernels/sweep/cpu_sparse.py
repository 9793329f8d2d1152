"""The sweep for many topics, at a cost that follows the topics a document uses.

A token's mass splits into n_dk * table[w, k], summed over the document's own topics, and
alpha_k * table[w, k], whose running sums are made once for each word.
"""

from typing import Any

import numba as nb
import numpy as np

from .. import threads
from ..compiling import cached
from ..lanes import LANES, prefetch
from ..random.cpu import bits, stream_key, uniform

SPAN = 32  # topics from one running sum to the next
U64: Any = np.uint64
F32 = np.float32
any_order = cached(nogil=True, fastmath={"reassoc", "contract"})


def prior_sums(table: np.ndarray, weight: np.ndarray, num_topics: int) -> np.ndarray:
    """Running sums of table (V, W) * weight (W,), one for every SPAN topics."""
    sums = np.empty((len(table), -(-num_topics // SPAN)), F32)
    parts = threads.count(table.size // 4)
    threads.launch(_prior_sums, parts, table, weight, num_topics, sums)
    return sums


@threads.parallel
def _prior_sums(parts: int, arguments: tuple[Any, ...]) -> None:
    for part in nb.prange(parts):
        _prior_sums_part(np.int64(part), parts, *arguments)


@any_order
def _prior_sums_part(
    part: int, parts: int, table: np.ndarray, weight: np.ndarray, num_topics: int, sums: np.ndarray
) -> None:
    whole = num_topics // SPAN
    start, stop = threads.share(len(table), part, parts)
    for word in range(U64(start), U64(stop)):
        for span in range(U64(whole)):
            mass = F32(0)
            for i in range(U64(SPAN)):  # a fixed length, so that it is unrolled into vectors
                mass += table[word, span * U64(SPAN) + i] * weight[span * U64(SPAN) + i]
            sums[word, span] = mass
        if whole < sums.shape[1]:
            mass = F32(0)
            for k in range(U64(whole * SPAN), U64(num_topics)):
                mass += table[word, k] * weight[k]
            sums[word, whole] = mass
        running = F32(0)
        for span in range(U64(sums.shape[1])):
            running += sums[word, span]
            sums[word, span] = running


@threads.serial
def sweep_part(part: int, bounds: np.ndarray, seed: int, prior: np.ndarray, *state: Any) -> None:
    """Sweep one region of the documents for one seed; `prior` is from `prior_sums`."""
    words, offsets, order, first_token, weights = state[:5]
    all_topics, tables, scales, alphas, owns, sizes, seeds, stream = state[5:]
    topics, table, scale = all_topics[seed], tables[seed].ravel(), scales[seed]
    alpha, sums = alphas[seed, 0], prior.ravel()
    width, size, spans = U64(tables.shape[2]), U64(sizes[seed]), U64(prior.shape[1])
    key, weighted, one = stream_key(seeds[seed], stream), len(weights) > 0, U64(1)
    counts, slot_of = np.zeros(width, F32), np.zeros(width, U64)
    used, running = np.zeros(width + one, np.uint32), np.zeros(width, F32)
    factor = np.zeros(width + one, F32)  # counts * scale, by slot

    for doc in order[bounds[part] * LANES : bounds[part + 1] * LANES]:
        own, slots = owns[seed, min(doc, owns.shape[1] - 1)], U64(0)
        for i in range(U64(offsets[doc]), U64(offsets[doc + 1])):
            used[slots] = topics[i]
            slots += U64(counts[topics[i]] == 0)
            counts[topics[i]] += F32(weights[words[i]]) if weighted else F32(1)
        for slot in range(slots):
            slot_of[used[slot]], factor[slot] = slot, counts[used[slot]] * scale[used[slot]]

        for i in range(U64(offsets[doc]), U64(offsets[doc + 1])):
            word, old = U64(words[i]), U64(topics[i])
            row, weight = word * width, F32(weights[word]) if weighted else F32(1)
            ahead = U64(words[min(i + U64(2), U64(len(words) - 1))])
            prefetch(sums, ahead * spans)
            prefetch(sums, ahead * spans + spans - one)
            held = own * weight
            counts[old] -= weight
            old_slot, old_word = slot_of[old], table[row + old]
            factor[old_slot] = (
                counts[old] * scale[old] * (F32(1) - (held / old_word if own else own))
            )

            mass = F32(0)
            for slot in range(slots):
                prefetch(table, ahead * width + used[slot])
                mass += factor[slot] * table[row + used[slot]]
                running[slot] = mass
            excess = held * alpha[old] * scale[old]
            total = mass + max(sums[word * spans + spans - one] - excess, F32(0))
            target = total * uniform(bits(key, U64(first_token) + i), 41)

            if target < mass:
                slot = U64(0)
                while running[slot] <= target:
                    slot += one
                new = U64(used[slot])
            else:
                target -= mass
                span, old_span = U64(0), old // U64(SPAN)
                for j in range(spans - one):
                    below = sums[word * spans + j] - (excess if j >= old_span else F32(0))
                    span += U64(below < target)
                if span:
                    target -= sums[word * spans + span - one]
                    target += excess if span > old_span else F32(0)
                new, last = span * U64(SPAN), min(size, (span + one) * U64(SPAN)) - one
                while new < last:
                    here = table[row + new] - (held if new == old else F32(0))
                    target -= here * alpha[new] * scale[new]
                    if target < 0:
                        break
                    new += one

            factor[old_slot] = counts[old] * scale[old]
            if counts[new] == 0 and new != old:
                used[slots], slot_of[new] = new, slots
                slots += one
            counts[new] += weight
            factor[slot_of[new]] = counts[new] * scale[new]
            if counts[old] == 0:
                slots -= one
                used[old_slot], factor[old_slot] = used[slots], factor[slots]
                slot_of[used[slots]] = old_slot
            topics[i] = new
        for slot in range(slots):
            counts[used[slot]] = 0
