"""What the wrong elements of an output have in common: their values, their places and their inputs."""

from collections.abc import Iterator, Mapping

import numpy as np

from opsweep.comparison.messages import ALL_ZERO, share

TILE = 32
"""Kernels work in blocks of this size, or of a multiple of it."""
_ENOUGH = 8
"""Fewer wrong elements than this share a factor or a range of inputs by chance."""


def find_patterns(
    wrong: np.ndarray, got: np.ndarray, expected: np.ndarray, inputs: Mapping[str, np.ndarray]
) -> tuple[str, ...]:
    if expected.any() and not got.any():
        return (ALL_ZERO,)
    if not wrong.any():
        return ("no element is off by more than its format's rounding",)
    count = f"wrong in {share(int(wrong.sum()), wrong.size)}"
    return (count, *_values(got[wrong], expected[wrong]), *_places(wrong), *_inputs(wrong, inputs))


def _values(got: np.ndarray, expected: np.ndarray) -> Iterator[str]:
    finite = np.isfinite(got) & np.isfinite(expected)
    if not finite.all():
        pairs, counts = np.unique(_kinds(got[~finite]) * 4 + _kinds(expected[~finite]), return_counts=True)
        names = ("finite", "NaN", "inf", "-inf")
        for pair, count in zip(pairs, counts, strict=True):
            yield f"non-finite: {count:,} are {names[pair // 4]} where the reference is {names[pair % 4]}"
    got, expected = got[finite], expected[finite]
    if not got.size:
        return
    if not got.any():
        yield f"all the {'' if finite.all() else 'other '}wrong elements are zero"
    elif got.size < _ENOUGH:
        return
    elif (got == 0).mean() > 0.5:
        yield f"{(got == 0).mean():.0%} of the wrong elements are zero"
    elif np.ptp(got) == 0:
        yield f"the wrong elements are all {got[0]:.6g}"
    elif _steady(factor := got / expected, 1):
        yield f"the wrong elements are about {np.median(factor):.4g} times the reference"
    elif _steady(offset := got - expected, 0):
        yield f"the wrong elements are about {np.median(offset):+.4g} off the reference"
    elif (abs(got) < abs(expected)).all() or (abs(got) > abs(expected)).all():
        yield f"the wrong elements are all too {'small' if abs(got[0]) < abs(expected[0]) else 'large'}"


def _kinds(values: np.ndarray) -> np.ndarray:
    return np.select([np.isnan(values), values == np.inf, values == -np.inf], [1, 2, 3])


def _steady(values: np.ndarray, neutral: float) -> bool:
    """Whether nine in ten lie close together, compared with their distance from `neutral`."""
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95], method="nearest")
    return bool(high - low < 0.25 * abs(middle - neutral))


def _places(wrong: np.ndarray) -> Iterator[str]:
    if wrong.sum() < 2:
        return
    height, width = (1, *wrong.shape)[-2:]
    matrix, row, column = np.nonzero(wrong.reshape(-1, height, width))
    matrices = wrong.size // (height * width)
    if np.ptp(matrix) == np.ptp(row) == 0 and wrong.size > width:
        index = np.unravel_index(matrix[0] * height + row[0], wrong.shape[:-1])
        yield f"one row only: {list(map(int, index))}"
        return
    if np.ptp(column) == 0 and width > 1:
        yield f"one column only: {column[0]}"
        return
    down, across = -(-height // TILE), -(-width // TILE)
    tile = (matrix * down + row // TILE) * across + column // TILE
    if np.ptp(tile) == 0 and matrices * down * across > 1:
        last = tile[0] == matrices * down * across - 1
        corner = f"from row {row[0] // TILE * TILE}, column {column[0] // TILE * TILE}"
        where = f" of matrix {matrix[0]}" if matrices > 1 else ""
        yield "last tile only" if last else f"one tile only: {corner}{where}"
        return
    for name, found, size in (
        ("rows", row, height),
        ("columns", column, width),
        ("matrices", matrix, matrices),
    ):
        first, final = found.min(), found.max()
        # The chance that scattered errors would all lie in so narrow a band.
        if ((final - first + 1) / size) ** len(found) * size**2 < 1e-4:
            yield f"of {size} {name}, only {first}" + (f" to {final}" if final > first else "")


def _inputs(wrong: np.ndarray, inputs: Mapping[str, np.ndarray]) -> Iterator[str]:
    if not _ENOUGH <= wrong.sum() <= wrong.size - _ENOUGH:
        return
    for name, values in inputs.items():
        bad, good = values[wrong], values[~wrong]
        low, high = bad.min(), bad.max()
        if low == high and not (good == low).any():
            yield f"wrong exactly where {name} is {low:.6g}"
        elif low > good.max():
            yield f"wrong exactly where {name} is {low:.6g} or more"
        elif high < good.min():
            yield f"wrong exactly where {name} is {high:.6g} or less"
        elif abs(bad).min() > abs(good).max():
            yield f"wrong exactly where |{name}| is {abs(bad).min():.6g} or more"
        elif abs(bad).max() < abs(good).min():
            yield f"wrong exactly where |{name}| is {abs(bad).max():.6g} or less"
