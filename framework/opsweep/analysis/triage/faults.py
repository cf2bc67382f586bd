"""One module's failures, split into faults that each have a rule."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from opsweep.analysis.parts import is_range
from opsweep.analysis.signature import INACCURATE, Signature
from opsweep.analysis.triage.evidence import OP, Data, Evidence
from opsweep.analysis.triage.rivals import Gap
from opsweep.analysis.triage.rules import Rule
from opsweep.analysis.triage.search import find_rule
from opsweep.model import Result

_MOSTLY = 0.9
_NOISY = 0.05
_TRIMMING = 0.25
"""A condition only trims a rule if it puts right fewer cases than this share of the failures."""
_VARIED = 6
_READABLE = 5
"""The most conditions in a rule over several ops. Past that, each op is looked at alone."""


class Finding(NamedTuple):
    """What an experiment showed."""

    trials: int = 0
    doubt: str = ""
    """Why the rule is not confirmed; empty if it is."""
    rivals: tuple[Rule, ...] = ()
    gaps: tuple[Gap, ...] = ()
    """The thresholds that are known only so far."""
    hiding: tuple[Data, ...] = ()
    """The ranges that pass where the rule holds."""
    others: tuple[Rule, ...] = ()
    """Of faults that only the trials met."""
    witnesses: tuple[Result, ...] = ()
    """A few of the results that the rule rests on."""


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
    hidden: np.ndarray = field(default_factory=partial(np.zeros, 0, int))
    """The cases that pass only because their data doesn't show the fault."""
    finding: Finding | None = None

    @cached_property
    def failing(self) -> np.ndarray:
        return self.evidence.cases(self.members)

    def tally(self, rule: Rule) -> tuple[float, float, float]:
        """The failing cases that a rule covers, the clear ones that it covers, and the failing ones."""
        weights, table = self.evidence.case_weights, self.evidence.table
        hits, misses = (weights[rows[rule.covers(table, rows)]].sum() for rows in (self.failing, self.clear))
        return hits, misses, weights[self.failing].sum()

    def passing_within(self, rule: Rule) -> float:
        """The cases that a rule covers, and whose data hides the fault."""
        return float(
            self.evidence.case_weights[self.hidden[rule.covers(self.evidence.table, self.hidden)]].sum()
        )

    def errors(self, rule: Rule | None) -> float:
        if rule is None:
            return float(self.evidence.case_weights[self.failing].sum())
        hits, misses, failing = self.tally(rule)
        return misses + failing - hits

    def solved(self) -> "Fault":
        """Any rule fits one failure, so that gets none."""
        if len(self.failing) < 2:
            return replace(self, rule=None)
        fault = self.excusing(())._searched()
        of_ranges = [
            each for each in (fault.rule or Rule()).conditions if any(map(is_range, each.feature.params))
        ]
        is_plain = fault.rule and not fault.errors(fault.rule) and len(of_ranges) < 2
        # Beside other conditions, a bound on a range tends to mark where the error gets too small to see.
        has_others = bool(fault.rule and len(fault.rule.conditions) > len(of_ranges))
        is_suspect = any(each.feature.lists or (has_others and each.feature.ordered) for each in of_ranges)
        if (not is_plain or is_suspect) and (hiding := fault._hiding_data()):
            return fault.excusing(hiding)._searched()
        return fault

    def _searched(self) -> "Fault":
        rule = find_rule(self.evidence.table, self.failing, self.clear)
        if rule and any(each.is_open_ended for each in rule.conditions):
            idea = find_rule(self.evidence.table, self.failing, self.clear, lists=False)
            if idea and self.errors(idea) <= self._slack(rule) + self.errors(rule):
                rule = idea
        hits, _, failing = self.tally(rule) if rule else (0, 0, 1)
        return replace(self, rule=rule if 2 * hits >= failing else None)

    def _slack(self, rule: Rule) -> float:
        """How many more cases a plainer rule may get wrong: a few, or as many again as are noise anyway."""
        few = _TRIMMING * self.errors(None)
        return max(few, min(2 * self.errors(rule), 2 * few))

    def roughly(self) -> "Fault":
        """A rule that isn't exact does without the conditions that only trim it, which hide the idea."""
        if (rule := self.rule) is None or not self.errors(rule):
            return self
        most = self.errors(rule) + self._slack(rule)
        while len(rule.conditions) > 1:
            hits = self.tally(rule)[0]
            wide = [each for each in rule.shorter_forms() if self.tally(each)[0] >= _MOSTLY * hits]
            shorter = min(wide, key=self.errors, default=None)
            if shorter is None or self.errors(shorter) > most:
                break
            rule = shorter
        return replace(self, rule=rule)

    @property
    def proves_nothing(self) -> np.ndarray:
        """For each case, whether it might pass whatever the fault is."""
        luck = self.evidence.is_a_matter_of_luck
        return luck | self.evidence.is_blank if self.signature.finished else luck

    def excusing(self, data: Collection[Data]) -> "Fault":
        """A pass on such data is no evidence against a rule."""
        evidence, passing = self.evidence, np.union1d(self.clear, self.hidden)
        hides = self.proves_nothing[passing]
        if data:
            hides = hides | np.array([evidence.data[at] in data for at in passing.tolist()], bool)
        return replace(self, clear=passing[~hides], hidden=passing[hides])

    def _hiding_data(self) -> set[Data]:
        """The ranges that pass where the usual one fails, as where an error is small beside the result."""
        evidence, usual = self.evidence, self.evidence.has_usual_data
        if not self.signature.finished or usual.all() or usual[self.failing].sum() < 2:
            return set()
        rule = find_rule(evidence.table, self.failing[usual[self.failing]], self.clear[usual[self.clear]])
        if rule is None:
            return set()
        unusual = (
            rows[~usual[rows] & rule.covers(evidence.table, rows)] for rows in (self.clear, self.failing)
        )
        hiding, showing = ({evidence.data[at] for at in rows.tolist()} for rows in unusual)
        # A fault that few ranges show is about those ranges.
        return hiding if len(showing) >= max(_VARIED, len(hiding) / 2) else set()

    @cached_property
    def noise(self) -> float:
        """The share of the cases that its rule gets wrong."""
        return self.errors(self.rule) / self._weight

    @cached_property
    def _weight(self) -> float:
        return float(self.evidence.case_weights[np.concatenate([self.failing, self.clear])].sum())

    def solved_like(self, others: Sequence["Fault"]) -> "Fault":
        """One fault often shows in hundreds of modules, and trying its rule is far quicker than a search."""
        for other in others if len(self.failing) > 1 else ():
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

    def by_its_main_symptom(self) -> "Fault":
        counts = {key: np.isin(self.members, each).sum() for key, each in self.evidence.failures.items()}
        # A result that is wrong throughout is all zeros or NaN only on some data.
        key = max(counts, key=lambda each: (each.text == INACCURATE and counts[each] > 0, counts[each]))
        return replace(self, signature=key) if self.signature.about_values else self

    def within(self, ops: Sequence[str]) -> "Fault":
        evidence = self.evidence
        members = self.members[np.isin(evidence.ops(evidence.case_of[self.members]), ops)]
        clear, hidden = (each[np.isin(evidence.ops(each), ops)] for each in (self.clear, self.hidden))
        return replace(self, members=members, clear=clear, hidden=hidden, ops=tuple(ops))


def find_faults(evidence: Evidence, known: Mapping[Signature, Sequence[Fault]]) -> list[Fault]:
    """For each of the signatures, which come with the faults that have it in other modules."""
    faults = []
    by_values = [key for key in known if key.about_values]
    for key, others in known.items():
        # One fault shows as zeros on some data and as a low PCC or NaN on other data.
        if keys := (by_values if key == by_values[0] else []) if key.about_values else [key]:
            members = np.sort(np.concatenate([evidence.failures[each] for each in keys]))
            faults.append(Fault(evidence, key, members, evidence.clear_of(key, members)).solved_like(others))
    faults = [part for fault in faults for each in _by_expectation(fault) for part in _by_symptom(each)]
    return [part for fault in _told_apart(faults) for part in _by_op(fault)]


def _by_symptom(fault: Fault) -> list[Fault]:
    """Only a rule that covers them says that two symptoms are one fault."""
    shown = ((key, np.intersect1d(each, fault.members)) for key, each in fault.evidence.failures.items())
    parts = [replace(fault, signature=key, members=members) for key, members in shown if len(members)]
    apart = [each for each in parts if fault.share_of(each) < 0.5]
    if len(parts) < 2 or not apart:
        return [fault]
    rest = np.setdiff1d(fault.members, np.concatenate([each.members for each in apart]))
    return [each.solved() for each in [*apart, replace(fault, members=rest)] if len(each.members)]


def _by_expectation(fault: Fault) -> list[Fault]:
    """Known failures that the rule of the new ones leaves out are another fault."""
    evidence = fault.evidence
    known = np.array([evidence.results[at].status == "XFAIL" for at in fault.members.tolist()])
    if (
        known.all()
        or not known.any()
        or not (new := replace(fault, members=fault.members[~known]).solved()).rule
    ):
        return [fault]
    ours = ~known | new.rule.covers(evidence.table, evidence.case_of[fault.members])
    if ours.all() or (
        fault.rule and len(fault.rule.conditions) <= len(new.rule.conditions) and not fault.errors(fault.rule)
    ):
        return [fault]
    return [replace(new, members=fault.members[ours]), replace(fault, members=fault.members[~ours]).solved()]


def unrelated_parts(fault: Fault) -> list[Fault]:
    """Faults with one symptom are found as the sides of one OR. Each part has a failure on record."""
    if fault.rule is None or len(rules := fault.rule.unrelated_parts()) < 2:
        return [fault]
    evidence, left, parts, unrecorded = fault.evidence, fault.members, [], []
    for rule in rules:
        ours = rule.covers(evidence.table, evidence.case_of[left])
        if ours.any():
            parts.append(replace(fault, members=left[ours], rule=rule))
        left = left[~ours]
        if not ours.any() and fault.finding:
            unrecorded.append(rule)
    if fault.finding:
        parts = [replace(each, finding=fault.finding._replace(others=tuple(unrecorded))) for each in parts]
    if len(left):
        parts.append(replace(fault, members=left, rule=None))
    tested = bool(fault.finding and fault.finding.trials)
    return [each if tested or len(each.failing) > 1 else replace(each, rule=None) for each in parts]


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
