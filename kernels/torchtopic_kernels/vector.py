"""A Numba type for LANES floats, so that a kernel written for one document runs on many.

A vector has +, -, *, / and <, also with a number. A comparison gives a mask, which has & and ~.
`vectors(array, 0)` is a pointer to index like a list.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba as nb
from llvmlite import ir
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from .compiling import Decorator
from .lanes import FLOAT, INT, LANES, Value, intrinsic, unpack

FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)
# For functions that only kernels call; it is the kernel that is cached.
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
helper: Decorator = nb.njit(error_model="numpy", **_NO_WRAPPERS)


class Lanes(nb.types.Type):
    pass


VECTOR, MASK = Lanes("vector"), Lanes("mask")
POINTER = nb.types.CPointer(VECTOR)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        raw = FLOATS if kind == VECTOR else ir.VectorType(ir.IntType(1), LANES)
        super().__init__(manager, kind, raw)


def _emitter(write: Callable[..., Value]) -> Callable[..., Any]:
    """Numba's form of `write`, which gets each number as a vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        values = [
            Value(builder, raw)
            if isinstance(kind, Lanes)
            else Value(builder, context.cast(builder, raw, kind, nb.float32)).splat()
            for kind, raw in zip(signature.args, arguments, strict=True)
        ]
        return write(*values).raw

    return emit


def _define(function: Any, result: Any, write: Callable[..., Value], arity: int = 2) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Sequence[Any], _: Any) -> Any:
            return result(*kinds) if any(isinstance(kind, Lanes) for kind in kinds) else None

    mixed = [(Lanes, nb.types.Number), (nb.types.Number, Lanes)] if arity == 2 else []
    for kinds in [(Lanes,) * arity, *mixed]:
        lower_builtin(function, *kinds)(_emitter(write))


for _name in ("add", "sub", "mul", "truediv"):
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), VECTOR, getattr(operator, _name))
_define(operator.lt, MASK, operator.lt)
_define(operator.and_, MASK, lambda a, b: Value(a.builder, a.builder.and_(a.raw, b.raw)))
_define(operator.invert, MASK, lambda a: Value(a.builder, a.builder.not_(a.raw)), 1)


def _llvm(name: str, x: Value) -> Value:
    kind = ir.FunctionType(FLOATS, [FLOATS])
    function = cgutils.get_or_insert_function(x.builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return Value(x.builder, x.builder.call(function, [x.raw]))


def _exp(x: Value) -> Value:
    """2^n e^rest, for x from -87 to 88."""
    builder, n = x.builder, _llvm("rint", x * (1 / math.log(2)))
    rest = x - n * 0.693359375 - n * (math.log(2) - 0.693359375)  # the first product is exact
    power = (Value(builder, builder.fptosi(n.raw, INTS)) + 127) * 2**23
    series = rest.polynomial([1 / math.factorial(i) for i in range(8)])
    return series * Value(builder, builder.bitcast(power.raw, FLOATS))


def _log(x: Value) -> Value:
    """n log 2 + 2 atanh((m - 1) / (m + 1)), for a normal x = 2^n m with m nearest 1."""
    builder = x.builder
    bits = Value(builder, builder.bitcast(x.raw, INTS))
    n = Value(builder, builder.ashr((bits - 0x3F3504F3).raw, bits.like(23).raw))  # sqrt(1/2)
    m = Value(builder, builder.bitcast((bits - n * 2**23).raw, FLOATS))
    ratio = (m - 1.0) / (m + 1.0)
    series = ratio * (ratio * ratio).polynomial([2 / i for i in (1, 3, 5, 7, 9)])
    return Value(builder, builder.sitofp(n.raw, FLOATS)).times_plus(x.like(math.log(2)), series)


def _unary(write: Callable[[Value], Value]) -> Any:
    return intrinsic(lambda _, x: (VECTOR(x), _emitter(write)))


splat, exp, log = _unary(lambda x: x), _unary(_exp), _unary(_log)
sqrt, magnitude = _unary(lambda x: _llvm("sqrt", x)), _unary(lambda x: _llvm("fabs", x))


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    return VECTOR(a, b), _emitter(lambda a, b: (a < b).pick(b, a))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return VECTOR(a, b, c), _emitter(Value.times_plus)


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    return VECTOR(mask, yes, no), _emitter(Value.pick)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        return builder.extract_element(Value(builder, arguments[0]).summed().raw, INT(0))

    return nb.float32(vector), emit


@intrinsic
def some(_: Any, mask: Any) -> Any:
    """Whether the mask holds in any lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return nb.boolean(mask), emit


@intrinsic
def vectors(_: Any, array: Any, skip: Any) -> Any:
    """A float32 array that starts on a cache line, as a pointer to its vectors after `skip`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        memory, skip = unpack(context, builder, signature, arguments)
        return builder.gep(builder.bitcast(memory.pointer, FLOATS.as_pointer()), [skip.raw])

    return POINTER(array, nb.int64), emit


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A contiguous array as a pointer, which costs a call no counting of references."""
    return nb.types.CPointer(array.dtype)(array), lambda *emitting: unpack(*emitting)[0].pointer


@intrinsic
def keep(_: Any, array: Any) -> Any:
    """Numba frees an array after its last use, and a pointer into it is no use. This is one."""
    return nb.void(array), lambda context, *_: context.get_dummy_value()


@intrinsic
def floats(_: Any, pointer: Any) -> Any:
    """The same memory as numbers: lane l of vector i is number i * LANES + l."""
    return nb.types.CPointer(nb.float32)(pointer), (
        lambda context, builder, signature, raw: builder.bitcast(raw[0], FLOAT.as_pointer())
    )
