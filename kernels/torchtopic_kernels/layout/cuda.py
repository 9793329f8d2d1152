import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import layout as op
from ..tiles import on_device_of

CELLS = 1024  # points times coordinates, for each program
GOLDEN, LONGEST = tl.constexpr(op.GOLDEN), tl.constexpr(op.LONGEST)
NEAR, TOUCHING = tl.constexpr(op.NEAR), tl.constexpr(op.TOUCHING)


def layout(
    points: Tensor, graph: op.Graph, shifts: Tensor, rates: list[float], a: float, b: float
) -> Tensor:
    (width, size), before, after = points.shape, points.clone(), torch.empty_like(points)
    wide = triton.next_power_of_2(width)
    tile = max(1, CELLS // wide)
    with on_device_of(points):
        for step, rate in enumerate(rates):
            layout_kernel[(triton.cdiv(size, tile),)](
                before, after, *graph, shifts, step, float(rate), float(a), float(b), size, width,
                OTHERS=shifts.shape[1], WIDE=wide, TILE=tile,
            )  # fmt: skip
            before, after = after, before
    return before


@triton.jit(do_not_specialize=["step", "size", "width"])
def layout_kernel(
    before: tl.tensor, after: tl.tensor, offsets: tl.tensor, targets: tl.tensor, pace: tl.tensor,
    phases: tl.tensor, shifts: tl.tensor, step: tl.tensor, rate: tl.tensor, a: tl.tensor,
    b: tl.tensor, size: tl.tensor, width: tl.tensor, OTHERS: tl.constexpr, WIDE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.minimum(tl.program_id(0) * TILE + tl.arange(0, TILE), size - 1)[None, :]
    c = tl.arange(0, WIDE)[:, None]
    axes, real = c.to(tl.int64) * size, c < width
    start, turn = tl.load(offsets + row), tl.load(phases + row) + step.to(tl.int64) * GOLDEN
    place = start + ((turn & 0xFFFFFFFF) * (tl.load(offsets + row + 1) - start) >> 32)
    own, move = tl.load(before + axes + row, real, 0.0), tl.zeros((WIDE, TILE), tl.float32)
    for other in tl.static_range(OTHERS + 1):
        if other == 0:
            partner = tl.load(targets + place)
        else:
            partner = row + tl.load(shifts + step * OTHERS + other - 1).to(tl.int32)
            partner = tl.where(partner < size, partner, partner - size)
        gap = own - tl.load(before + axes + partner, real, 0.0)
        square = tl.sum(gap * gap, 0)[None, :] + TOUCHING
        power = a * tl.exp(b * tl.log(square))
        scale = (-power / square if other == 0 else 1 / (NEAR + square)) * (2 * b / (1 + power))
        move += tl.minimum(tl.maximum(scale * gap, -LONGEST), LONGEST) * (2 if other == 0 else 1)
    tl.store(after + axes + row, own + rate * tl.load(pace + row) * move, real)
