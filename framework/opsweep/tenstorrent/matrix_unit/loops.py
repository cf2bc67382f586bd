"""The specification as compiled loops. Each lane of a vector is one column of the result.

Every intermediate is cast back to int32: numba would widen it, and halve the lanes of each vector.
"""

from typing import Any

import numpy as np
from numpy import int32 as i32

from opsweep.formats.machine import bits_of_f32, entry, i32_at, inner, shift_left, shift_signed

TILE, PANEL = 32, 64
"""One tile of K and so many columns of `b` are taken apart at a time, and then meet every row of `a`."""
_PLANE, _STEP = TILE * PANEL, 4 * PANEL
SCRATCH = 3 * _PLANE + 4 * PANEL + 3 * TILE
"""In int32: the panel's exponents and two slices, two groups' sums and exponents, and a row of `a`."""
_ABSENT = -1000
"""The exponent of zero, which is never a group's largest."""


@inner
def _ties_up(value: Any, places: Any) -> Any:
    return shift_signed(i32(shift_signed(i32(value + value), min(i32(places), i32(31))) + 1), 1)


@inner
def _signed(size: Any, word: Any) -> Any:
    return i32(-size) if word < 0 else i32(size)


@inner
def _split(word: Any, wide: bool) -> tuple[Any, Any]:
    """The exponent and the 11 bits of significand."""
    exponent = i32(shift_signed(word, 23) & 255)
    bits = i32((shift_signed(word, 13) & (1023 if wide else 1016)) | 1024)
    return (exponent, bits) if exponent else (i32(_ABSENT), i32(0))


@inner
def _bias(phase: int) -> Any:
    """What to take from the sum of two exponents, to get that of their slices' product."""
    return i32(127 + 7 * (phase // 2) + 5 * (phase % 2))


@inner
def _split_panel(b: int, stride: int, width: int, wide: bool, panel: int) -> None:
    for k in range(TILE):
        words, out = i32_at(b + 4 * k * stride), i32_at(panel + k * _STEP)
        for j in range(width):
            exponent, bits = _split(words[j], wide)
            out[j] = exponent
            out[_PLANE + j] = _signed(shift_signed(bits, 6), words[j])
            out[2 * _PLANE + j] = _signed(shift_signed(bits, 1) & 31, words[j])


@inner
def _split_row(a: int, wide: bool, row: int) -> None:
    """The slices are doubled, which leaves a bit to round by."""
    words, out = i32_at(a), i32_at(row)
    for k in range(TILE):
        exponent, bits = _split(words[k], wide)
        out[k] = exponent
        out[TILE + k] = _signed(2 * shift_signed(bits, 4), words[k])
        out[2 * TILE + k] = _signed(16 * (bits & 15), words[k])


@inner
def _group(row: int, panel: int, phase: int, width: int, sums: int) -> None:
    """Eight products in each column. `row` and `panel` point at the first one's exponents."""
    a, b, out = i32_at(row), i32_at(panel), i32_at(sums)
    a_slice, b_slice = i32_at(row + 4 * TILE * (1 + phase // 2)), i32_at(panel + 4 * _PLANE * (1 + phase % 2))
    exponents = (a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7])
    slices = (a_slice[0], a_slice[1], a_slice[2], a_slice[3], a_slice[4], a_slice[5], a_slice[6], a_slice[7])
    bias = _bias(phase)
    for j in range(width):
        top, total = bias, i32(0)
        for k in range(8):
            top = max(top, i32(exponents[k] + b[k * PANEL + j]))
        for k in range(8):
            twice = i32(slices[k] * b_slice[k * PANEL + j])
            places = min(i32(top - i32(exponents[k] + b[k * PANEL + j])), i32(31))
            total = i32(
                total + shift_signed(i32(shift_signed(i32(twice + shift_signed(twice, 31)), places) + 1), 1)
            )
        out[j] = shift_left(total, 13) if top > bias else i32(0)
        out[PANEL + j] = top - bias


@inner
def _accumulate(held: int, sums: int, width: int, wide: bool, wormhole: bool) -> None:
    words, groups = i32_at(held), i32_at(sums)
    unused, kept, miscount = i32(0 if wide else 13), i32(24 if wide else 8), i32(27 if wormhole else 0)
    for j in range(width):
        exponent, first, second = (
            i32(shift_signed(words[j], 23) & 255),
            groups[PANEL + j],
            groups[3 * PANEL + j],
        )
        top = max(exponent, max(first, second))
        significand = i32(words[j] & 0x7FFFFF | 0x800000) if exponent else i32(0)
        total = _signed(_ties_up(_ties_up(significand, top - exponent), unused), words[j])
        total = i32(total + _ties_up(_ties_up(groups[j], top - first), unused))
        total = i32(total + _ties_up(_ties_up(groups[2 * PANEL + j], top - second), unused))
        total = shift_left(total, unused)
        size = _signed(total, total)
        # With the bit after the leading one cleared, no conversion rounds up to the next power of two.
        length = max(
            i32(shift_signed(bits_of_f32(np.float32(i32(size & ~shift_signed(size, 1)))), 23) - 126), i32(0)
        )
        rounded = _ties_up(shift_left(size, i32(30 - length)), 30 - kept)
        field = i32(top + length - 24 + shift_signed(rounded, kept) + (miscount if total == -1 else 0))
        fraction = i32(shift_left(rounded, i32(24 - kept)) & 0x7FFFFF) if field < 255 else i32(0)
        word = i32(shift_left(min(field, i32(255)), 23) | fraction | (total & -(1 << 31)))
        words[j] = word if (total != 0) & (field > 0) else i32(0)


@entry
def multiply_tiles(
    a: int,
    b: int,
    held: int,
    scratch: int,
    sizes: tuple[int, int, int, int],
    phases: int,
    wide: bool,
    wormhole: bool,
) -> None:
    """Add `a @ b` to `held`. All are contiguous float32, and `sizes` are the batch, M, K and N."""
    batch, rows, depth, columns = sizes
    panel, sums = scratch, scratch + 12 * _PLANE
    row = sums + 4 * _STEP
    for matrix in range(batch):
        for column in range(0, columns, PANEL):
            width = min(PANEL, columns - column)
            for tile in range(0, depth, TILE):
                _split_panel(
                    b + 4 * ((matrix * depth + tile) * columns + column), columns, width, wide, panel
                )
                for i in range(matrix * rows, (matrix + 1) * rows):
                    _split_row(a + 4 * (i * depth + tile), wide, row)
                    for step in range(2 * phases):
                        phase, k = step // 2, 16 * (step % 2)
                        _group(row + 4 * k, panel + k * _STEP, phase, width, sums)
                        _group(row + 4 * (k + 8), panel + (k + 8) * _STEP, phase, width, sums + 2 * _STEP)
                        _accumulate(held + 4 * (i * columns + column), sums, width, wide, wormhole)


@inner
def _sums(a: int, b: int, width: int, wide: bool, sums: int) -> None:
    left, right, out = i32_at(a), i32_at(b), i32_at(sums)
    for j in range(width):
        (a_exponent, a_bits), (b_exponent, b_bits) = _split(left[j], wide), _split(right[j], wide)
        top = max(i32(0), max(a_exponent, b_exponent))
        first = _signed(_ties_up(a_bits, top - a_exponent), left[j])
        out[j] = shift_left(i32(first + _signed(_ties_up(b_bits, top - b_exponent), right[j])), 13)
        out[PANEL + j] = top


@inner
def _products(a: int, b: int, phase: int, width: int, wide: bool, sums: int) -> None:
    left, right, out = i32_at(a), i32_at(b), i32_at(sums)
    for j in range(width):
        (a_exponent, a_bits), (b_exponent, b_bits) = _split(left[j], wide), _split(right[j], wide)
        a_slice = i32(shift_signed(a_bits, 1) & 31) if phase % 2 else shift_signed(a_bits, 6)
        b_slice = i32(8 * (b_bits & 15)) if phase // 2 else shift_signed(b_bits, 4)
        top = max(i32(0), i32(a_exponent + b_exponent - _bias(phase)))
        out[j] = _signed(shift_left(i32(a_slice * b_slice), 13), i32(left[j] ^ right[j])) if top else i32(0)
        out[PANEL + j] = top


@entry
def elementwise(
    a: int, b: int, out: int, sums: int, size: int, phases: int, wide: bool, wormhole: bool
) -> None:
    """Write `a * b` to `out`, or `a + b` with no `phases`. `out` and the scratch at `sums` start as zeros."""
    for start in range(0, size, PANEL):
        at, width = 4 * start, min(PANEL, size - start)
        for phase in range(max(phases, 1)):
            if phases:
                _products(a + at, b + at, phase, width, wide, sums)
            else:
                _sums(a + at, b + at, width, wide, sums)
            _accumulate(out + at, sums, width, wide, wormhole)
