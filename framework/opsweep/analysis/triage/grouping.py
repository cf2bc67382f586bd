"""From results to groups, across modules."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from opsweep import query
from opsweep.analysis.signature import FAILED, Signature, signature
from opsweep.analysis.triage.faults import Evidence, Fault, find_faults
from opsweep.analysis.triage.groups import Group, describe
from opsweep.analysis.triage.rules import Rule
from opsweep.errors import InputError
from opsweep.model import PASSES, Result, Selection
from opsweep.store import Store

MAX_SIGNATURES = 30
"""For one module. Messages that all differ would otherwise take a search each."""
_RULES_TRIED = 12
_PREFIXES = [f"{number:02x}" for number in range(256)]


class Triage(Struct, frozen=True):
    groups: tuple[Group, ...]
    """Largest first."""
    failures: int
    passes: int
    left_out: int = 0
    """Failures that are in none of these groups."""
    sampled: bool = False
    """Only part of the results was read, so the groups' counts are estimates."""


def triage(results: Iterable[Result], *, limit: int | None = None) -> Triage:
    """Group the failures, XFAIL included, and find each group's rule. `limit` keeps the largest groups."""
    ran = [each for each in results if each.status != "NOT_RUN"]
    groups, failures = _groups(ran, {}, limit), sum(each.failed for each in ran)
    return _summed(groups[:limit], failures, len(ran) - failures)


def triage_store(
    store: Store, selection: Selection, *, limit: int | None = None, most: int | None = None
) -> Triage:
    """Triage what a selection stands for. With `most`, about that many results are read at most.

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

    results: list[Result] = []
    weights: dict[bool, float] = {}
    chosen = replace(chosen, modules=tuple(failing))
    if wide.where:
        results = [each for each in query.results(store, wide) if each.module in failing]
    for statuses in () if wide.where else (FAILED, PASSES):
        total = sum(each.results for each in counted if each.module in failing and each.status in statuses)
        # Ids are hashes, so those with some prefixes are a fair sample.
        taken = 256 if not most or picked else min(256, math.ceil(128 * most / max(total, 1)))
        prefixes = tuple(_PREFIXES[:taken]) if taken < 256 else ()
        read = list(store.results(replace(chosen, statuses=statuses, vector_ids=prefixes)))
        results += read
        if prefixes and read:
            weights[statuses is FAILED] = total / len(read)
    groups = _groups(
        [each for each in results if each.status != "NOT_RUN"], weights, None if picked else limit
    )
    if picked:
        wanted = {(each.vector_id, signature(each).kind) for each in picked}
        groups = [each for each in groups if any((id, each.kind) in wanted for id in each.vector_ids)]
        failures = sum(each.count for each in groups)
    return replace(_summed(groups[:limit], failures, passes), sampled=bool(weights))


def _summed(groups: list[Group], failures: int, passes: int) -> Triage:
    return Triage(tuple(groups), failures, passes, max(0, failures - sum(each.count for each in groups)))


def _groups(results: list[Result], weights: Mapping[bool, float], limit: int | None) -> list[Group]:
    """`weights` says how many results a failure (True) or a pass (False) stands for, if more than one."""
    by_module: dict[str, list[Result]] = {}
    for each in results:
        by_module.setdefault(each.module, []).append(each)
    failures = {name: sum(each.failed for each in found) for name, found in by_module.items()}
    names = sorted((name for name in by_module if failures[name]), key=lambda name: (-failures[name], name))
    alike: defaultdict[Signature, list[list[Fault]]] = defaultdict(list)
    # A bounded answer leaves the modules with the fewest failures unread.
    for name in names[: limit and max(100, 4 * limit)]:
        found = by_module[name]
        each_weight = [weights.get(each.failed, 1) for each in found] if weights else np.ones(len(found))
        evidence = Evidence(found, np.asarray(each_weight, float))
        sizes = Counter({key: len(members) for key, members in evidence.failures.items()})
        keys = [key for key, _ in sizes.most_common(limit or MAX_SIGNATURES)]
        known = {key: [faults[0] for faults in _likeliest(alike[key])] for key in keys}
        for fault in find_faults(evidence, known):
            _file(fault, alike[fault.signature])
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
        if comparable and fault.errors(first.rule) <= errors:
            faults.append(fault)
            return
    groups.append([fault])
