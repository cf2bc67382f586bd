"""Tenstorrent's rounding rules as compiled loops over the bits of float32 values.

Every intermediate is cast back to int32: numba would widen it, and halve the lanes of each vector.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import int32 as i32

from opsweep.formats.grid import ROW, chunk_length
from opsweep.formats.machine import (
    binade_of,
    bits_of_f32,
    call_llvm,
    entry,
    f32_at,
    f64_at,
    greater,
    i32_at,
    inner,
    lesser,
    shift_right,
    twice_inverse,
)
from opsweep.formats.records import BLOCK, FORMATS, ROUNDINGS

HOST, DEVICE = ROUNDINGS.index("host"), ROUNDINGS.index("device")
_BFLOAT16 = FORMATS["bfloat16"]
_PRECISION, _EPS, _TINY, _MAX = _BFLOAT16.precision, _BFLOAT16.eps, _BFLOAT16.tiny, _BFLOAT16.max

_SIGN, _MAGNITUDE, _EXPONENT, _FRACTION, _ONE = -(1 << 31), 0x7FFFFFFF, 0x7F800000, 0x7FFFFF, 0x800000


@intrinsic
def _spread_exponent(_typing: Any, source: Any, count: Any, target: Any) -> Any:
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
        top = call_llvm(builder, f"llvm.vector.reduce.smax.v{BLOCK}i32", word, [fields])
        builder.store(splat(top), builder.inttoptr(args[2], lanes.as_pointer()), align=4)

    return types.void(types.int64, types.int64, types.int64), emit


@entry
def pack_bfloat16(source: int, target: int, size: int, narrow: bool) -> None:
    """Round as the packer does: ties away, no subnormals, no NaN. `narrow` rounds off one more bit."""
    values, out = i32_at(source), i32_at(target)
    half, keep = (i32(1 << 16), i32(-1 << 17)) if narrow else (i32(0), i32(-1))
    for i in range(size):
        magnitude = i32(i32(min(i32(values[i] & _MAGNITUDE), i32(_EXPONENT)) + 0x8000) & -0x10000)
        rounded = i32(i32(i32(magnitude + half) & keep) | i32(values[i] & _SIGN))
        out[i] = rounded if magnitude >= i32(_ONE) else i32(0)


@inner
def _pack_chunk(
    source: int, target: int, tops: int, size: int, width: int, precision: int, mode: int
) -> None:
    """Round one chunk into blocks.

    `tops` is two scratch rows of int32. The first is left with each element's shared exponent field.
    """
    staged = tops + 4 * ROW
    if mode != HOST:
        pack_bfloat16(source, staged, size, mode == DEVICE)
        source = staged
    if width == BLOCK:
        for block in range(size // BLOCK):
            _spread_exponent(source + 4 * BLOCK * block, BLOCK, tops + 4 * BLOCK * block)
    else:
        if source != staged:  # The last block would read past the end of the tensor.
            for i in range(size):
                i32_at(staged)[i] = i32_at(source)[i]
        for row in range(0, size, width):
            end = min(row + width, size)
            for start in range(row, end, BLOCK):
                _spread_exponent(staged + 4 * start, end - start, tops + 4 * start)

    # The packer always rounds to 7 bits, and then drops those that the format lacks.
    kept = precision if mode == HOST else 7
    shift, away = i32(24 - kept), i32(mode != HOST)
    under_half, largest = i32((1 << (shift - 1)) - 1), i32((1 << kept) - 1)
    keep, bias = i32(-1 << (kept - precision)), i32((126 + kept) << 23)
    values, shared, out = i32_at(source), i32_at(tops), i32_at(target)
    for i in range(size):
        field = i32(values[i] & _EXPONENT)
        distance = min(shift_right(shared[i] - field, 23), i32(31))
        aligned = shift_right(values[i] & _FRACTION | _ONE, distance)
        tie = shift_right(aligned, shift) & 1 | away
        steps = i32(min(shift_right(aligned + under_half + tie, shift), largest) & keep)
        magnitude = i32(bits_of_f32(np.float32(steps)) + i32(shared[i] - bias))
        live = (steps != 0) & (field != 0) & (magnitude >= i32(_ONE))
        out[i] = i32(magnitude | i32(values[i] & _SIGN)) if live else i32(0)


@entry
def pack_blocks(
    source: int, target: int, scratch: int, size: int, width: int, precision: int, mode: int
) -> None:
    """Round float32 values into blocks. `width` is what `row_width` gives."""
    start = 0
    while start < size:
        count = chunk_length(start, size, width)
        _pack_chunk(source + 4 * start, target + 4 * start, scratch, count, width, precision, mode)
        start += count


def floor_chunk(
    ref: int, floor: int, binade: int, size: int, width: int, precision: int, mode: int, spare: int
) -> None:
    """The floor of a chunk, for `machine.floor_function` to compile."""
    r, f, b = f64_at(ref), f64_at(floor), f64_at(binade)
    if precision == _PRECISION:
        for i in range(size):
            power = lesser(greater(binade_of(r[i]), _TINY), 2.0**127)
            rounded = np.floor(abs(r[i]) * twice_inverse(power) * (0.5 / _EPS) + 0.5) * (power * _EPS)
            rounded = 0.0 if rounded < _TINY else rounded
            f[i], b[i] = math.copysign(rounded if rounded <= _MAX else math.inf, r[i]), power
        return
    singles, packed, tops = f32_at(spare), f32_at(spare + 4 * ROW), f32_at(spare + 8 * ROW)
    for i in range(size):
        singles[i] = r[i]
    _pack_chunk(spare, spare + 4 * ROW, spare + 8 * ROW, size, width, precision, mode)
    for i in range(size):
        rounded, shared = np.float64(packed[i]), np.float64(tops[i])
        # An infinity wipes out its neighbours. Its block's ULP would excuse any value in their place.
        power = binade_of(r[i]) if (shared == math.inf) & (rounded == 0) else shared
        # In a block, infinity's exponent is one like any other.
        f[i], b[i] = rounded, lesser(greater(power, _TINY), 2.0**128)
