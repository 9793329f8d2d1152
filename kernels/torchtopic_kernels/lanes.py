"""Explicit SIMD for Numba intrinsics: LLVM vectors with Python's operators.

Nothing here runs at sampling time. It writes LLVM code while Numba compiles a kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba as nb
import numpy as np
from llvmlite import ir
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features

from .compiling import Decorator
from .threads import serial

_features = getattr(config, "CPU_FEATURES", None)
LANES = 16 if "+avx512f" in (get_host_cpu_features() if _features is None else _features) else 8
intrinsic: Decorator = nb.extending.intrinsic
FLOAT, INT, INDEX = ir.FloatType(), ir.IntType(32), ir.IntType(64)


@serial
def aligned(size: int) -> np.ndarray:
    """Zeros, float32, that start on a cache line so that no vector straddles two."""
    room = np.zeros(size + 16, np.float32)
    skip = -nb.int64(room.ctypes.data) % 64 // 4
    return room[skip : skip + size]


@dataclass
class Value:
    """An LLVM scalar or vector. A Python number beside it is taken as the same type."""

    builder: Any
    raw: Any

    def like(self, other: "Value | float") -> "Value":
        if isinstance(other, Value):
            return other
        kind = self.raw.type
        many = isinstance(kind, ir.VectorType)
        return Value(self.builder, kind([other] * kind.count if many else other))

    def _apply(self, for_floats: str, for_integers: str, other: "Value | float", *how: str) -> Any:
        floats = getattr(self.raw.type, "element", self.raw.type) == FLOAT
        emit = getattr(self.builder, for_floats if floats else for_integers)
        return Value(self.builder, emit(*how, self.raw, self.like(other).raw))

    def __add__(self, other: "Value | float") -> "Value":
        return self._apply("fadd", "add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._apply("fsub", "sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._apply("fmul", "mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._apply("fdiv", "sdiv", other)

    def __lt__(self, other: "Value | float") -> "Value":
        return self._apply("fcmp_ordered", "icmp_signed", other, "<")

    def equals(self, other: "Value | float") -> "Value":
        return self._apply("fcmp_ordered", "icmp_signed", other, "==")

    def pick(self, yes: "Value", no: "Value") -> "Value":
        """`yes` in the lanes where this mask holds, else `no`."""
        return Value(self.builder, self.builder.select(self.raw, yes.raw, no.raw))

    def times_plus(self, factor: "Value", term: "Value") -> "Value":
        kind = self.raw.type
        fused = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(kind, [kind] * 3), f"llvm.fmuladd.v{kind.count}f32"
        )
        return Value(self.builder, self.builder.call(fused, [self.raw, factor.raw, term.raw]))

    def polynomial(self, lowest_first: Sequence[float]) -> "Value":
        total = self.like(float(lowest_first[-1]))
        for coefficient in reversed(lowest_first[:-1]):
            total = total.times_plus(self, self.like(float(coefficient)))
        return total

    def summed(self) -> "Value":
        """The sum of the lanes, in every lane."""
        total, lanes = self, range(self.raw.type.count)
        for bit in reversed(range(len(lanes).bit_length() - 1)):
            total += total.shuffle(total, [lane ^ 2**bit for lane in lanes])
        return total

    def shuffle(self, other: "Value", picks: Sequence[int]) -> "Value":
        """Lanes of this vector followed by `other`, by number."""
        mask = ir.VectorType(INT, len(picks))(list(picks))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, mask))

    def splat(self, lanes: int = LANES) -> "Value":
        """This scalar in every lane."""
        empty = ir.VectorType(self.raw.type, 1)(ir.Undefined)
        one = Value(self.builder, self.builder.insert_element(empty, self.raw, INT(0)))
        return one.shuffle(one, [0] * lanes)


@dataclass
class Memory:
    """An array's data, indexed in units of `lanes` elements."""

    builder: Any
    pointer: Any
    lanes: int = LANES

    def _at(self, index: Value | int) -> Any:
        kind = self.pointer.type.pointee
        unit = kind if self.lanes == 1 else ir.VectorType(kind, self.lanes)
        start = self.builder.bitcast(self.pointer, unit.as_pointer())
        return self.builder.gep(start, [index.raw if isinstance(index, Value) else INDEX(index)])

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self.builder, self.builder.load(self._at(index), align=4))

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self.builder.store(value.raw, self._at(index), align=4)

    def view(self, lanes: int, skip: Value | None = None) -> "Memory":
        """The same data in another unit, from element `skip` on."""
        start = self.pointer if skip is None else self.builder.gep(self.pointer, [skip.raw])
        return Memory(self.builder, start, lanes)


class Variable:
    """A value that a loop carries from one pass to the next, in a register."""

    def __init__(self, start: Value) -> None:
        self.builder = start.builder
        self.slot = cgutils.alloca_once_value(start.builder, start.raw)

    @property
    def value(self) -> Value:
        return Value(self.builder, self.builder.load(self.slot))

    @value.setter
    def value(self, new: Value) -> None:
        self.builder.store(new.raw, self.slot)


def unpack(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> list[Any]:
    """An intrinsic's arguments: a Memory for each array and a Value for each number."""
    return [
        Memory(builder, context.make_array(kind)(context, builder, argument).data)
        if isinstance(kind, nb.types.Array)
        else Value(builder, argument)
        for kind, argument in zip(signature.args, arguments, strict=True)
    ]


def transpose(rows: Sequence[Value]) -> list[Value]:
    """LANES vectors of 8 -> 8 vectors of LANES, mostly by cheap shuffles within 128 bits."""
    if LANES == 16:
        rows = [rows[i].shuffle(rows[i + 4], range(16)) for i in (0, 1, 2, 3, 8, 9, 10, 11)]

    def mix(a: Value, b: Value, picks: Sequence[int]) -> list[Value]:
        low = [quad + pick for quad in range(0, LANES, 4) for pick in picks]
        return [a.shuffle(b, low), a.shuffle(b, [pick + 2 for pick in low])]

    def by_fours(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
        singles, pairs = (0, LANES, 1, LANES + 1), (0, 1, LANES, LANES + 1)
        halves = zip(mix(a, b, singles), mix(c, d, singles), strict=True)
        return [column for upper, lower in halves for column in mix(upper, lower, pairs)]

    halves = list(zip(by_fours(*rows[:4]), by_fours(*rows[4:]), strict=True))
    even = [quad + i for quad in range(0, 2 * LANES, 8) for i in range(4)]
    return [a.shuffle(b, [pick + skip for pick in even]) for skip in (0, 4) for a, b in halves]


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching array[index] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        memory, at = unpack(context, builder, signature, arguments)
        address = builder.bitcast(memory.view(1, at).pointer, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(fetch, [address, INT(0), INT(3), INT(1)])
        return context.get_dummy_value()

    return nb.void(array, nb.uint64), emit


@intrinsic
def claim(_: Any, counters: Any, index: Any) -> Any:
    """Add 1 to an int64 counter that threads share, and return what it was."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        memory, at = unpack(context, builder, signature, arguments)
        return builder.atomic_rmw("add", memory.view(1, at).pointer, INDEX(1), "monotonic")

    return nb.int64(counters, nb.int64), emit
