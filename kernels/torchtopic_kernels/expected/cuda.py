import torch
import triton
import triton.language as tl
from torch import Tensor

from ..bags import Bags
from ..tiles import on_device_of

UNIT = tl.constexpr(2.0**28)  # sums are in fixed point, so that their order is no matter
CELLS = 1024  # words at once, times topics


def run_of(size: int) -> dict[str, int]:
    """The shape of a program's tile: words at once, by topics."""
    wide = triton.next_power_of_2(size)
    return {"WIDE": wide, "RUN": min(32, max(1, CELLS // wide))}


def expected(bags: Bags, theta: Tensor, variance: Tensor | None, table: Tensor) -> Tensor:
    variance = torch.zeros_like(theta) if variance is None else variance
    seeds, docs, size = theta.shape
    totals = torch.zeros_like(table, dtype=torch.int64)
    if docs:
        with on_device_of(table):
            expected_kernel[(seeds * docs,)](
                bags.offsets, bags.words, bags.amounts, bags.order, bags.times(seeds), theta,
                variance, table, totals, docs, table.shape[1], table.shape[2], size,
                **run_of(size),
            )  # fmt: skip
    return totals.float() / UNIT.value


@triton.jit(do_not_specialize=["docs", "rows", "width", "size"])
def expected_kernel(
    offsets: tl.tensor, words: tl.tensor, amounts: tl.tensor, order: tl.tensor, times: tl.tensor,
    theta: tl.tensor, variance: tl.tensor, table: tl.tensor, totals: tl.tensor, docs: tl.tensor,
    rows: tl.tensor, width: tl.tensor, size: tl.tensor, WIDE: tl.constexpr, RUN: tl.constexpr,
) -> None:  # fmt: skip
    seed, doc = (tl.program_id(0) // docs).to(tl.int64), tl.load(order + tl.program_id(0) % docs)
    k = tl.arange(0, WIDE)[None, :]
    shares = tl.load(theta + (seed * docs + doc) * size + k, k < size, 0.0)
    spread = tl.load(variance + (seed * docs + doc) * size + k, k < size, 0.0)
    first, stop = tl.load(offsets + doc), tl.load(offsets + doc + 1)
    unit = tl.load(times + seed * docs + doc) * UNIT
    while first < stop:
        entry = first + tl.arange(0, RUN)[:, None]
        cell = (seed * rows + tl.load(words + entry, entry < stop, 0)) * width + k
        mass = tl.load(table + cell, k < size, 0.0) * shares
        pull = spread * mass / tl.sum(mass, 1)[:, None]
        mass /= 1 + pull * (1 + pull * (0.5 + pull / 6))
        found = mass / tl.sum(mass, 1)[:, None] * tl.load(amounts + entry, entry < stop, 0.0)
        whole = (found * unit + 0.5).to(tl.int64)
        tl.atomic_add(totals + cell, whole, (entry < stop) & (k < size), sem="relaxed")
        first += RUN
