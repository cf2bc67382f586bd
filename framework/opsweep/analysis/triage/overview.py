"""From results to groups, across modules."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.signature import FAILED, Signature, signature
from opsweep.analysis.triage.evidence import Evidence
from opsweep.analysis.triage.faults import Fault, find_faults, unrelated_parts
from opsweep.analysis.triage.groups import Group, describe
from opsweep.analysis.triage.rules import Rule
from opsweep.errors import InputError
from opsweep.model import PASSES, Result, Selection
from opsweep.store import Store

MAX_SIGNATURES = 30
"""For one module. Messages that all differ would otherwise take a search each."""
_RULES_TRIED = 12
Tester = Callable[[Fault], list[Fault]]
"""Puts a fault's rule to the test, by running its module. That may show it to be several faults."""
_Weighted = tuple[list[Result], list[float]]


class Triage(Struct, frozen=True):
    groups: tuple[Group, ...]
    """Largest first."""
    failures: int
    passes: int
    left_out: int = 0
    """Failures that are in none of these groups."""
    sampled: bool = False
    """The results were a sample, so the counts are estimates."""


def triage(
    results: Iterable[Result],
    *,
    limit: int | None = None,
    weights: Sequence[float] | None = None,
    test: Tester | None = None,
) -> Triage:
    """Group the failures, XFAIL included, and find each group's rule. `limit` keeps the largest groups.

    For a sample, `weights` says how many results each one stands for.
    """
    by_module: defaultdict[str, _Weighted] = defaultdict(lambda: ([], []))
    failures, passes = defaultdict[str, float](float), 0.0
    for each, weight in zip(results, repeat(1.0) if weights is None else weights, strict=weights is not None):
        if each.status == "NOT_RUN":
            continue
        found, theirs = by_module[each.module]
        found.append(each)
        theirs.append(weight)
        if each.failed:
            failures[each.module] += weight
        else:
            passes += weight
    names = sorted(failures, key=lambda name: (-failures[name], name))
    # A bounded answer leaves the modules with the fewest failures unread.
    groups = _groups([by_module[name] for name in names[: limit and max(100, 4 * limit)]], limit, test)
    summed = _summed(groups[:limit], round(sum(failures.values())), round(passes))
    return replace(summed, sampled=weights is not None and max(weights, default=1) > 1)


def triage_store(
    store: Store, selection: Selection, *, limit: int | None = None, test: Tester | None = None
) -> Triage:
    """Triage what a selection stands for. Only the modules with a failure are read.

    A selection by vector, seed, status, kind or metric picks groups. Their rules still rest on the passes.
    """
    wide = replace(selection, vector_ids=(), data_seed=None, statuses=(), kinds=(), thresholds=())
    picked = None
    if wide != selection:
        picked = [each for each in query.results(store, selection) if each.failed]
        # A seed finds results that later ones have replaced.
        wide = replace(wide, all=wide.all or selection.data_seed is not None)
    counted = query.counts(store, wide)
    failures, passes = (
        sum(each.results for each in counted if each.status in some) for some in (FAILED, PASSES)
    )
    if not failures + passes:
        why = "none of the selected vectors ran" if counted else "no result matches"
        raise InputError(f"nothing to triage: {why} in {store.url}")
    failing = {each.module for each in (counted if picked is None else picked) if each.status in FAILED}
    if not failing or not (chosen := query.resolve(store, wide)):
        return Triage((), 0, passes)

    read = (
        query.results(store, wide) if wide.where else store.results(replace(chosen, modules=tuple(failing)))
    )
    results = (each for each in read if each.module in failing)
    wanted = {(each.vector_id, signature(each).kind) for each in picked or ()}

    def test_if_wanted(fault: Fault) -> list[Fault]:
        ids = (fault.evidence.results[at].vector_id for at in fault.members)
        is_wanted = not picked or any((each, fault.signature.kind) in wanted for each in ids)
        return test(fault) if test and is_wanted else [fault]

    groups = list(triage(results, limit=None if picked else limit, test=test_if_wanted).groups)
    if picked:
        groups = [each for each in groups if any((id, each.kind) in wanted for id in each.vector_ids)]
        failures = sum(each.count for each in groups)
    return _summed(groups[:limit], failures, passes)


def _summed(groups: list[Group], failures: int, passes: int) -> Triage:
    return Triage(tuple(groups), failures, passes, max(0, failures - sum(each.count for each in groups)))


def _groups(modules: list[_Weighted], limit: int | None, test: Tester | None) -> list[Group]:
    alike: defaultdict[Signature, list[list[Fault]]] = defaultdict(list)
    for results, weights in modules:
        evidence = Evidence(results, np.array(weights, float))
        sizes = Counter({key: len(members) for key, members in evidence.failures.items()})
        keys = [key for key, _ in sizes.most_common(max(limit or 0, MAX_SIGNATURES))]
        known = {key: [faults[0] for faults in _likeliest(alike[key])] for key in keys}
        found = sorted(find_faults(evidence, known), key=lambda each: -len(each.members))
        for fault in chain.from_iterable(map(test, found)) if test else found:
            fault = fault if fault.finding and fault.finding.trials else fault.roughly()
            for part in map(Fault.by_its_main_symptom, unrelated_parts(fault)):
                _file(part, alike[part.signature])
    groups = [describe(faults) for each in alike.values() for faults in each]
    return sorted(groups, key=lambda each: (-each.count, each.title))


def _likeliest(groups: list[list[Fault]], rule: Rule | None = None) -> list[list[Fault]]:
    return sorted(groups, key=lambda faults: (faults[0].rule != rule, -len(faults)))[:_RULES_TRIED]


def _file(fault: Fault, groups: list[list[Fault]]) -> None:
    """Join the faults of other modules and ops, where their rule does as well as the fault's own."""
    errors = fault.errors(fault.rule)
    for faults in _likeliest(groups, fault.rule):
        first = faults[0]
        comparable = (first.rule is None, not first.ops) == (fault.rule is None, not fault.ops)
        # A rule that trials support gives way to no other.
        if fault.finding and fault.finding.trials and str(fault.rule) != str(first.rule):
            continue
        # Without a rule, only a message can say that two ops or modules have one fault.
        if (
            comparable
            and (first.rule or not fault.signature.about_values)
            and fault.errors(first.rule) <= errors
        ):
            faults.append(fault)
            return
    groups.append([fault])
