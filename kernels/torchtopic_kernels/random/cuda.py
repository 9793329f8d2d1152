import triton
import triton.language as tl

from . import FIRST_MIX, GOLDEN, SECOND_MIX

_GOLDEN = tl.constexpr(GOLDEN)
_FIRST_MIX = tl.constexpr(FIRST_MIX)
_SECOND_MIX = tl.constexpr(SECOND_MIX)


@triton.jit
def bits(key: tl.tensor, counter: tl.tensor) -> tl.tensor:
    x = key.to(tl.uint64) + counter.to(tl.uint64) * _GOLDEN
    x = (x ^ (x >> 30)) * _FIRST_MIX
    x = (x ^ (x >> 27)) * _SECOND_MIX
    return x ^ (x >> 31)


@triton.jit
def stream_key(seed: tl.tensor, stream: tl.tensor) -> tl.tensor:
    return bits(bits(seed, tl.full([], 1, tl.int64)), stream)


@triton.jit
def uniform(word: tl.tensor, SKIP: tl.constexpr) -> tl.tensor:
    return (((word >> SKIP).to(tl.int32) & 0x7FFFFF).to(tl.float32) + 0.5) * (1.0 / 0x800000)
