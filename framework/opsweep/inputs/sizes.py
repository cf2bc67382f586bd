"""Shapes for a `shape` axis."""

import math
import random
from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import Any

from opsweep.errors import InputError

MAX_SHAPES = 1_000_000


def parse_shape(value: Any, what: str = "a shape") -> tuple[int, ...]:
    whole = isinstance(value, list | tuple) and all(
        isinstance(size, (int, Integral)) and not isinstance(size, bool) for size in value
    )
    if not whole or any(size < 0 for size in value):
        raise InputError(f"{what} is a list of sizes, such as [1, 32, 32], not {value!r}")
    return tuple(map(int, value))


def shapes(
    start: Sequence[int],
    end: Sequence[int],
    step: Sequence[int] | int = 1,
    samples: int | None = None,
    seed: int = 0,
) -> list[list[int]]:
    """Every shape from `start` to `end`, both included, or `samples` different ones among them.

    The sample depends on the arguments alone, so it is the same in every process.
    """
    first, last = parse_shape(start, "the start of shapes()"), parse_shape(end, "the end of shapes()")
    steps = parse_shape([step] * len(first) if isinstance(step, int) else step, "the step of shapes()")
    if not len(first) == len(last) == len(steps):
        raise InputError(f"shapes() needs start, end and step of one rank, not {start}, {end} and {step}")
    if 0 in steps or any(low > high for low, high in zip(first, last, strict=True)):
        raise InputError(f"shapes() can't get from {start} to {end} in steps of {step}")
    if samples is not None and (not isinstance(samples, int) or samples < 1):
        raise InputError(f"samples is a whole number from 1 up, not {samples!r}")

    sizes = [range(low, high + 1, by) for low, high, by in zip(first, last, steps, strict=True)]
    total = math.prod(map(len, sizes))
    wanted = min(total, samples or total)
    if wanted > MAX_SHAPES:
        raise InputError(f"shapes() would give {wanted:,} shapes; pass samples=N, up to {MAX_SHAPES:,}")
    if wanted == total:
        return list(map(list, product(*sizes)))
    # Only random() is promised to give the same numbers in every Python release.
    fraction = random.Random(repr((first, last, steps, seed))).random
    chosen: dict[tuple[int, ...], None] = {}
    while len(chosen) < wanted:
        chosen[tuple(choices[int(fraction() * len(choices))] for choices in sizes)] = None
    return list(map(list, chosen))
