"""A rule over a vector's features: where it holds, and how it reads."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from msgspec import Struct

from opsweep.analysis.triage.features import UNSET, Feature, listing
from opsweep.analysis.triage.table import Table

_LISTED = 3
_FEW = 8


class Condition(Struct, frozen=True):
    feature: Feature
    values: tuple[Any, ...]
    """The values on record for which it holds, sorted."""
    others: tuple[Any, ...]

    @classmethod
    def of(cls, table: Table, feature: Feature, chosen: Collection[int]) -> "Condition":
        """`chosen` are indices into the column's values."""
        values = list(enumerate(table.columns[feature].values))
        inside = tuple(value for at, value in values if at in chosen)
        return cls(feature, inside, tuple(value for at, value in values if at not in chosen))

    @property
    def is_upper(self) -> bool:
        return self.values > self.others

    @property
    def is_a_list(self) -> bool:
        return self.feature.lists and min(len(self.values), len(self.others)) > 1

    @property
    def is_open_ended(self) -> bool:
        """Whether it picks some of many sizes or the like, by no idea that says which."""
        is_one = len(self.values) == 1 or self.others in (("0",), ("1",))
        return self.feature.lists and len(self.values + self.others) > _FEW and not is_one

    def covers(self, table: Table, rows: np.ndarray) -> np.ndarray:
        if (column := table.columns.get(self.feature)) is None:
            return np.full(len(rows), bool(self.feature.denial) and self.holds(False))
        return np.array(list(map(self.holds, column.values)))[table.values(self.feature, rows)]

    def negated(self) -> "Condition":
        return Condition(self.feature, self.others, self.values)

    @property
    def _by_exclusion(self) -> bool:
        return len(self.values) > max(len(self.others), _LISTED) or UNSET in self.values

    def holds(self, value: Any) -> bool:
        """As it reads, so also for a value that only another module has."""
        if self.feature.ordered:
            return bool(value >= self.values[0] if self.is_upper else value <= self.values[-1])
        return value not in self.others if self._by_exclusion else value in self.values

    def words(self) -> tuple[str, str]:
        """The subject and what it is. A feature that is true or false is all subject."""
        feature = self.feature
        if feature.denial:
            return feature.name if self.values[0] else feature.denial, ""
        if feature.ordered:
            upper = self.is_upper
            bound = self.values[0 if upper else -1]
            if not upper and bound == feature.absent:
                return feature.name, UNSET
            text = f"at {'least' if upper else 'most'} {bound:{',' if isinstance(bound, int) else 'g'}}"
            if feature.form == "alignment":
                text = f"a multiple of {bound}" if upper else f"not a multiple of {2 * bound}"
            elif feature.form == "offset":
                text += " times its spread"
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
        nested = tuple(dict.fromkeys(map(tuple, clauses)))
        if len(nested) == 1:
            return cls(tuple((each,) for each in nested[0]), not conjunctive or len(nested[0]) == 1)
        return cls(nested, conjunctive)

    @property
    def conditions(self) -> list[Condition]:
        return [condition for clause in self.clauses for condition in clause]

    @property
    def params(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.conditions for name in each.feature.params))

    def covers(
        self, table: Table, rows: np.ndarray, forced: tuple[Condition, bool] | None = None
    ) -> np.ndarray:
        def holds(condition: Condition) -> np.ndarray:
            if forced and condition == forced[0]:
                return np.full(len(rows), forced[1])
            return condition.covers(table, rows)

        if not self.clauses:
            return np.ones(len(rows), bool)
        outer, inner = (np.all, np.any) if self.conjunctive else (np.any, np.all)
        return np.asarray(outer([inner(list(map(holds, clause)), axis=0) for clause in self.clauses], axis=0))

    def hinges_on(self, condition: Condition, table: Table, rows: np.ndarray) -> np.ndarray:
        """Where that condition alone decides."""
        return np.asarray(
            self.covers(table, rows, (condition, True)) & ~self.covers(table, rows, (condition, False))
        )

    def replacing(self, old: Condition, new: Condition) -> "Rule":
        clauses = (tuple(new if each == old else each for each in clause) for clause in self.clauses)
        return Rule(tuple(clauses), self.conjunctive)

    def shorter_forms(self) -> Iterator["Rule"]:
        """Without one condition, or without one clause."""
        for at, clause in enumerate(self.clauses):
            for rest in [*combinations(clause, len(clause) - 1), ()]:
                clauses = (*self.clauses[:at], rest, *self.clauses[at + 1 :])
                yield Rule.of(filter(None, clauses), self.conjunctive)

    def unrelated_parts(self) -> list["Rule"]:
        """The sides of its OR, but those together that have a subject or a claim in common."""
        parts: list[tuple[set[object], list[tuple[Condition, ...]]]] = []
        for clause in () if self.conjunctive else self.clauses:
            topics = {topic for each in clause for topic in _topics(each)}
            related = [each for each in parts if each[0] & topics]
            parts = [each for each in parts if each not in related]
            clauses = [other for _, others in related for other in others]
            parts.append((topics.union(*(each for each, _ in related)), [*clauses, clause]))
        return [Rule.of(clauses, False) for _, clauses in parts] if len(parts) > 1 else [self]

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


def _topics(condition: Condition) -> Iterator[object]:
    """A shape has many subjects, such as its rank and its last dimension. Any other axis is one."""
    subject, claim = condition.words()
    subject, _, said = subject.partition(" is ")
    params, claim = condition.feature.params, claim or said
    yield from [subject] if any("shape" in each or "size" in each for each in params) else params
    if claim and not claim.startswith(("at ", "True", "False")):
        yield "is", claim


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
