"""A rule over a vector's features: where it holds, and how it reads."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from opsweep.analysis.triage.features import UNSET, Feature, listing
from opsweep.analysis.triage.table import Table

_LISTED = 3


class Condition(Struct, frozen=True):
    feature: Feature
    values: tuple[Any, ...]
    """The values on record for which it holds, sorted."""
    others: tuple[Any, ...]

    def negated(self) -> "Condition":
        return Condition(self.feature, self.others, self.values)

    @property
    def _by_exclusion(self) -> bool:
        return len(self.values) > max(len(self.others), _LISTED) or UNSET in self.values

    def holds(self, value: Any) -> bool:
        """As it reads, so also for a value that only another module has."""
        if self.feature.ordered:
            return bool(value >= self.values[0] if self.values > self.others else value <= self.values[-1])
        return value not in self.others if self._by_exclusion else value in self.values

    def words(self) -> tuple[str, str]:
        """The subject and what it is. A feature that is true or false is all subject."""
        feature = self.feature
        if feature.denial:
            return feature.name if self.values[0] else feature.denial, ""
        if feature.ordered:
            upper = self.values > self.others
            bound = self.values[0 if upper else -1]
            if not upper and bound == feature.absent:
                return feature.name, UNSET
            text = f"at {'least' if upper else 'most'} {bound:{',' if isinstance(bound, int) else 'g'}}"
            return feature.name, f"{text} or {UNSET}" if self.values[0] == feature.absent else text
        if not self._by_exclusion or self.values == (UNSET,):
            return feature.name, listing(_in_order(self.values), "or")
        if len(self.others) == 1:
            return feature.name, f"not {self.others[0]}"
        return feature.name, f"neither {listing(_in_order(self.others), 'nor')}"


class Rule(Struct, frozen=True):
    """An OR of ANDs, or if `conjunctive`, an AND of ORs. With no clause, it always holds."""

    clauses: tuple[tuple[Condition, ...], ...] = ()
    conjunctive: bool = True

    @classmethod
    def of(cls, clauses: Iterable[Iterable[Condition]], conjunctive: bool) -> "Rule":
        """In its plainest form: one clause alone becomes a clause a condition."""
        nested = tuple(map(tuple, clauses))
        if len(nested) == 1:
            return cls(tuple((each,) for each in nested[0]), not conjunctive or len(nested[0]) == 1)
        return cls(nested, conjunctive)

    @property
    def conditions(self) -> list[Condition]:
        return [condition for clause in self.clauses for condition in clause]

    @property
    def params(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.conditions for name in each.feature.params))

    def covers(self, table: Table, rows: np.ndarray) -> np.ndarray:
        def holds(condition: Condition) -> np.ndarray:
            if (column := table.columns.get(condition.feature)) is None:
                return np.zeros(len(rows), bool)
            return np.array(list(map(condition.holds, column.values)))[table.values(condition.feature, rows)]

        if not self.clauses:
            return np.ones(len(rows), bool)
        outer, inner = (np.all, np.any) if self.conjunctive else (np.any, np.all)
        return np.asarray(outer([inner(list(map(holds, clause)), axis=0) for clause in self.clauses], axis=0))

    def __str__(self) -> str:
        if not self.clauses:
            return "always"
        outer, inner = ("and", "or") if self.conjunctive else ("or", "and")
        alone = [clause[0] for clause in self.clauses if len(clause) == 1]
        several = [clause for clause in self.clauses if len(clause) > 1]
        exceptions = [each for each in several if self.conjunctive and alone and _is_exception(each)]
        phrases = _phrases(alone, outer)
        for clause in several:
            if clause not in exceptions:
                inside = _phrases(clause, inner)
                phrases.append(inside[0] if len(inside) == 1 else f"({f' {inner} '.join(inside)})")
        comma = "," if any(" or " in each for each in phrases[:-1]) else ""
        text = f"{comma} {outer} ".join(phrases)
        for at, clause in enumerate(exceptions):
            spared = _phrases([each.negated() for each in clause], "and")
            text += f", {'or ' if at else ''}unless {' and '.join(spared)}"
        return text


def _is_exception(clause: Sequence[Condition]) -> bool:
    """Whether a clause is better told by the one combination that it spares."""
    return len(clause) > 2 and all(len(each.others) == 1 for each in clause)


def _phrases(conditions: Sequence[Condition], conjunction: str) -> list[str]:
    """Conditions that say the same of several subjects share a phrase."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for subject, claim in (each.words() for each in conditions):
        subjects.setdefault((claim, "" if claim else subject), []).append(subject)
    return [
        ("both " if len(names) == 2 and conjunction == "and" else "")
        + listing(names, conjunction)
        + (f" {'are' if len(names) > 1 and conjunction == 'and' else 'is'} {claim}" if claim else "")
        for (claim, _), names in subjects.items()
    ]


def _in_order(values: Sequence[str]) -> list[str]:
    return sorted(values, key=lambda text: (0, len(text), text) if text.isdecimal() else (1, 0, text))
