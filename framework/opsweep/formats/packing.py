"""Tenstorrent's rounding rules as compiled loops over the bits of float32 values.

Every intermediate is cast back to int32: numba would widen it, and halve the lanes of each vector.
"""

import numpy as np
from numpy import int32 as i32

from opsweep.formats.machine import bits_of_f32, entry, i32_at, inner, spread_exponent
from opsweep.formats.records import BLOCK, ROUNDINGS

HOST, DEVICE = ROUNDINGS.index("host"), ROUNDINGS.index("device")
CHUNK = 512
"""Elements worked on at a time, so that every pass after the first reads the fastest cache."""
ROW = CHUNK + 2 * BLOCK
"""The length of a scratch row. A ragged block reads and writes a whole block, past the chunk's end."""

_SIGN, _MAGNITUDE, _EXPONENT, _FRACTION, _ONE = -(1 << 31), 0x7FFFFFFF, 0x7F800000, 0x7FFFFF, 0x800000


@inner
def chunk_length(start: int, size: int, width: int) -> int:
    """How many elements to take from `start` on, without cutting a block in two."""
    if width <= CHUNK:
        return min(CHUNK // width * width, size - start)
    return min(CHUNK, width - start % width)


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
def pack_chunk(source: int, target: int, tops: int, size: int, width: int, precision: int, mode: int) -> None:
    """Round one chunk into blocks, and leave each element's shared exponent field in `tops`.

    `source` is a scratch row, which this overwrites.
    """
    if mode != HOST:
        pack_bfloat16(source, source, size, mode == DEVICE)
    if width % BLOCK == 0:
        for start in range(0, size, BLOCK):
            spread_exponent(source + 4 * start, BLOCK, tops + 4 * start)
    else:
        for row in range(0, size, width):
            end = min(row + width, size)
            for start in range(row, end, BLOCK):
                spread_exponent(source + 4 * start, end - start, tops + 4 * start)

    # The packer always rounds to 7 bits, and then drops those that the format lacks.
    kept = precision if mode == HOST else 7
    shift, away = i32((24 - kept) & 31), i32(mode != HOST)
    under_half, largest = i32((1 << (shift - 1)) - 1), i32((1 << kept) - 1)
    keep, bias = i32(-1 << (kept - precision)), i32((126 + kept) << 23)
    values, shared, out = i32_at(source), i32_at(tops), i32_at(target)
    for i in range(size):
        field = i32(values[i] & _EXPONENT)
        distance = min(i32(i32(shared[i] - field) >> 23), i32(31))
        aligned = i32(np.uint32(i32(values[i] & _FRACTION) | _ONE) >> np.uint32(distance & 31))
        tie = i32(i32(i32(aligned >> shift) & 1) | away)
        steps = i32(min(i32(i32(aligned + under_half + tie) >> shift), largest) & keep)
        magnitude = i32(bits_of_f32(np.float32(steps)) + i32(shared[i] - bias))
        live = (steps != 0) & (field != 0) & (magnitude >= i32(_ONE))
        out[i] = i32(magnitude | i32(values[i] & _SIGN)) if live else i32(0)


@entry
def pack_blocks(
    source: int, target: int, scratch: int, size: int, width: int, precision: int, mode: int
) -> None:
    """Round rows of `width` float32 values into blocks. `scratch` has room for two rows of int32."""
    if width % BLOCK == 0:
        width = BLOCK
    start = 0
    while start < size:
        count = chunk_length(start, size, width)
        values, copy = i32_at(source + 4 * start), i32_at(scratch)
        for i in range(count):
            copy[i] = values[i]
        pack_chunk(scratch, target + 4 * start, scratch + 4 * ROW, count, width, precision, mode)
        start += count
