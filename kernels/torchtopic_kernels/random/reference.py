from torch import Tensor

from . import FIRST_MIX, GOLDEN, SECOND_MIX


def _signed(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _shifted(x: Tensor, by: int) -> Tensor:
    return (x >> by) & (2 ** (64 - by) - 1)  # torch's int64 shift would copy the sign


def bits(key: Tensor, counter: Tensor | int) -> Tensor:
    """64 random bits, as int64."""
    step = counter * _signed(GOLDEN) if isinstance(counter, Tensor) else _signed(counter * GOLDEN)
    x = key + step
    x = (x ^ _shifted(x, 30)) * _signed(FIRST_MIX)
    x = (x ^ _shifted(x, 27)) * _signed(SECOND_MIX)
    return x ^ _shifted(x, 31)


def stream_key(seed: Tensor, stream: int) -> Tensor:
    return bits(bits(seed, 1), stream)


def uniform(word: Tensor, skip: int = 41) -> Tensor:
    """A float32 strictly between 0 and 1, from the 23 bits above the lowest `skip`."""
    return (((word >> skip) & (2**23 - 1)).float() + 0.5) * 2.0**-23
