"""The one pass over memory that takes every figure of a comparison.

It works a chunk at a time. Each stage is a small loop that vectorises, over scratch rows that stay in
the fastest cache, and a stage that a chunk doesn't need is skipped. Arguments named for a row
(`ref`, `got`, `floor`, `binade`) are addresses of float64 values. A *binade* is the power of two that
sets an element's ULP: `ulp = binade * eps`.
"""

import math
from typing import Any

import numpy as np
from numpy import int32 as i32

from opsweep.formats.grid import ROW, Grid, chunk_length
from opsweep.formats.machine import (
    binade_of,
    bits_of_f64,
    call_address,
    entry,
    f32_at,
    f32_of_bits,
    f64_at,
    greater,
    inner,
    larger,
    lesser,
    plus,
    twice_inverse,
    u16_at,
)

FLOAT64, FLOAT32, BFLOAT16 = range(3)
"""The kinds of memory that the loops read."""
SCRATCH = 10 * ROW + 8
"""How many float64 values of scratch a pass needs."""

Limits = tuple[bool, float, float, float, float]
"""Either `False, worst, noise per |reference|, noise per scale, 0` or `True, 0, atol, rtol, ulp`.
An infinite `worst` spares the scoring."""
Rows = tuple[int, int, int, int]
"""The reference, the result, the floor and the binades."""
Frame = tuple[float, float, float, float]
"""A gain and a centre for each side of a correlation, so that no digits cancel and no square overflows."""

_BYTES = 8 * ROW


@inner
def _widen(source: int, kind: int, start: int, size: int, row: int) -> int:
    """The address of a chunk as float64, which is `row` unless the source is float64 already."""
    if kind == FLOAT64:
        return source + 8 * start
    out = f64_at(row)
    if kind == FLOAT32:
        singles = f32_at(source + 4 * start)
        for i in range(size):
            out[i] = singles[i]
    else:
        halves = u16_at(source + 2 * start)
        for i in range(size):
            out[i] = f32_of_bits(i32(i32(halves[i]) << 16))
    return row


@inner
def _floor(ref: int, floor: int, binade: int, size: int, grid: Grid, spare: int) -> None:
    """Round a chunk of the reference once to the format. `spare` is two scratch rows."""
    eps, least, largest, overflow, _, rounder, precision, mode, width = grid
    if rounder:
        call_address(rounder, (ref, floor, binade, size, width, precision, mode, spare))
        return
    r, f, b = f64_at(ref), f64_at(floor), f64_at(binade)
    per_ulp, greatest = 0.5 / eps, binade_of(largest)
    for i in range(size):
        power = lesser(greater(binade_of(r[i]), least), greatest)
        rounded = np.rint(abs(r[i]) * twice_inverse(power) * per_ulp) * (power * eps)
        f[i] = math.copysign(overflow if rounded > largest else rounded, r[i])
        b[i] = power


@entry
def floor_all(ref: int, floor: int, binade: int, size: int, grid: Grid, scratch: Any) -> None:
    start = 0
    while start < size:
        count = chunk_length(start, size, grid[8])
        at = 8 * start
        _floor(ref + at, floor + at, binade + at, count, grid, np.int64(scratch.ctypes.data))
        start += count


@inner
def _figures(ref: int, got: int, binade: int, size: int, grid: Grid, frame: Frame, rtol: float) -> Any:
    """The sums behind the PCC, and the largest errors. `binade` may be any row with those exponents.

    Division is slow, so relative errors are worked out only in a chunk that has one above `rtol`.
    """
    r, a, b = f64_at(ref), f64_at(got), f64_at(binade)
    x_gain, x_centre, y_gain, y_centre = frame
    sx = sxx = sy = syy = sxy = absolute = relative = beyond = binades = 0.0
    for i in range(size):
        x, y = r[i] * x_gain - x_centre, a[i] * y_gain - y_centre
        sx, sxx = plus(sx, x), plus(sxx, x * x)
        sy, syy, sxy = plus(sy, y), plus(syy, y * y), plus(sxy, x * y)
        error = abs(a[i] - r[i])
        absolute = larger(absolute, error)
        beyond = larger(beyond, error - rtol * abs(r[i]))
        binades = larger(binades, error * twice_inverse(greater(binade_of(b[i]), grid[1])))
    for i in range(size if beyond > 0 else 0):
        relative = larger(relative, greater(abs(a[i] - r[i]) / abs(r[i]), 0.0))
    return sx, sxx, sy, syy, sxy, absolute, relative, binades * 0.5 / grid[0]


@inner
def _floor_figures(ref: int, got: int, floor: int, size: int, frame: Frame) -> Any:
    """The sums behind the floor's PCC, and whether the result differs from the floor anywhere."""
    r, a, f = f64_at(ref), f64_at(got), f64_at(floor)
    x_gain, x_centre, y_gain, y_centre = frame
    sy = syy = sxy = 0.0
    differing = 0
    for i in range(size):
        x, y = r[i] * x_gain - x_centre, f[i] * y_gain - y_centre
        sy, syy, sxy = plus(sy, y), plus(syy, y * y), plus(sxy, x * y)
        differing |= bits_of_f64(a[i] - f[i])
    return sy, syy, sxy, differing << 1 != 0


@inner
def _poison(ref: float, got: float, floor: float) -> float:
    """Zero if all three are finite, else NaN."""
    return ref * 0.0 + got * 0.0 + floor * 0.0


@inner
def _set_aside(rows: Rows, size: int, pivot: Any, copies: int) -> Any:
    """Copy the rows, with the pivot in place of each element that is not finite.

    The pivot is an element like any other, so it raises no maximum, and it adds nothing to the sums.
    Returns how many were replaced, and whether any of those differs from the floor or stands for a NaN.
    """
    r, a, f, b = f64_at(rows[0]), f64_at(rows[1]), f64_at(rows[2]), f64_at(rows[3])
    out = f64_at(copies)
    skipped = doubtful = 0.0
    for i in range(size):
        x, y, z, power = r[i], a[i], f[i], b[i]
        finite = _poison(x, y, z) == 0
        lost = 0.0 if finite else 1.0
        skipped, doubtful = plus(skipped, lost), plus(doubtful, 0.0 if (y == z) & (x == x) else lost)
        out[i], out[i + ROW], out[i + 2 * ROW], out[i + 3 * ROW] = (x, y, z, power) if finite else pivot
    return int(skipped), doubtful > 0


@inner
def _misplaced(rows: Rows, size: int, loses_nan: bool, marks: int) -> Any:
    """Mark the wrong NaNs and infinities. Count them, and the NaNs that the format made infinite."""
    r, a, f, out = f64_at(rows[0]), f64_at(rows[1]), f64_at(rows[2]), f64_at(marks)
    wrong = lost = 0.0
    # A NaN's sign is an accident, so where NaN turns infinite, either infinity stands for it.
    stand_in = math.inf if loses_nan else math.nan
    for i in range(size):
        x, y, z = r[i], a[i], f[i]
        turned = 1.0 if (x != x) & (abs(y) == stand_in) else 0.0
        right = (_poison(x, y, z) == 0) | (y == z) | ((y != y) & ((z != z) | (x != x)))
        mark = 0.0 if right else 1.0 - turned
        out[i], wrong, lost = mark, plus(wrong, mark), plus(lost, turned)
    return int(wrong), int(lost)


@inner
def _score(rows: Rows, scale: int, size: int, eps: float, limits: Limits, marks: int) -> Any:
    """Score each element: its excess under a budget, or how far it is past stated thresholds."""
    r, a, f, b = f64_at(rows[0]), f64_at(rows[1]), f64_at(rows[2]), f64_at(rows[3])
    s, out = f64_at(scale), f64_at(marks)
    stated, worst, first, second, ulps = limits
    top, total, over = 0.0, 0.0, 0
    for i in range(size):
        error, ulp = abs(a[i] - r[i]), b[i] * eps
        if stated:
            score = error - lesser(first + second * abs(r[i]), ulps * ulp)
        else:
            # The floor's own error excuses half an ULP at most: a wiped-out value excuses only zero.
            excess = lesser(abs(a[i] - f[i]), error - lesser(abs(f[i] - r[i]), 0.5 * ulp))
            score = excess / greater(greater(second * abs(s[i]), first * abs(r[i])), ulp)
        score = greater(score + _poison(r[i], a[i], f[i]), 0.0)
        out[i], top, total = score, larger(top, score), plus(total, score)
        over += score > worst
    return top, total, over


@inner
def _find(row: int, value: float) -> int:
    at = 0
    while f64_at(row)[at] != value:
        at += 1
    return at


@entry
def sweep(
    sources: tuple[int, int, int, int, int, int],
    size: int,
    native: bool,
    grid: Grid,
    limits: Limits,
    gains: tuple[float, float],
    scratch: Any,
) -> Any:
    """Take every figure.

    `sources` is the address and kind of the reference, the result and the scale (or 0). `native` says
    that the result can hold only the format's values, so that within half an ULP it is the floor.
    """
    floor = (np.int64(scratch.ctypes.data) + 63) & -64
    binade, marks, spare, wide = floor + _BYTES, floor + 2 * _BYTES, floor + 3 * _BYTES, floor + 7 * _BYTES
    stated, (gain, got_gain) = limits[0], gains
    pivot, frame, floor_frame = (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
    centred = shortcut = troubled = False
    sx = sxx = sy = syy = sxy = sf = sff = sxf = atol = rtol = ulp = top = total = 0.0
    skipped = wrong = lost = over = 0
    atol_at = top_at = wrong_at = -1
    start = 0
    while start < size:
        count = chunk_length(start, size, grid[8])
        ref = _widen(sources[0], sources[1], start, count, wide)
        got = _widen(sources[2], sources[3], start, count, wide + _BYTES)
        r, a, f, rows = f64_at(ref), f64_at(got), f64_at(floor), (ref, got, floor, binade)

        # The cheapest attempt comes first: most chunks are finite, and most results are the floor.
        tried, settled = shortcut and not troubled, False
        if tried:
            found = _figures(ref, got, ref, count, grid, frame, rtol)
            settled = found[1] + found[3] < math.inf and found[7] <= 0.5
            floor_found = found[2], found[3], found[4], False
        if not settled:
            _floor(ref, floor, binade, count, grid, spare)
            for i in range(0 if centred else count):
                if _poison(r[i], a[i], f[i]) == 0:
                    pivot, centred = (r[i], a[i], f[i], f64_at(binade)[i]), True
                    frame = gain, r[i] * gain, got_gain, a[i] * got_gain
                    floor_frame = gain, r[i] * gain, gain, f[i] * gain
                    shortcut = native and not stated and gain == got_gain and a[i] == f[i]
                    break
            if not troubled:
                if not tried:
                    found = _figures(ref, got, binade, count, grid, frame, rtol)
                floor_found = _floor_figures(ref, got, floor, count, floor_frame)
                troubled = not found[1] + found[3] + floor_found[1] < math.inf
            if troubled:
                aside, doubtful = _set_aside(rows, count, pivot, spare)
                found = _figures(spare, spare + _BYTES, spare + 3 * _BYTES, count, grid, frame, rtol)
                floor_found = _floor_figures(spare, spare + _BYTES, spare + 2 * _BYTES, count, floor_frame)
                skipped, troubled = skipped + aside, aside > 0
                if doubtful:
                    strays, turned = _misplaced(rows, count, grid[4], marks)
                    if strays and not wrong:
                        wrong_at = start + _find(marks, 1.0)
                    wrong, lost = wrong + strays, lost + turned
            if (floor_found[3] or stated) and limits[1] < math.inf:
                scale = _widen(sources[4], sources[5], start, count, wide + 2 * _BYTES) if sources[4] else ref
                highest, summed, past = _score(rows, scale, count, grid[0], limits, marks)
                total, over = total + summed, over + past
                if highest > top:
                    top, top_at = highest, start + _find(marks, highest)

        sx, sxx, sy, syy, sxy = sx + found[0], sxx + found[1], sy + found[2], syy + found[3], sxy + found[4]
        sf, sff, sxf = sf + floor_found[0], sff + floor_found[1], sxf + floor_found[2]
        rtol, ulp = greater(found[6], rtol), greater(found[7], ulp)
        if found[5] > atol:
            atol = found[5]
            for i in range(count):
                if abs(a[i] - r[i]) == atol:
                    atol_at = start + i
                    break
        start += count
    return (
        (sx, sxx, sy, syy, sxy, sf, sff, sxf),
        (pivot[0], pivot[1]),
        (atol, rtol, ulp, top, total),
        (skipped, wrong, lost, over, atol_at, top_at, wrong_at),
    )
