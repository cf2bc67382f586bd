"""Groups of failures, each worded as a bug report."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from heapq import nsmallest
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct

from opsweep.analysis.signature import Signature, judged_by_pcc, quote
from opsweep.analysis.triage.evidence import OP
from opsweep.analysis.triage.faults import Fault
from opsweep.analysis.triage.features import ELEMENT_COUNT, UNSET, listing
from opsweep.analysis.triage.repeats import repeatability
from opsweep.analysis.triage.rules import Rule
from opsweep.analysis.triage.support import support_of
from opsweep.analysis.triage.wording import named_sizes
from opsweep.model import Result
from opsweep.model.failure import Symptom
from opsweep.query import result_record

_RELIABLE = 0.8
"""Under this precision, a title says "sometimes"."""
_NAMED, _SAMPLES = 4, 4
_INTERNAL = ("vector_ids", "branches", "samples", "happening")
_DOES: dict[Symptom, tuple[str, str]] = {
    "wrong_outputs": ("returns the wrong number of outputs", "return the wrong number of outputs"),
    "all_zero": ("returns all zeros", "return all zeros"),
    "wrong_shape": ("returns the wrong shape", "return the wrong shape"),
    "wrong_dtype": ("returns the wrong dtype", "return the wrong dtype"),
    "overwrote_input": ("overwrites an input", "overwrite an input"),
    "out_of_bounds": ("writes outside a tensor", "write outside a tensor"),
    "unwritten": ("leaves elements unwritten", "leave elements unwritten"),
    "stray_read": ("reads memory that holds no value", "read memory that holds no value"),
    "aliased_input": ("returns the memory of an input", "return the memory of an input"),
    "reused_result": ("reuses the memory of an earlier result", "reuse the memory of an earlier result"),
    "inaccurate": ("is inaccurate", "are inaccurate"),
    "non_finite": ("gives a wrong NaN or infinity", "give a wrong NaN or infinity"),
}
_SIGNAL = re.compile(r"\bSIG[A-Z0-9]+\b")

_ENOUGH_FOR_A_RULE = 4
"""Some rule fits any fewer results of one symptom, by chance."""


class Group(Struct, frozen=True):
    title: str
    count: int
    expected: int
    """How many of the failures are XFAIL."""
    rule: str | None
    """Where, in its modules, the fault shows. None if no rule fits."""
    params: tuple[str, ...]
    precision: float | None
    """The share that fails, of the cases where the rule holds."""
    recall: float | None
    """The share of the failing cases where it holds."""
    kind: str
    signature: str
    modules: tuple[str, ...]
    example: Result
    """The smallest failure for which the rule holds."""
    vector_ids: frozenset[str]
    happening: str
    """The title, without when or how often."""
    branches: tuple[tuple[str, Result], ...] = ()
    """Of a rule that is an OR, each alternative with an example."""
    samples: tuple[Result, ...] = ()
    """A few of the failures, taken at random."""
    symptoms: tuple[str, ...] = ()
    """Where one fault shows in several ways, a line for each."""
    repeatability: str = ""
    """`every seed`, `data-dependent` or `flaky`; empty if no vector ran twice."""
    repeats: str = ""
    """The evidence for that."""
    confirmed: bool = False
    """Whether the rule predicted new vectors that were made to break it. If not, it only fits."""
    evidence: str = ""
    """That in words, with the reason."""
    rivals: tuple[str, ...] = ()
    """Of a rule that only fits, others that fit as well."""
    cause: str | None = None
    explanation: str = ""
    """The cause in words, or why there is none."""

    def record(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in self.__struct_fields__ if name not in _INTERNAL}
        return fields | {"example": result_record(self.example), "vector_id": self.example.vector_id}


def percent(share: float) -> str:
    """Rounded down, so that only an exact rule reads as 100%."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


def describe(faults: Sequence[Fault]) -> Group:
    """One group for faults with one signature that all follow the rule of the first."""
    key, rule = faults[0].signature, faults[0].rule
    example, words = example_of(faults[0], rule), named_sizes(faults)
    failures = [fault.evidence.results[at] for fault in faults for at in fault.members.tolist()]
    weights = np.concatenate([fault.evidence.weights[fault.members] for fault in faults])
    text = precision = recall = None
    params: tuple[str, ...] = ()
    if rule:
        hits, misses, failing = np.sum([fault.tally(rule) for fault in faults], axis=0).tolist()
        misses += sum(fault.passing_within(rule) for fault in faults)
        text, params, precision, recall = words(rule), rule.params, hits / (hits + misses), hits / failing
        if ops := sorted({op for fault in faults for op in fault.ops}):
            scope = f"op is {listing(ops, 'or')}"
            text = f"{scope}, and {text if rule.conjunctive else f'({text})'}" if rule.clauses else scope
            params = ("op", *params)
    support = support_of(faults, words)
    subjects = sorted({name for fault in faults for name in _subjects(fault)})
    does = _does(key, example, failures)[len(subjects) > 1]
    subject = listing(subjects, "and", _NAMED)
    happening = f"{subject} {does}"
    is_scattered = precision is None and sum(len(fault.failing) for fault in faults) > 1
    if is_scattered or (precision is not None and precision < _RELIABLE and not support.confirmed):
        does = re.sub(r"^(is |are )?", r"\g<0>sometimes ", does)
    when = "" if not rule else f" when {words(rule)}" if rule.clauses else " on every vector"
    branches = [Rule.of([each], False) for each in rule.clauses] if rule and not rule.conjunctive else []
    verdict, repeats = repeatability(faults)
    return Group(
        title=f"{subject} {does}{when}",
        happening=happening,
        count=round(weights.sum()),
        expected=round(weights[[each.status == "XFAIL" for each in failures]].sum()),
        rule=text,
        params=params,
        precision=precision,
        recall=recall,
        kind=key.kind,
        signature=key.text,
        modules=tuple(sorted({fault.evidence.results[0].module for fault in faults})),
        example=example,
        vector_ids=frozenset(each.vector_id for each in failures),
        branches=tuple((words(each), example_of(faults[0], each)) for each in branches),
        samples=tuple(nsmallest(_SAMPLES, failures, key=attrgetter("vector_id", "repeat"))),
        symptoms=_symptoms(faults),
        repeatability=verdict,
        repeats=repeats,
        confirmed=support.confirmed,
        evidence=support.evidence,
        rivals=support.rivals,
    )


def _subjects(fault: Fault) -> list[str]:
    """The ops, or for a module that names none, the end of its own name."""
    evidence = fault.evidence
    leaf = evidence.results[0].module.rpartition(".")[2]
    ops = np.unique(evidence.ops(fault.failing)).tolist() if OP in evidence.table.columns else [UNSET]
    return [leaf if op == UNSET else op for op in ops]


def _does(key: Signature, example: Result, failures: Sequence[Result]) -> tuple[str, str]:
    """What goes wrong, said of one op and of several."""
    if key.kind == "timeout":
        return "hangs", "hang"
    if key.kind == "crash":
        how = found[0] if (found := _SIGNAL.search(example.message)) else quote(example.message)
        return f"crashes ({how})", f"crash ({how})"
    said, failure = f'"{quote(example.message)}"', example.failure
    if key.kind == "exception":
        return f"throws {said}", f"throw {said}"
    if failure is None or failure.symptom not in _DOES:
        return f"fails with {said}", f"fail with {said}"
    if failure.returned:
        return f"returns {failure.returned}, not a tensor", f"return {failure.returned}, not a tensor"
    inaccurate = (each for each in failures if each.failure and each.failure.symptom == "inaccurate")
    if failure.symptom == "inaccurate" and all(map(judged_by_pcc, inaccurate)):
        return "has low PCC", "have low PCC"
    return _DOES[failure.symptom]


def example_of(fault: Fault, rule: Rule | None) -> Result:
    evidence, table = fault.evidence, fault.evidence.table
    cases = evidence.case_of[fault.members]
    sizes = np.zeros(len(cases))
    for feature, column in table.columns.items():
        if feature.name.startswith(ELEMENT_COUNT) and not feature.form:
            sizes += np.array(column.values, float)[table.values(feature, cases)].clip(0)
    best = np.ones(len(cases), bool)
    for wanted in (
        rule.covers(table, cases) if rule else best,
        np.isin(fault.members, evidence.failures[fault.signature]),
    ):
        best = best & wanted if (best & wanted).any() else best
    # Results arrive in any order, and the example should not depend on it.
    smallest = (evidence.results[at] for at in fault.members[best & (sizes == sizes[best].min())].tolist())
    return min(smallest, key=lambda each: (each.vector_id, each.repeat, -each.time))


def _symptoms(faults: Sequence[Fault]) -> tuple[str, ...]:
    counts, rules = Counter[str](), {}
    for fault in faults if faults[0].signature.about_values else ():
        for key, members in fault.evidence.failures.items():
            if key.about_values and len(ours := np.intersect1d(members, fault.members)):
                counts[key.text] += round(fault.evidence.weights[ours].sum())
                if len(faults) == 1 and key != fault.signature and len(ours) >= _ENOUGH_FOR_A_RULE:
                    rest = np.setdiff1d(fault.failing, fault.evidence.cases(ours))
                    part = replace(fault, members=ours, clear=rest).solved()
                    if part.rule and part.rule.clauses and not part.errors(part.rule):
                        rules[key.text] = f", when {part.rule}"
    lines = tuple(f"{count:,}: {text}{rules.get(text, '')}" for text, count in counts.most_common())
    return lines if len(lines) > 1 else ()
