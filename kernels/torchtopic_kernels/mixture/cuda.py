import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import mixture as op
from ..bags import Bags
from ..expected.cuda import UNIT, run_of
from ..tiles import on_device_of

LEAST = tl.constexpr(op.LEAST)


def mixture(bags: Bags, theta: Tensor, table: Tensor) -> op.Mixture:
    seeds, docs, size = theta.shape
    logs, by_doc = theta.new_empty(seeds, docs), torch.empty_like(theta)
    by_word = torch.zeros_like(table, dtype=torch.int64)
    if docs:
        with on_device_of(table):
            mixture_kernel[(seeds * docs,)](
                bags.offsets, bags.words, bags.amounts, bags.order, bags.times(seeds), theta,
                table, logs, by_doc, by_word, docs, table.shape[1], size, **run_of(size),
            )  # fmt: skip
    return op.Mixture(logs, by_doc, by_word.float() / UNIT.value)


@triton.jit(do_not_specialize=["docs", "rows", "size"])
def mixture_kernel(
    offsets: tl.tensor, words: tl.tensor, amounts: tl.tensor, order: tl.tensor, times: tl.tensor,
    theta: tl.tensor, table: tl.tensor, logs: tl.tensor, by_doc: tl.tensor, by_word: tl.tensor,
    docs: tl.tensor, rows: tl.tensor, size: tl.tensor, WIDE: tl.constexpr, RUN: tl.constexpr,
) -> None:  # fmt: skip
    seed, doc = (tl.program_id(0) // docs).to(tl.int64), tl.load(order + tl.program_id(0) % docs)
    k, at = tl.arange(0, WIDE)[None, :], seed * docs + doc
    shares, counted = tl.load(theta + at * size + k, k < size, 0.0), tl.load(times + at)
    first, stop = tl.load(offsets + doc), tl.load(offsets + doc + 1)
    found, sums = tl.zeros((RUN, 1), tl.float32), tl.zeros((RUN, WIDE), tl.float32)
    while (first < stop) & (counted > 0):
        entry = first + tl.arange(0, RUN)[:, None]
        cell = (seed * rows + tl.load(words + entry, entry < stop, 0)) * size + k
        mass = tl.load(table + cell, k < size, 0.0) * shares
        mixed = tl.sum(mass, 1)[:, None] + LEAST
        amount = tl.load(amounts + entry, entry < stop, 0.0) * counted
        mass = mass / mixed * amount
        found, sums = found + amount * tl.log(mixed), sums + mass
        whole = (mass * UNIT + 0.5).to(tl.int64)
        tl.atomic_add(by_word + cell, whole, whole > 0, sem="relaxed")
        first += RUN
    tl.store(logs + at, tl.sum(found))
    tl.store(by_doc + at * size + k, tl.sum(sums, 0)[None, :], k < size)
