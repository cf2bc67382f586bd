"""Choosing the vectors that are most likely to prove a rule wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from opsweep.analysis.triage.rivals import Gap
from opsweep.analysis.triage.rules import Rule
from opsweep.analysis.triage.table import Table

_PER_GAP = 5
_PER_RIVAL = 2
_FEW_VALUES = 12
_AXIS_WEIGHT = 10
_PAIRS = 28


class Probes:
    """The table's first `known` rows have run. The others may be picked, the `doubtful` only for a rival."""

    def __init__(self, table: Table, known: int, doubtful: Sequence[bool], rule: Rule) -> None:
        self._table, self._rule, self._rows = table, rule, np.arange(known + len(doubtful))
        self._free = self._rows >= known
        self._safe = np.concatenate([np.zeros(known, bool), ~np.array(doubtful, bool)])
        self._covered = rule.covers(table, self._rows)
        self.picked: list[int] = []

    def _pick(self, rows: Sequence[int]) -> list[int]:
        self.picked += [each for each in rows if each not in self.picked]
        return list(rows)

    def against(self, rival: Rule) -> list[int]:
        differ = self._free & (rival.covers(self._table, self._rows) != self._covered)
        rows = np.flatnonzero(differ & self._safe if (differ & self._safe).any() else differ).tolist()
        return self._pick([each for each in self.picked if differ[each]] or rows[:_PER_RIVAL])

    def within(self, gap: Gap) -> list[int]:
        """Spread over it, so that each round leaves a small part."""
        feature, (low, high) = gap.condition.feature, gap.ends
        values = np.array(self._table.columns[feature].values, float)[self._table.values(feature, self._rows)]
        decisive = self._safe & self._rule.hinges_on(gap.condition, self._table, self._rows)
        rows = np.flatnonzero(decisive & (low < values) & (values < high))
        if not len(rows):
            return []
        nearest = [int(rows[np.abs(values[rows] - each).argmin()]) for each in targets(gap)]
        return self._pick(list(dict.fromkeys(nearest)))

    def fill(self, count: int) -> None:
        """On each side of each condition, with the values of other features that are rarest there."""
        buckets, weights = self._buckets()
        regions = list({each.tobytes(): each for each in self._regions()}.values())
        seen = [np.bincount(buckets[each & ~self._free].ravel(), minlength=len(weights)) for each in regions]
        left, turns = self._safe.copy(), Counter[int]()
        left[self.picked] = False
        while len(self.picked) < count:
            if not (able := [at for at, each in enumerate(regions) if (each & left).any()]):
                return
            at = min(able, key=turns.__getitem__)
            rows = np.flatnonzero(regions[at] & left)
            best = int(rows[(weights / (1 + 4 * seen[at]) ** 2)[buckets[rows]].sum(1).argmax()])
            # A rule that says too much is the costlier mistake, so where it holds gets twice the turns.
            turns[at] += 1 if self._covered[best] else 2
            seen[at][buckets[best]] += 1
            left[best] = False
            self.picked.append(best)

    def _regions(self) -> Iterator[np.ndarray]:
        yield self._covered
        yield ~self._covered
        for condition in self._rule.conditions:
            decisive = self._rule.hinges_on(condition, self._table, self._rows)
            yield from (decisive & self._covered, decisive & ~self._covered)

    def _buckets(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, a number for each feature's value or magnitude, and for each pair of settings."""
        columns, weights, settings = [], list[float](), []
        for feature, column in self._table.columns.items():
            codes = np.arange(len(column.values))
            if feature.ordered and len(codes) > _FEW_VALUES:
                fractions, exponents = np.frexp(np.array(column.values, float))
                codes = np.unique(np.sign(fractions) * (exponents + 2000), return_inverse=True)[1]
            elif not feature.ordered and feature.cost >= 3 and not feature.denial:
                continue
            columns.append(len(weights) + codes[self._table.values(feature, self._rows)])
            is_axis = feature.cost <= 1 and not feature.denial and len(column.values) <= _FEW_VALUES
            # Two sizes are seldom equal by chance, so the few vectors where they are must not be passed over.
            is_a_tie = feature.form == "equality"
            weights += [_AXIS_WEIGHT if is_axis or is_a_tie else 1] * (int(codes.max()) + 1)
            if feature.cost == 0 and not feature.ordered and 1 < len(codes) <= _FEW_VALUES:
                settings.append(self._table.values(feature, self._rows))
        for one, other in islice(combinations(settings, 2), _PAIRS):
            columns.append(len(weights) + one * _FEW_VALUES + other)
            weights += [_AXIS_WEIGHT] * _FEW_VALUES**2
        return np.stack(columns, 1), np.array(weights, float)


def targets(gap: Gap) -> list[float]:
    """Round numbers come first, since most thresholds lie at one."""
    low, high = gap.ends
    spaced = np.geomspace if low > 0 and high > 8 * low else np.linspace
    inner: list[float] = spaced(low, high, _PER_GAP + 2)[1:-1].tolist()
    if type(low) is type(high) is int and low >= 0:
        roundest = high >> (shift := max((low ^ high).bit_length() - 1, 0)) << shift
        return [roundest - 1, roundest + 1, roundest, low + 1, *inner]
    return inner
