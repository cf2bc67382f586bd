"""One module's failures, split into faults that each have a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from opsweep.analysis.signature import ALL_ZERO, INACCURATE, Signature, signature
from opsweep.analysis.triage.features import Feature
from opsweep.analysis.triage.rules import Rule
from opsweep.analysis.triage.search import find_rule
from opsweep.analysis.triage.table import Table, factorize
from opsweep.model import Result

OP = Feature("op", ("op",))
_FINISHED = ("mismatch", "memory")
"""The kinds of failure in which the op gave a result."""
_MOSTLY = 0.9
_NOISY = 0.05
_READABLE = 5
"""The most conditions in a rule over several ops. Past that, each op is looked at alone."""


class Evidence:
    """A module's results. A case is a vector on one backend and architecture, whatever its seeds."""

    def __init__(self, results: Sequence[Result], weights: np.ndarray) -> None:
        self.results, self.weights = results, weights
        self.case_of, _ = factorize([(each.vector_id, each.backend, each.arch) for each in results])
        firsts = np.unique(self.case_of, return_index=True)[1]
        self.case_weights = weights[firsts]
        self.table = Table([results[at] for at in firsts.tolist()])
        by_signature: dict[Signature, list[int]] = {}
        for at, each in enumerate(results):
            if each.failed:
                by_signature.setdefault(signature(each), []).append(at)
        self.failures = {key: np.array(members) for key, members in by_signature.items()}
        self._failed, self._finished = np.zeros((2, len(firsts)), bool)
        for key, members in self.failures.items():
            self._failed[self.case_of[members]] = True
            self._finished[self.case_of[members]] |= key.kind in _FINISHED

    def cases(self, members: np.ndarray) -> np.ndarray:
        return np.unique(self.case_of[members])

    def clear_of(self, key: Signature, members: np.ndarray) -> np.ndarray:
        """The cases that surely lack a fault. Another failure may hide it, unless the op got further."""
        clear = ~self._failed | (self._finished & (key.kind not in _FINISHED))
        clear[self.case_of[members]] = False
        return np.flatnonzero(clear)

    def ops(self, cases: np.ndarray) -> np.ndarray:
        return np.array(self.table.columns[OP].values)[self.table.values(OP, cases)]


@dataclass(frozen=True, eq=False)
class Fault:
    evidence: Evidence
    signature: Signature
    members: np.ndarray
    """Indices of results."""
    clear: np.ndarray
    """The cases that the rule should leave out."""
    rule: Rule | None = None
    ops: tuple[str, ...] = ()
    """Those that the rule is about, where the module has others too."""

    @cached_property
    def failing(self) -> np.ndarray:
        return self.evidence.cases(self.members)

    def tally(self, rule: Rule) -> tuple[float, float, float]:
        """The failing cases that a rule covers, the clear ones that it covers, and the failing ones."""
        weights, table = self.evidence.case_weights, self.evidence.table
        hits, misses = (weights[rows[rule.covers(table, rows)]].sum() for rows in (self.failing, self.clear))
        return hits, misses, weights[self.failing].sum()

    def errors(self, rule: Rule | None) -> float:
        if rule is None:
            return float(self.evidence.case_weights[self.failing].sum())
        hits, misses, failing = self.tally(rule)
        return misses + failing - hits

    def solved(self) -> "Fault":
        rule = find_rule(self.evidence.table, self.failing, self.clear)
        hits, _, failing = self.tally(rule) if rule else (0, 0, 1)
        return replace(self, rule=rule if 2 * hits >= failing else None)

    @cached_property
    def noise(self) -> float:
        """The share of the cases that its rule gets wrong."""
        return self.errors(self.rule) / self._weight

    @cached_property
    def _weight(self) -> float:
        return float(self.evidence.case_weights[np.concatenate([self.failing, self.clear])].sum())

    def solved_like(self, others: Sequence["Fault"]) -> "Fault":
        """One fault often shows in hundreds of modules, and trying its rule is far quicker than a search."""
        for other in others:
            if other.rule and not other.ops and other.noise < _NOISY:
                expected = other.noise * self._weight
                if self.errors(other.rule) <= min(expected + 3 * expected**0.5, self.errors(None) / 4):
                    return replace(self, rule=other.rule)
        return self.solved()

    def share_of(self, other: "Fault") -> float:
        """How much of another fault lies where this one's rule holds."""
        if self.rule is None:
            return 0
        return float(self.rule.covers(self.evidence.table, other.failing).mean())

    def within(self, ops: Sequence[str]) -> "Fault":
        evidence = self.evidence
        members = self.members[np.isin(evidence.ops(evidence.case_of[self.members]), ops)]
        return replace(
            self, members=members, clear=self.clear[np.isin(evidence.ops(self.clear), ops)], ops=tuple(ops)
        )


def find_faults(evidence: Evidence, known: Mapping[Signature, Sequence[Fault]]) -> list[Fault]:
    """For each of the signatures, which come with the faults that have it in other modules."""
    faults = []
    for key, others in known.items():
        members = evidence.failures[key]
        faults.append(Fault(evidence, key, members, evidence.clear_of(key, members)).solved_like(others))
    return [part for fault in _told_apart(_joined(faults)) for part in _by_op(fault)]


def _joined(faults: list[Fault]) -> list[Fault]:
    """One fault shows as zeros on some data and as a low PCC or NaN on other data."""
    by_values = [each for each in faults if each.signature.about_values]
    for main, lesser in permutations(
        sorted(by_values, key=lambda each: each.signature.text != INACCURATE), 2
    ):
        union = replace(main, members=np.union1d(main.members, lesser.members)).solved()
        if union.share_of(lesser) < _MOSTLY or union.share_of(main) < _MOSTLY:
            continue
        if any(each.share_of(other) >= _MOSTLY for each, other in ((main, lesser), (lesser, main))):
            apart = replace(
                lesser, clear=np.union1d(lesser.clear, np.setdiff1d(main.failing, lesser.failing))
            )
            apart = apart.solved()
            if ALL_ZERO in (main.signature.text, lesser.signature.text) or apart.errors(apart.rule):
                return _joined([union, *(each for each in faults if each not in (main, lesser))])
    return faults


def _told_apart(faults: list[Fault]) -> list[Fault]:
    """A fault can hide another, but two can't hide each other: then their rules must part them."""
    parted = []
    for fault in faults:
        rivals = [
            other.failing
            for other in faults
            if other is not fault and fault.share_of(other) >= _MOSTLY and other.share_of(fault) >= _MOSTLY
        ]
        if rivals and len(added := np.setdiff1d(np.concatenate(rivals), fault.failing)):
            sharper = replace(fault, clear=np.union1d(fault.clear, added)).solved()
            if sharper.errors(sharper.rule) <= fault.errors(fault.rule):
                fault = sharper
        parted.append(fault)
    return parted


def _by_op(fault: Fault) -> list[Fault]:
    """In a module of many ops, the op is the subject of a report, and unrelated ops get a report each."""
    evidence, rule = fault.evidence, fault.rule
    if len(evidence.table.columns[OP].values) < 2 if OP in evidence.table.columns else True:
        return [fault]
    ops = np.unique(evidence.ops(fault.failing)).tolist()
    if rule and rule.conjunctive:
        named = [clause for clause in rule.clauses if len(clause) == 1 and clause[0].feature == OP]
        if named and set(ops) <= set(named[0][0].values):
            rest = Rule.of([clause for clause in rule.clauses if clause is not named[0]], True)
            rule = (fault := replace(fault.within(ops), rule=rest)).rule
    errors = fault.errors(rule)
    if len(ops) == 1 or (rule and len(rule.conditions) <= _READABLE and not errors):
        return [fault]
    apart = [fault.within([op]).solved() for op in ops]
    tangled = rule is not None and len(rule.conditions) > _READABLE
    gain = errors - sum(each.errors(each.rule) for each in apart)
    return apart if tangled or gain > errors / 2 else [fault]
