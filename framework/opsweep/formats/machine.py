"""The few machine operations that the compiled loops need and numba has no words for.

The loops take addresses, not arrays. One compiled version then serves every dtype, rank and read-only
flag, which keeps a cold start short, and a call costs no conversion from torch to NumPy.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import cfunc, njit, types
from numba.core.cgutils import get_or_insert_function, unpack_tuple
from numba.extending import intrinsic

_EXPONENT = 0x7FF << 52
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def _kept_on_disk(compiler: Callable[..., Any], function: Callable[..., Any]) -> Any:
    try:
        return compiler(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba may write neither beside the source nor in the home folder
        return compiler(**_OPTIONS)(function)


entry = partial(_kept_on_disk, partial(njit, nogil=True, no_cfunc_wrapper=True))
"""A loop that Python calls. It is kept on disk, with everything that it calls."""
inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
floor_function = partial(_kept_on_disk, partial(cfunc, types.void(*[types.int64] * 8)))
"""Compiles a rounder's `(ref, floor, binade, size, width, precision, mode, spare)`, or loads it from disk.

It rounds the `size` float64 values at `ref` into `floor`, and writes to `binade` the power of two that sets
each one's ULP. `width` is what `grid.row_width` gives, `mode` is the rounding's index, and `spare` is two
scratch rows of float64. The comparison calls it by address, and so is compiled once for every format.
"""


def c_function(function: Callable[..., Any], result: Any = types.int64) -> Any:
    """Compile a function of addresses and sizes for C to call, or load it from disk."""
    arguments = [types.int64 for _ in range(function.__code__.co_argcount)]
    return _kept_on_disk(partial(cfunc, result(*arguments)), function)


def _pointer(element: Any) -> Callable[..., Any]:
    def at(_typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return intrinsic(at)


def _reinterpret(source: Any, target: Any) -> Callable[..., Any]:
    def cast(_typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), emit

    return intrinsic(cast)


f64_at, f32_at = _pointer(types.float64), _pointer(types.float32)
i64_at, i32_at, u16_at = _pointer(types.int64), _pointer(types.int32), _pointer(types.uint16)
bits_of_f64, f64_of_bits = _reinterpret(types.float64, types.int64), _reinterpret(types.int64, types.float64)
bits_of_f32, f32_of_bits = _reinterpret(types.float32, types.int32), _reinterpret(types.int32, types.float32)


def call_llvm(builder: Any, name: str, result: Any, args: Any, **flags: Any) -> Any:
    function = get_or_insert_function(builder.module, ir.FunctionType(result, [a.type for a in args]), name)
    return builder.call(function, args, **flags)


@intrinsic
def plus(_typing: Any, total: Any, term: Any) -> Any:
    """A sum that may be reordered, and so vectorised, while all other arithmetic stays strict."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc", "contract", "nsz"))

    return types.float64(types.float64, types.float64), emit


@intrinsic
def larger(_typing: Any, left: Any, right: Any) -> Any:
    """A maximum that vectorises. The result means nothing if either side is NaN."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.maxnum.f64", ir.DoubleType(), args, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), emit


def _shift(instruction: str) -> Callable[..., Any]:
    """A shift of 32 bits. numba's own is 64 bits wide, which halves the lanes of a vector."""

    def shift(_typing: Any, value: Any, places: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return types.int32(types.int32, types.int32), emit

    return intrinsic(shift)


shift_left, shift_right, shift_signed = _shift("shl"), _shift("lshr"), _shift("ashr")


@intrinsic
def call_address(_typing: Any, address: Any, arguments: Any) -> Any:
    """Call a C function that returns nothing, with a tuple of arguments."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        values = unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.void(types.int64, arguments), emit


@intrinsic(prefer_literal=True)
def address_of(_typing: Any, symbol: Any) -> Any:
    """Where a symbol lies in this process. Unlike an address, its name can be kept on disk."""

    def emit(_context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        declared = get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), []), symbol.literal_value
        )
        return builder.ptrtoint(declared, ir.IntType(64))

    return types.int64(symbol), emit


@intrinsic
def swap_if_equal(_typing: Any, address: Any, old: Any, new: Any) -> Any:
    """Whether an int64 was `old`, and is now `new`. No other thread comes in between."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        place = builder.inttoptr(args[0], ir.IntType(64).as_pointer())
        return builder.extract_value(builder.cmpxchg(place, args[1], args[2], "seq_cst"), 1)

    return types.boolean(types.int64, types.int64, types.int64), emit


@inner
def binade_of(value: float) -> float:
    """The power of two at or below a normal magnitude. 0 for a subnormal, and infinite for NaN."""
    return f64_of_bits(bits_of_f64(value) & _EXPONENT)


@inner
def twice_inverse(binade: float) -> float:
    """`2 / binade` without a division. Unlike `1 / binade`, it is a normal number for every binade."""
    return f64_of_bits(_EXPONENT - bits_of_f64(binade))


@inner
def lesser(left: float, right: float) -> float:
    """`right` if either is NaN."""
    return left if left < right else right


@inner
def greater(left: float, right: float) -> float:
    """`right` if either is NaN."""
    return left if left > right else right
