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

from opsweep.formats.machine import (
    bits_of_f64,
    entry,
    f32_at,
    f32_of_bits,
    f64_at,
    f64_of_bits,
    inner,
    larger,
    plus,
    u16_at,
)
from opsweep.formats.packing import HOST, ROW, chunk_length, pack_chunk

FLOAT64, FLOAT32, BFLOAT16 = range(3)
"""The kinds of memory that the loops read."""
SCRATCH = 10 * ROW
"""How many float64 values of scratch a pass needs."""

Grid = tuple[float, float, float, float, float, int, int, int]
"""A format and rounding: eps, the least and the greatest binade, the largest value, what overflow
gives, the rounding's index, and for a block format its precision (else 0) and the row's width."""
Limits = tuple[bool, float, float, float, float]
"""Either `False, worst, noise per |reference|, noise per scale, 0` or `True, 0, atol, rtol, ulp`."""

_EXPONENT = 0x7FF << 52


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
def _binade_of(value: float) -> float:
    return f64_of_bits(bits_of_f64(value) & _EXPONENT)


@inner
def _twice_inverse(binade: float) -> float:
    """`2 / binade` without a division. Unlike `1 / binade`, it is a normal number for every binade."""
    return f64_of_bits(_EXPONENT - bits_of_f64(binade))


@inner
def _floor_floats(ref: int, floor: int, binade: int, size: int, grid: Grid) -> None:
    eps, least, greatest, largest, overflow, mode, _, _ = grid
    r, f, b = f64_at(ref), f64_at(floor), f64_at(binade)
    per_ulp, away = 0.5 / eps, mode != HOST
    for i in range(size):
        power = _binade_of(r[i])
        power = power if power > least else least
        power = power if power < greatest else greatest
        steps = abs(r[i]) * _twice_inverse(power) * per_ulp
        rounded = (np.floor(steps + 0.5) if away else np.rint(steps)) * (power * eps)
        if away:
            rounded = 0.0 if rounded < least else rounded if rounded == rounded else overflow
        f[i] = math.copysign(overflow if rounded > largest else rounded, r[i])
        b[i] = power


@inner
def _floor_blocks(ref: int, floor: int, binade: int, size: int, grid: Grid, spare: int) -> None:
    _, least, greatest, _, _, mode, precision, width = grid
    r, f, b = f64_at(ref), f64_at(floor), f64_at(binade)
    singles, packed, tops = f32_at(spare), f32_at(spare + 4 * ROW), f32_at(spare + 8 * ROW)
    for i in range(size):
        singles[i] = r[i]
    pack_chunk(spare, spare + 4 * ROW, spare + 8 * ROW, size, width, precision, mode)
    for i in range(size):
        f[i] = packed[i]
        shared = np.float64(tops[i])
        # An infinity wipes out its neighbours. Its block's ULP would excuse any value in their place.
        power = shared if shared <= greatest else _binade_of(r[i]) if packed[i] == 0 else 2 * greatest
        b[i] = power if power > least else least


@entry
def floor_chunk(ref: int, floor: int, binade: int, size: int, grid: Grid, spare: int) -> None:
    """Round a chunk of the reference once to the format. `spare` is two scratch rows."""
    if grid[6]:
        _floor_blocks(ref, floor, binade, size, grid, spare)
    else:
        _floor_floats(ref, floor, binade, size, grid)


@entry
def floor_all(ref: int, floor: int, binade: int, size: int, grid: Grid, scratch: Any) -> None:
    start = 0
    while start < size:
        count = chunk_length(start, size, grid[7])
        at = 8 * start
        floor_chunk(ref + at, floor + at, binade + at, count, grid, np.int64(scratch.ctypes.data))
        start += count


@inner
def _moments(ref: int, other: int, size: int, frame: tuple[float, float, float, float]) -> Any:
    """The sums behind a correlation. `frame` scales and centres each side, so no digits cancel."""
    r, o = f64_at(ref), f64_at(other)
    x_gain, x_centre, y_gain, y_centre = frame
    sx = sxx = sy = syy = sxy = 0.0
    for i in range(size):
        x, y = r[i] * x_gain - x_centre, o[i] * y_gain - y_centre
        sx, sxx = plus(sx, x), plus(sxx, x * x)
        sy, syy, sxy = plus(sy, y), plus(syy, y * y), plus(sxy, x * y)
    return sx, sxx, sy, syy, sxy


@inner
def _largest_errors(ref: int, got: int, binade: int, size: int) -> Any:
    r, a, b = f64_at(ref), f64_at(got), f64_at(binade)
    absolute = relative = binades = 0.0
    for i in range(size):
        error = abs(a[i] - r[i])
        size_of_ref = abs(r[i])
        absolute = larger(absolute, error)
        relative = larger(relative, error / (size_of_ref if size_of_ref > 5e-324 else 5e-324))
        binades = larger(binades, error * _twice_inverse(b[i]))
    return absolute, relative, binades


@inner
def _survey(ref: int, got: int, floor: int, size: int) -> Any:
    """Whether any element differs from the floor, and whether any is not finite."""
    r, a, f = f64_at(ref), f64_at(got), f64_at(floor)
    differing, poison = 0, 0.0
    for i in range(size):
        differing |= bits_of_f64(a[i] - f[i])
        poison = plus(poison, (r[i] - r[i]) + (a[i] - a[i]) + (f[i] - f[i]))
    return differing << 1 != 0, poison != 0


@inner
def _set_aside(ref: int, got: int, floor: int, size: int, lost_nan: bool, pivot: Any, rows: int) -> Any:
    """Count the elements that are not finite, and take them out of the way of the other stages.

    Fills four rows: the reference and the result with such elements at zero, where they have no
    error, and then at the pivot, where they add nothing to the moments. The floor moves to its pivot.
    """
    r, a, f = f64_at(ref), f64_at(got), f64_at(floor)
    r0, a0, r1, a1 = f64_at(rows), f64_at(rows + 8 * ROW), f64_at(rows + 16 * ROW), f64_at(rows + 24 * ROW)
    skipped = wrong = lost = 0
    for i in range(size):
        x, y, z = r[i], a[i], f[i]
        finite = _finite(x, y, z)
        skipped += not finite
        wrong += _misplaced(x, y, z, lost_nan)
        lost += lost_nan & (x != x) & (abs(y) == math.inf)
        r0[i], a0[i] = (x, y) if finite else (0.0, 0.0)
        r1[i], a1[i], f[i] = (x, y, z) if finite else pivot
    return skipped, wrong, lost


@inner
def _finite(ref: float, got: float, floor: float) -> bool:
    return (abs(ref) < math.inf) & (abs(got) < math.inf) & (abs(floor) < math.inf)


@inner
def _misplaced(ref: float, got: float, floor: float, lost_nan: bool) -> bool:
    # A NaN's sign is an accident, so where NaN turns infinite, either infinity stands for it.
    nan_kept = (got != got) & ((floor != floor) | (ref != ref))
    nan_lost = lost_nan & (ref != ref) & (abs(got) == math.inf)
    return not (_finite(ref, got, floor) | (got == floor) | nan_kept | nan_lost)


@inner
def _score(rows: Any, scale: int, size: int, eps: float, limits: Limits, out: int) -> Any:
    """Score each element: its excess under a budget, or how far it is past stated thresholds."""
    r, a, f, b = f64_at(rows[0]), f64_at(rows[1]), f64_at(rows[2]), f64_at(rows[3])
    s, scores = f64_at(scale), f64_at(out)
    stated, worst, first, second, ulps = limits
    top, total, over = 0.0, 0.0, 0
    for i in range(size):
        error, ulp = abs(a[i] - r[i]), b[i] * eps
        if stated:
            score = error - _least(first + second * abs(r[i]), ulps * ulp)
        else:
            # The floor's own error excuses half an ULP at most: a wiped-out value excuses only zero.
            excess = _least(abs(a[i] - f[i]), error - _least(abs(f[i] - r[i]), 0.5 * ulp))
            noise = _most(second * abs(s[i]), first * abs(r[i]))
            score = _least(excess / _most(noise, ulp), 1e300)
        score = _most(score, 0.0)
        scores[i] = score
        top, total = larger(top, score), plus(total, score)
        over += score > worst
    return top, total, over


@inner
def _least(left: float, right: float) -> float:
    """`right` if either is NaN."""
    return left if left < right else right


@inner
def _most(left: float, right: float) -> float:
    """`right` if either is NaN."""
    return left if left > right else right


@entry
def sweep(
    sources: tuple[int, int, int, int, int, int],
    size: int,
    grid: Grid,
    limits: Limits,
    gains: tuple[float, float],
    scratch: Any,
) -> Any:
    """Take every figure. `sources` is the address and kind of the reference, result and scale (or 0)."""
    base = np.int64(scratch.ctypes.data)
    floor, binade, scores, spare = base, base + 8 * ROW, base + 16 * ROW, base + 24 * ROW
    wide = base + 56 * ROW
    f = f64_at(floor)
    lost_nan, stated = grid[5] != HOST, limits[0]
    gain, got_gain = gains
    pivot, centred = (0.0, 0.0, 0.0), False
    sx = sxx = sy = syy = sxy = sf = sff = sxf = 0.0
    atol = rtol = binades = top = total = 0.0
    skipped = wrong = lost = over = 0
    atol_at = top_at = wrong_at = -1
    start = 0
    while start < size:
        count = chunk_length(start, size, grid[7])
        ref = _widen(sources[0], sources[1], start, count, wide)
        got = _widen(sources[2], sources[3], start, count, wide + 8 * ROW)
        r, a = f64_at(ref), f64_at(got)
        floor_chunk(ref, floor, binade, count, grid, spare)
        differs, poisoned = _survey(ref, got, floor, count)

        for i in range(0 if centred else count):
            if _finite(r[i], a[i], f[i]):
                pivot, centred = (r[i], a[i], f[i]), True
                break
        level_ref, level_got = ref, got
        if poisoned:
            for i in range(count if wrong_at < 0 and _any_misplaced(ref, got, floor, count, lost_nan) else 0):
                if _misplaced(r[i], a[i], f[i], lost_nan):
                    wrong_at = start + i
                    break
            counts = _set_aside(ref, got, floor, count, lost_nan, pivot, spare)
            skipped, wrong, lost = skipped + counts[0], wrong + counts[1], lost + counts[2]
            ref, got, level_ref, level_got = spare, spare + 8 * ROW, spare + 16 * ROW, spare + 24 * ROW
            r, a = f64_at(ref), f64_at(got)

        sums = _moments(level_ref, level_got, count, (gain, pivot[0] * gain, got_gain, pivot[1] * got_gain))
        sx, sxx, sy, syy, sxy = sx + sums[0], sxx + sums[1], sy + sums[2], syy + sums[3], sxy + sums[4]
        if differs or pivot[1] != pivot[2] or gain != got_gain:
            sums = _moments(level_ref, floor, count, (gain, pivot[0] * gain, gain, pivot[2] * gain))
        sf, sff, sxf = sf + sums[2], sff + sums[3], sxf + sums[4]

        errors = _largest_errors(ref, got, binade, count)
        rtol, binades = _most(errors[1], rtol), _most(errors[2], binades)
        if errors[0] > atol:
            atol = errors[0]
            for i in range(count):
                if abs(a[i] - r[i]) == atol:
                    atol_at = start + i
                    break

        if differs or stated:
            scale = _widen(sources[4], sources[5], start, count, wide + 16 * ROW) if sources[4] else ref
            scored = _score((ref, got, floor, binade), scale, count, grid[0], limits, scores)
            total, over = total + scored[1], over + scored[2]
            if scored[0] > top:
                top = scored[0]
                for i in range(count):
                    if f64_at(scores)[i] == top:
                        top_at = start + i
                        break
        start += count
    return (
        (sx, sxx, sy, syy, sxy, sf, sff, sxf),
        (pivot[0], pivot[1]),
        (atol, rtol, binades * 0.5 / grid[0], top, total),
        (skipped, wrong, lost, over, atol_at, top_at, wrong_at),
    )


@inner
def _any_misplaced(ref: int, got: int, floor: int, size: int, lost_nan: bool) -> bool:
    r, a, f = f64_at(ref), f64_at(got), f64_at(floor)
    found = 0
    for i in range(size):
        found += _misplaced(r[i], a[i], f[i], lost_nan)
    return found > 0
