"""Tenstorrent's rounding rules as compiled loops over the bits of float32 values.

Every intermediate is cast back to int32: numba would widen it, and halve the lanes of each vector.
"""

import numpy as np
from numpy import int32 as i32

from opsweep.formats.machine import bits_of_f32, entry, i32_at, inner, shift_right, spread_exponent
from opsweep.formats.records import BLOCK, ROUNDINGS

HOST, DEVICE = ROUNDINGS.index("host"), ROUNDINGS.index("device")
CHUNK = 1024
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
    """Round one chunk into blocks.

    `tops` is two scratch rows of int32. The first is left with each element's shared exponent field.
    """
    staged = tops + 4 * ROW
    if mode != HOST:
        pack_bfloat16(source, staged, size, mode == DEVICE)
        source = staged
    if width == BLOCK:
        for block in range(size // BLOCK):
            spread_exponent(source + 4 * BLOCK * block, BLOCK, tops + 4 * BLOCK * block)
    else:
        if source != staged:  # The last block would read past the end of the tensor.
            for i in range(size):
                i32_at(staged)[i] = i32_at(source)[i]
        for row in range(0, size, width):
            end = min(row + width, size)
            for start in range(row, end, BLOCK):
                spread_exponent(staged + 4 * start, end - start, tops + 4 * start)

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
        pack_chunk(source + 4 * start, target + 4 * start, scratch, count, width, precision, mode)
        start += count


def row_width(shape: tuple[int, ...]) -> int:
    """The length of the runs that blocks start afresh in. Rows of whole blocks count as one block each."""
    width = shape[-1] if shape else 1
    return width if width % BLOCK else BLOCK
