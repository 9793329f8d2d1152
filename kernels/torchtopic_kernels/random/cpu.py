from typing import Any

import numpy as np

from ..threads import serial
from . import FIRST_MIX, GOLDEN, SECOND_MIX

U64 = np.uint64
_GOLDEN, _FIRST_MIX, _SECOND_MIX = U64(GOLDEN), U64(FIRST_MIX), U64(SECOND_MIX)


@serial
def bits(key: Any, counter: Any) -> Any:
    x = U64(key) + U64(counter) * _GOLDEN
    x = (x ^ (x >> U64(30))) * _FIRST_MIX
    x = (x ^ (x >> U64(27))) * _SECOND_MIX
    return x ^ (x >> U64(31))


@serial
def stream_key(seed: int, stream: int) -> Any:
    return bits(bits(seed, 1), stream)


@serial
def uniform(word: Any, skip: int) -> Any:
    whole = np.int32((word >> U64(skip)) & U64(2**23 - 1))
    return (np.float32(whole) + np.float32(0.5)) * np.float32(2.0**-23)
