"""The compiled pass that adds a chunk's errors to its cells.

It takes the same figures as `comparison.elementwise_errors`, a block at a time. Most blocks are finite, or
hold one result over and over, and a shortcut settles those.
"""

import math
from typing import Any

import numpy as np
from numpy import int32 as i32

from opsweep.analysis.accuracy.cells import CELL
from opsweep.comparison import loops as comparison
from opsweep.formats.grid import Grid
from opsweep.formats.machine import (
    binade_of,
    entry,
    f32_of_bits,
    greater,
    inner,
    larger,
    plus,
    twice_inverse,
)

_BLOCK = 2048
_ROW = _BLOCK + 64

Chunk = tuple[Any, Any, Any, Any]
"""Flat arrays: both inputs and the reference as float64, and the result as float32 or float64."""
Figures = tuple[float, float, float, float, int, int, int, int, int, int, int]
"""The worst finite error, then the fields of a cell from `total` to `outward`, `finite`, `rounded`, and those
from `nans` to `wrong_infinities`."""


def new_scratch() -> Any:
    return np.empty(3 * _ROW + comparison.SCRATCH)


@entry
def float32_at(rank: int) -> float:
    signed = i32(rank - 2**31)
    return f32_of_bits(i32(signed ^ ((signed >> 31) & 0x7FFFFFFF)))


@entry
def write_float32(start: int, single: Any, double: Any) -> None:
    for i in range(len(single)):
        value = float32_at(start + i)
        single[i], double[i] = value, value


@inner
def _ordinary(ref: Any, got: Any, grid: Grid) -> tuple[bool, Figures]:
    """The figures for rounding to nearest, and whether they hold: all is finite, and of one kind."""
    eps, tiny, largest = grid[:3]
    worst = total = bias = outward = top = 0.0
    bottom, rounded, size, per_ulp = -largest, 0, len(ref), 0.5 / eps
    for i in range(size):
        scale = twice_inverse(greater(binade_of(ref[i]), tiny))
        want, have = ref[i] * scale * per_ulp, got[i] * scale * per_ulp
        error = have - want
        worst, total, bias = larger(worst, abs(error)), plus(total, abs(error)), plus(bias, error)
        outward = plus(outward, -error if want < 0 else error)
        top, bottom = larger(top, abs(ref[i])), larger(bottom, -abs(ref[i]))
        rounded += np.rint(want) == have
    subnormal = top < tiny and bottom < 0
    holds = total < math.inf and top <= largest and (subnormal or top == 0 or -bottom >= tiny)
    return holds, (worst, total, bias, outward, size, rounded, 0, 0, size if subnormal else 0, 0, 0)


@inner
def _exact(chunk: Chunk, start: int, stop: int, grid: Grid, scratch: Any) -> Figures:
    """The figures for any results and any rounding. It leaves each error at the start of `scratch`."""
    eps, tiny, largest, overflow, loses_nan = grid[:5]
    # Values that share an exponent are rounded together.
    first, last = start - start % grid[8], stop + -stop % grid[8]
    rows = np.int64(scratch.ctypes.data)
    source = np.int64(chunk[2].ctypes.data) + 8 * first
    comparison.floor_all(source, rows + 8 * _ROW, rows + 16 * _ROW, last - first, grid, scratch[3 * _ROW :])
    ref, got = chunk[2][start:stop], chunk[3][start:stop]
    floor, binade = scratch[_ROW + start - first :], scratch[2 * _ROW + start - first :]
    # Where a format saturates, its largest value does the work of an infinity.
    saturated = largest + 0.5 * eps * binade_of(largest) if overflow == largest else math.inf
    stand_in, per_ulp = math.inf if loses_nan else math.nan, 0.5 / eps
    worst = total = bias = outward = 0.0
    finites = rounded = nans = infinities = subnormals = wrong_nans = wrong_infinities = 0
    for i in range(len(ref)):
        r, g, f = ref[i], np.float64(got[i]), floor[i]
        finite = (r * 0.0 + g * 0.0 + f * 0.0 == 0) & ((g != f) | (abs(r) <= saturated))
        nan = (r != r) | (f != f)
        right = (g == f) | ((g != g) & nan) | ((r != r) & (abs(g) == stand_in))
        wrong = not (finite | right)
        error = (g - r) * twice_inverse(binade[i]) * per_ulp if finite else 0.0
        scratch[i] = math.inf if wrong else abs(error)
        worst, total, bias = larger(worst, abs(error)), plus(total, abs(error)), plus(bias, error)
        outward = plus(outward, -error if r < 0 else error)
        finites += finite
        rounded += right | (g == r)
        nans += f != f
        infinities += abs(f) == math.inf
        subnormals += (r != 0) & (abs(r) < tiny)
        wrong_nans += wrong & (nan | (g != g))
        wrong_infinities += wrong & (not nan) & (g == g)
    counts = finites, rounded, nans, infinities, subnormals, wrong_nans, wrong_infinities
    return (worst, total, bias, outward) + counts  # noqa: RUF005


@inner
def _constant(values: Any) -> bool:
    first, alike = values[0], 0
    if first != first:
        for i in range(len(values)):
            alike += values[i] != values[i]
    elif first == values[-1]:
        for i in range(len(values)):
            alike += values[i] == first
    return alike == len(values)


@inner
def _overflows(ref: Any, got: float, grid: Grid) -> bool:
    """Whether `got` is an infinity, and the whole reference lies far out on its side."""
    if abs(got) != math.inf:
        return False
    sign, beyond = math.copysign(1.0, got), 0
    for i in range(len(ref)):
        beyond += ref[i] * sign > 2 * grid[2]
    return beyond == len(ref)


@inner
def _add(cell: Any, figures: Figures, times: int) -> None:
    _, total, bias, outward, finite, rounded, nans, infinities, subnormals, wrong_nans, wrong_infs = figures
    cell.total += times * total
    cell.bias += times * bias
    cell.outward += times * outward
    cell.finite += times * finite
    cell.rounded += times * rounded
    cell.nans += times * nans
    cell.infinities += times * infinities
    cell.subnormals += times * subnormals
    cell.wrong_nans += times * wrong_nans
    cell.wrong_infinities += times * wrong_infs


@inner
def _note(sample: Any, chunk: Chunk, at: int) -> None:
    sample[0], sample[1], sample[2], sample[3] = chunk[0][at], chunk[1][at], chunk[3][at], chunk[2][at]


@inner
def _find(sample: Any, error: float, chunk: Chunk, start: int, stop: int, grid: Grid, scratch: Any) -> None:
    """Note the first element of a block that has this error."""
    _exact(chunk, start, stop, grid, scratch)
    for i in range(stop - start):
        if scratch[i] == error:
            _note(sample, chunk, start + i)
            return


@inner
def _reverses(ref_before: float, ref: float, got_before: float, got: float) -> bool:
    return ((ref > ref_before) & (got < got_before)) | ((ref < ref_before) & (got > got_before))


@inner
def _steps(cell: Any, earlier: Chunk, source: int, chunk: Chunk, start: int, stop: int) -> None:
    """Count the reversals between the elements from `start` on, and those of `earlier` from `source` on."""
    if start >= stop:
        return
    ref_before, got_before = earlier[2][source:], earlier[3][source:]
    ref, got, count = chunk[2][start:stop], chunk[3][start:stop], 0
    for i in range(len(ref)):
        count += _reverses(ref_before[i], ref[i], got_before[i], got[i])
    if count and not cell.reversals:
        at = 0
        while not _reverses(ref_before[at], ref[at], got_before[at], got[at]):
            at += 1
        _note(cell.reversed_from, earlier, source + at)
        _note(cell.reversed_to, chunk, start + at)
    cell.reversals += count


@inner
def _errors(cell: Any, chunk: Chunk, start: int, stop: int, grid: Grid, scratch: Any) -> bool:
    """Returns whether every result is the reference rounded to nearest."""
    worst_at, all_nearest, nearest = -1, not grid[5], not grid[5]
    for at in range(start, stop, _BLOCK):
        end = min(at + _BLOCK, stop)
        ref, got, times = chunk[2][at:end], chunk[3][at:end], 1
        if grid[8] == 1 and _constant(got) and (_constant(ref) or _overflows(ref, got[0], grid)):
            figures, times = _exact(chunk, at, at + 1, grid, scratch), end - at
        else:
            holds = nearest and abs(ref[0]) <= grid[2]
            if holds:
                holds, figures = _ordinary(ref, got, grid)
            if not holds:
                figures = _exact(chunk, at, end, grid, scratch)
        if figures[9] + figures[10] and not cell.wrong_nans + cell.wrong_infinities:
            _find(cell.first_wrong, math.inf, chunk, at, end, grid, scratch)
        if figures[0] > cell.worst_ulp:
            cell.worst_ulp, worst_at = figures[0], at
        all_nearest &= times * figures[5] == end - at
        _add(cell, figures, times)
    if worst_at >= 0:
        _find(cell.worst, cell.worst_ulp, chunk, worst_at, min(worst_at + _BLOCK, stop), grid, scratch)
    return all_nearest


@entry
def tally(
    cells: Any,
    place: tuple[int, int, int, int],
    numbers: tuple[int, int, int, int],
    chunk: Chunk,
    last_row: tuple[Any, Any, float, bool],
    grid: Grid,
    scratch: Any,
) -> tuple[float, bool]:
    """Add a chunk to its cells.

    `place` is the number of ranks from the start of the first cell to the chunk, the chunk's own ranks, and a
    layout's `width` and `row`. `numbers` bounds the steps that count, since NaN has no neighbours: the start
    and stop of the rows, and the start and stop within a row. `last_row` is row -1: its reference, its
    result, its first input, and whether it is rounded to nearest. For the next chunk, this refills the first
    two and returns the others.
    """
    offset, count, width, row = place
    last_ref, last_got, last_input, was_nearest = last_row
    start = 0
    while start < count:
        stop = min(count, start + width - (offset + start) % width)
        cell = cells[(offset + start) // width]
        if not cell.values:
            cell.low = chunk[0][start * row]
            _note(cell.worst, chunk, start * row)
        cell.high = chunk[0][(stop - 1) * row]
        cell.values += (stop - start) * row
        # Rounding to nearest keeps the order, so such results have no reversal to look for.
        nearest = _errors(cell, chunk, start * row, stop * row, grid, scratch)
        first, last = max(start, numbers[0] + 1), min(stop, numbers[1])
        if nearest:
            last = min(last, start if was_nearest else start + 1)
        if first == 0 < last:
            known = cell.reversals
            _steps(cell, (chunk[0], chunk[1], last_ref, last_got), 0, chunk, 0, row)
            if cell.reversals and not known:
                cell.reversed_from[0] = last_input
        first = max(first, 1)
        _steps(cell, chunk, (first - 1) * row, chunk, first * row, last * row)
        if row > 1 and not nearest:
            for at in range(start * row, stop * row, row):
                _steps(cell, chunk, at + numbers[2], chunk, at + numbers[2] + 1, at + numbers[3])
        start, was_nearest = stop, nearest
    end = (count - 1) * row
    _copy(last_ref, chunk[2][end:])
    _copy(last_got, chunk[3][end:])
    return chunk[0][end], was_nearest


@inner
def _copy(target: Any, source: Any) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@entry
def error_at(chunk: Chunk, at: int, grid: Grid, scratch: Any) -> float:
    _exact(chunk, at, at + 1, grid, scratch)
    return scratch[0]


def warm_up() -> None:
    """Load or compile the loops, so that no op's time pays for them."""
    single, double = np.empty(1, np.float32), np.empty(1)
    write_float32(0, single, double)
    float32_at(0)
    chunk, grid = (double, double, double, single), (1.0, 1.0, 1.0, 1.0, False, 0, 1, 0, 1)
    tally(
        np.zeros(1, CELL),
        (0, 1, 1, 1),
        (0, 0, 0, 0),
        chunk,
        (double, single, 0.0, False),
        grid,
        new_scratch(),
    )
    error_at(chunk, 0, grid, new_scratch())
