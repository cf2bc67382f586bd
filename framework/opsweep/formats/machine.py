"""The few machine operations that the compiled loops need and numba has no words for.

The loops take addresses, not arrays. One compiled version then serves every dtype, rank and read-only
flag, which keeps a cold start short, and a call costs no conversion from torch to NumPy.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from opsweep.formats.records import BLOCK

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
entry = njit(cache=True, nogil=True, **_OPTIONS)
"""A loop that Python calls. It is kept on disk, with everything that it calls."""
inner = njit(no_cpython_wrapper=True, **_OPTIONS)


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
i32_at, u16_at = _pointer(types.int32), _pointer(types.uint16)
bits_of_f64, f64_of_bits = _reinterpret(types.float64, types.int64), _reinterpret(types.int64, types.float64)
bits_of_f32, f32_of_bits = _reinterpret(types.float32, types.int32), _reinterpret(types.int32, types.float32)


def _call(builder: Any, name: str, result: Any, args: Any, **flags: Any) -> Any:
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
        return _call(builder, "llvm.maxnum.f64", ir.DoubleType(), args, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), emit


@intrinsic
def shift_right(_typing: Any, value: Any, places: Any) -> Any:
    """A logical shift of 32 bits. numba's own is 64 bits wide, which halves the lanes of a vector."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.lshr(*args)

    return types.int32(types.int32, types.int32), emit


@intrinsic
def spread_exponent(_typing: Any, source: Any, count: Any, target: Any) -> Any:
    """Write the largest exponent field among `count` float32 values, in place, to a whole block."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        lanes = ir.VectorType(word, BLOCK)

        def splat(value: Any) -> Any:
            return builder.shuffle_vector(
                builder.insert_element(lanes(None), value, word(0)), lanes(None), lanes(None)
            )

        live = builder.icmp_signed("<", lanes(list(range(BLOCK))), splat(builder.trunc(args[1], word)))
        values = builder.load(builder.inttoptr(args[0], lanes.as_pointer()), align=4)
        fields = builder.select(live, builder.and_(values, lanes([0x7F800000] * BLOCK)), lanes(None))
        top = _call(builder, f"llvm.vector.reduce.smax.v{BLOCK}i32", word, [fields])
        builder.store(splat(top), builder.inttoptr(args[2], lanes.as_pointer()), align=4)

    return types.void(types.int64, types.int64, types.int64), emit
