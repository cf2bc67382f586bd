"""Covering arrays: few valid rows in which every combination of `strength` values occurs."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, islice, product
from random import Random

import numpy as np

from opsweep.errors import InputError
from opsweep.generation.thinning import Row, shuffled_rows

MAX_COMBINATIONS = 10_000_000
EXACT_LIMIT = 2_000_000
"""Up to this many vectors, a combination is left out only when no valid vector has it."""
_SEARCH_TRIES = 2000
_EFFORT = 300_000


def covering_rows(
    sizes: Sequence[int], strength: int, valid: Callable[[Row], bool], random: Random, candidates: int = 20
) -> tuple[list[Row], int]:
    """The rows, and how many combinations were given up on without proof that no valid vector has them.

    Each row is the best of up to `candidates`.
    """
    return _Builder(sizes, strength, valid, random, candidates).build()


class _Builder:
    """Greedy: each row starts from a combination that is missing, and climbs to cover the most others."""

    def __init__(
        self,
        sizes: Sequence[int],
        strength: int,
        valid: Callable[[Row], bool],
        random: Random,
        candidates: int,
    ) -> None:
        self._sizes, self._is_valid, self._random = sizes, valid, random
        # An axis with one value is in every row. The largest axes go first, as they set the row count.
        self._axes = sorted(
            (axis for axis, size in enumerate(sizes) if size > 1), key=lambda axis: -sizes[axis]
        )
        strength = min(strength, len(self._axes))
        groups = list(islice(combinations(self._axes, strength), MAX_COMBINATIONS // 2**strength + 1))
        counts = [math.prod(sizes[axis] for axis in group) for group in groups]
        if sum(counts) > MAX_COMBINATIONS:
            raise InputError(
                f"strength {strength} has more than {MAX_COMBINATIONS:,} combinations; use --sample"
            )
        self._missing = {group: np.ones([sizes[axis] for axis in group], bool) for group in groups}
        self._groups_with = {axis: [group for group in groups if axis in group] for axis in self._axes}
        self._candidates = max(1, min(candidates, _EFFORT // (counts[0] * len(groups) * max(strength, 1))))
        self._rows: list[Row] = []
        self._unproven = 0
        self._table = cache(self._validity_table)

    def build(self) -> tuple[list[Row], int]:
        for group, missing in self._missing.items():
            wanted = [tuple(map(int, values)) for values in np.argwhere(missing)] if group else [()]
            self._random.shuffle(wanted)
            for values in wanted:
                fixed = dict(zip(group, values, strict=True))
                if missing[values] and (start := self._any_valid(fixed)) is not None:
                    self._take(
                        max((self._climb(start, fixed) for _ in range(self._candidates)), key=self._gain)
                    )
        return sorted(self._rows), self._unproven

    def _gain(self, row: Row) -> int:
        return sum(
            bool(missing[tuple(row[axis] for axis in group)]) for group, missing in self._missing.items()
        )

    def _take(self, row: Row) -> None:
        self._rows.append(row)
        for group, missing in self._missing.items():
            missing[tuple(row[axis] for axis in group)] = False

    def _climb(self, start: Row, fixed: dict[int, int]) -> Row:
        row = start
        free = [axis for axis in self._axes if axis not in fixed]
        self._random.shuffle(free)
        settled = set(fixed)
        # The first pass heeds only axes that are settled, so that the random start doesn't steer it.
        for axis in free * 2:
            settled.add(axis)
            gains = np.zeros(self._sizes[axis], int)
            for group in self._groups_with[axis]:
                if settled.issuperset(group):
                    gains += self._missing[group][tuple(slice(None) if a == axis else row[a] for a in group)]
            better = np.flatnonzero(gains >= gains[row[axis]]).tolist()
            self._random.shuffle(better)
            better.sort(key=lambda value: -gains[value])
            changed = ((*row[:axis], value, *row[axis + 1 :]) for value in better[:32])
            row = next(filter(self._is_valid, changed), row)
        return row

    def _any_valid(self, fixed: dict[int, int]) -> Row | None:
        def imposed(row: Sequence[int]) -> Row:
            return tuple(fixed.get(axis, value) for axis, value in enumerate(row))

        free_sizes = [1 if axis in fixed else size for axis, size in enumerate(self._sizes)]
        guesses = map(imposed, shuffled_rows(free_sizes, self._random))
        # Rows that are known to be valid often stay so when a few values change.
        for rows in (islice(guesses, 8), map(imposed, self._rows[-32:])):
            if (row := next(filter(self._is_valid, rows), None)) is not None:
                return row
        if math.prod(self._sizes) <= EXACT_LIMIT:
            part = self._table()[tuple(fixed.get(axis, slice(None)) for axis in sorted(self._axes))]
            if not part.any():
                return None
            return imposed(np.array(np.unravel_index(int(part.argmax()), free_sizes)).tolist())
        row = next(filter(self._is_valid, islice(guesses, _SEARCH_TRIES)), None)
        self._unproven += row is None and next(guesses, None) is not None
        return row

    def _validity_table(self) -> np.ndarray:
        rows = product(*map(range, self._sizes))
        return np.fromiter(map(self._is_valid, rows), bool).reshape(
            [size for size in self._sizes if size > 1]
        )
