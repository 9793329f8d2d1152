"""Gamma draws without branches or library calls, so that LLVM turns the loop into vectors."""

from typing import Any

import numpy as np

from ..compiling import cached
from ..random.cpu import bits, uniform
from . import ATTEMPTS, FLOOR, SERIES_BELOW

F32, I32, U64 = np.float32, np.int32, np.uint64
LN2 = F32(np.log(2))
vectorised = cached(error_model="numpy", fastmath={"contract"}, forceinline=True)


@vectorised
def _log(x: Any) -> Any:
    """For x > 0: split off a power of two, then the series of atanh."""
    raw = F32(x).view(I32)
    power = I32(I32(raw - 0x3F3504F3) >> 23)
    near_one = I32(raw - (power << 23)).view(F32)
    s = (near_one - F32(1)) / (near_one + F32(1))
    q = s * s
    return F32(power) * LN2 + s * (F32(2) + q * (F32(2 / 3) + q * (F32(2 / 5) + q * F32(2 / 7))))


@vectorised
def _exp(x: Any) -> Any:
    """For x <= 0, stopping at e^-60."""
    x = x if x > F32(-60) else F32(-60)
    power = I32(x * F32(1 / LN2) - F32(0.5))
    r = x - F32(power) * LN2
    tail = F32(1 / 6) + r * (F32(1 / 24) + r * (F32(1 / 120) + r * F32(1 / 720)))
    return I32((power + 127) << 23).view(F32) * (F32(1) + r * (F32(1) + r * (F32(0.5) + r * tail)))


@vectorised
def _sin(x: Any) -> Any:
    """For |x| <= pi / 2."""
    q = x * x
    tail = F32(-1 / 5040) + q * (F32(1 / 362880) + q * F32(-1 / 39916800))
    return x * (F32(1) + q * (F32(-1 / 6) + q * (F32(1 / 120) + q * tail)))


@vectorised
def _attempt(shape: Any, key: Any, counter: Any) -> Any:
    """One try of the reference's method: the draw, or -1."""
    first, second = bits(key, counter), bits(key, counter + U64(1))
    small = shape < F32(1)
    d = (shape + F32(1) if small else shape) - F32(1 / 3)
    angle = F32(np.pi) * (uniform(first, 9) - F32(0.5))
    t = np.sqrt(F32(-2 / 9) * _log(uniform(first, 41)) / d) * _sin(angle)
    root = F32(1) + t if t > F32(-1) else F32(FLOOR)
    direct = _log(root) - t * (F32(1) - t * (F32(1 / 2) - t * F32(1 / 3)))
    series = F32(1 / 4) - t * (F32(1 / 5) - t * (F32(1 / 6) - t * F32(1 / 7)))
    bound = F32(3) * d * (-(t * t) * (t * t) * series if abs(t) < F32(SERIES_BELOW) else direct)
    boost = _exp(_log(uniform(second, 9)) / shape)
    draw = d * root * root * root * (boost if small else F32(1))
    draw = draw if draw > F32(FLOOR) else F32(FLOOR)
    return draw if _log(uniform(second, 41)) < bound else F32(-1)


@vectorised
def draw_gammas(
    out: np.ndarray, key: Any, cells: np.ndarray, places: np.ndarray, shapes: np.ndarray,
    draws: np.ndarray,
) -> None:  # fmt: skip
    """Replace each shape in `out` by a draw keyed by `cells`. The last four are scratch."""
    pending = U64(len(out))
    for i in range(pending):
        shapes[i], places[i] = out[i], i
    for attempt in range(U64(ATTEMPTS)):
        for i in range(pending):
            draws[i] = _attempt(shapes[i], key, (cells[i] * U64(ATTEMPTS) + attempt) * U64(2))
        failed = U64(0)
        for i in range(pending):  # pack the failures, so that the next try is in vectors too
            out[places[i]] = draws[i]
            shapes[failed], places[failed], cells[failed] = shapes[i], places[i], cells[i]
            failed += U64(draws[i] < 0)
        pending = failed
    for i in range(pending):
        out[places[i]] = max(shapes[i], F32(FLOOR))
