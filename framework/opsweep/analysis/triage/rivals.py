"""The rules that fit the same cases as well as a given one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from opsweep.analysis.triage.candidates import Candidates
from opsweep.analysis.triage.rules import Condition, Rule
from opsweep.analysis.triage.table import Table

_MOST_EXTRA_BITS = 6


class Gap(NamedTuple):
    """No case says on which side of a threshold the values between these two belong."""

    condition: Condition
    inside: Any
    outside: Any

    @property
    def ends(self) -> list[Any]:
        return sorted([self.inside, self.outside])

    @property
    def is_open(self) -> bool:
        low, high = self.ends
        if low == self.condition.feature.absent:
            return False
        if self.condition.feature.form == "alignment":
            return bool(high > 2 * low)
        if type(low) is type(high) is int:
            return high - low > 1
        return bool(high - low > 0.05 * max(abs(low), abs(high)))


def _sides(table: Table, rows: np.ndarray, rule: Rule, condition: Condition) -> tuple[np.ndarray, np.ndarray]:
    rows = rows[rule.hinges_on(condition, table, rows)]
    holds = condition.covers(table, rows)
    return rows[holds], rows[~holds]


def gaps(table: Table, rows: np.ndarray, rule: Rule) -> Iterator[Gap]:
    for condition in rule.conditions:
        sides = _sides(table, rows, rule, condition) if condition.feature.ordered else ()
        if sides and all(map(len, sides)):
            inside, outside = (table.values(condition.feature, each) for each in sides)
            nearest = (inside.min(), outside.max()) if condition.is_upper else (inside.max(), outside.min())
            yield Gap(condition, *(table.columns[condition.feature].values[at] for at in nearest))


def substitutes(table: Table, rows: np.ndarray, rule: Rule) -> list[Rule]:
    """Each has another feature in place of one of the rule's. The plainest come first."""
    found: list[tuple[float, Rule]] = []
    for condition in rule.conditions:
        inside, outside = _sides(table, rows, rule, condition)
        if not (len(inside) and len(outside)):
            continue
        candidates = Candidates(table, np.concatenate([inside, outside]))
        counts = candidates.count(candidates.encode(inside, outside), False)
        fitting = np.flatnonzero((counts.hits == len(inside)) & (counts.misses == 0) & (counts.bits < np.inf))
        literals = [candidates.literal(counts, at) for at in fitting.tolist()]
        own = min((each.bits for each in literals if each.feature == condition.feature), default=np.inf)
        for each in literals:
            other = Condition.of(table, each.feature, each.chosen)
            if (
                each.feature != condition.feature
                and each.bits <= own + _MOST_EXTRA_BITS
                and not other.is_a_list
            ):
                found.append((each.bits - own, rule.replacing(condition, other)))
    return [each for _, each in sorted(found, key=lambda each: each[0])]


def at_the_far_end(rule: Rule, gap: Gap) -> Rule:
    """With the threshold as far into the gap as the cases allow."""
    condition, way = gap.condition, 1 if gap.inside > gap.outside else -1
    bound = gap.outside + way * (1 if type(gap.outside) is int else abs(gap.inside - gap.outside) / 100)
    if condition.feature.form == "alignment":
        bound = int(gap.outside * 2.0**way)
    return rule.replacing(condition, Condition(condition.feature, (bound,), (gap.outside,)))


def tightened(rule: Rule, gap: Gap) -> Rule:
    """With a threshold at which a failure was seen."""
    values = [each for each in gap.condition.values if each == gap.condition.feature.absent]
    return rule.replacing(
        gap.condition, Condition(gap.condition.feature, (*values, gap.inside), (gap.outside,))
    )


def rivals_of(table: Table, rows: np.ndarray, rule: Rule) -> list[Rule]:
    moved = [at_the_far_end(rule, gap) for gap in gaps(table, rows, rule) if gap.is_open]
    return [*moved, *substitutes(table, rows, rule)]
