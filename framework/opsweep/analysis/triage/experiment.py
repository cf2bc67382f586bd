"""Testing a fault's rule on vectors that are made for the purpose, until it predicts them or time is up."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import product
from random import Random

import msgspec
import numpy as np

from opsweep.analysis.signature import Signature, quote, signature
from opsweep.analysis.triage.bands import find_bands
from opsweep.analysis.triage.evidence import OP, Data, Evidence
from opsweep.analysis.triage.faults import Fault, Finding
from opsweep.analysis.triage.probes import Probes, targets
from opsweep.analysis.triage.rivals import Gap, at_the_far_end, gaps, rivals_of, substitutes, tightened
from opsweep.analysis.triage.rules import Rule
from opsweep.analysis.triage.spans import Band
from opsweep.analysis.triage.table import Table
from opsweep.analysis.triage.variants import Variant, Variants
from opsweep.errors import OpsweepError
from opsweep.model import Result

Runner = Callable[[Sequence[tuple[str, int | None]]], Sequence[Result]]
"""Runs vectors, given as their `params` and perhaps a seed. It raises `OpsweepError` when it can't go on."""

MAX_TRIALS = 600
_ROUND = 36
_PREDICTIONS = 70
"""How many trials in a row a rule must predict, of those that were chosen after it was stated."""
_POOL = 300
_RECORD = 500
"""The most cases of each side that the search sees. The rule must then fit the others too."""
_REFUSALS = 3
"""Two rules are one if the op refuses this many vectors that would tell them apart."""
_WITNESSES = 3
_PATIENCE = 4
"""Rounds, after which no exact rule is expected any more."""


class _Stopped(OpsweepError):
    pass


def tested(fault: Fault, example: Result, run: Runner) -> Fault:
    """The fault with the rule that the trials leave, and what they showed."""
    experiment = _Experiment(fault, example, run)
    try:
        doubt = experiment.conduct()
    except OpsweepError as error:
        doubt = str(error).partition("\n")[0]
    return experiment.outcome(doubt)


class _Experiment:
    def __init__(self, fault: Fault, example: Result, run: Runner) -> None:
        self._as_recorded, evidence = fault, fault.evidence
        if OP in evidence.table.columns and len(evidence.table.columns[OP].values) > 1:
            fault = fault.within(np.unique(evidence.ops(fault.failing)).tolist())
        self._fault, self._example, self._run = fault, example, run
        shuffle = np.random.default_rng(0).permutation
        members = fault.members[np.unique(evidence.case_of[fault.members], return_index=True)[1]]
        clear = evidence.firsts[np.union1d(fault.clear, fault.hidden)]
        # Results arrive in any order, and the trials should not depend on it.
        sides = [sorted((evidence.results[at] for at in each), key=_identity) for each in (members, clear)]
        failing, passing = ([each[at] for at in shuffle(len(each))[:_RECORD]] for each in sides)
        self._cases, self._failed = failing + passing, [True] * len(failing) + [False] * len(passing)
        self._variants = [Variant.of(each.params) for each in self._cases]
        self._recorded, self._tried = len(self._cases), {each.params for each in self._variants}
        self._space, self._bands = Variants(list(self._variants)), list[Band]()
        self._signatures: Collection[Signature] = {signature(each) for each in failing}
        self._refusals, self._trials, self._rivals = Counter[str](), 0, list[Rule]()
        self._solve()

    def conduct(self) -> str:
        """Why the rule is not confirmed; empty if it is."""
        self._replay_the_example()
        predicted, inexact, planted = 0, 0, False
        while inexact < _PATIENCE:
            rule, before = self._now.rule, len(self._cases)
            if not planted and self._may_lie_in_the_values():
                planted = True
                self._look_for_bands()
            else:
                probes, disputed = self._choose(rule or Rule())
                # A small sweep of settings may have no vector left to try.
                if self._is_exact and not self._rivals and (predicted >= _needed(rule) or not probes):
                    return self._why_in_doubt(rule or Rule())
                if not probes or self._trials >= MAX_TRIALS:
                    break
                refused = {params for params, result in self._try(probes).items() if self._is_refusal(result)}
                self._refusals.update(key for key, some in disputed.items() if refused.issuperset(some))
            self._solve()
            trials = np.arange(before, len(self._cases))
            right = rule and _alike(rule, self._now.rule) and not np.isin(self._wrong_by(rule), trials).any()
            predicted = predicted + len(np.setdiff1d(trials, self._now.hidden)) if right else 0
            inexact = 0 if self._is_exact else inexact + 1
        return "the trials did not settle it"

    def _replay_the_example(self) -> None:
        (again,) = self._run([(self._example.params, self._example.data_seed)])
        if again.status == "NOT_RUN":
            raise _Stopped(f"the example can't be run here: {quote(again.message, 200)}")
        if again.arch != self._example.arch:
            raise _Stopped(
                f"the failures were on {self._example.arch or 'unknown hardware'}, which is not at hand"
            )
        if not self._verdict(again):
            now = "fails in another way" if again.failed else "passes"
            raise _Stopped(f"the example {now} when it is run again by itself")

    def _verdict(self, result: Result) -> bool | None:
        """Whether it shows the fault; None if it can't tell."""
        if not result.failed:
            return None if result.status == "NOT_RUN" else False
        theirs, ours = signature(result), self._fault.signature
        if theirs in self._signatures or (theirs.about_values and ours.about_values):
            return True
        return False if theirs.finished and not ours.finished else None

    def _is_refusal(self, result: Result) -> bool:
        """An error that the record has is another fault, which hides the answer."""
        if result.kind == "exception":
            return self._verdict(result) is None and signature(result) not in self._fault.evidence.failures
        return result.kind in ("invalid", "unsupported", "module")

    def _try(self, variants: Sequence[Variant]) -> dict[str, Result]:
        results = self._run([(each.params, None) for each in variants])
        self._trials += len(results)
        for variant, result in zip(variants, results, strict=True):
            self._tried.add(result.params)
            if (verdict := self._verdict(result)) is not None:
                self._cases.append(result)
                self._variants.append(Variant(variant.frame, variant.parts))
                self._failed.append(verdict)
        return {each.params: each for each in results}

    def _fails(self, variant: Variant) -> bool | None:
        return self._verdict(self._try([variant])[variant.params])

    def _solve(self) -> None:
        """Over the record and the trials together."""
        cases = [msgspec.structs.replace(each, vector_id=str(at)) for at, each in enumerate(self._cases)]
        evidence, failed = Evidence(cases, np.ones(len(cases)), self._bands), np.array(self._failed)
        evidence.usual_data = self._fault.evidence.usual_data
        self._now = Fault(
            evidence, self._fault.signature, np.flatnonzero(failed), np.flatnonzero(~failed)
        ).solved()
        self._is_hidden = bool(self._hiding())

    def _wrong_by(self, rule: Rule) -> np.ndarray:
        now, table = self._now, self._now.evidence.table
        return np.union1d(
            now.failing[~rule.covers(table, now.failing)], now.clear[rule.covers(table, now.clear)]
        )

    @property
    def _is_exact(self) -> bool:
        return self._now.rule is not None and not len(self._wrong_by(self._now.rule))

    def _hiding(self) -> set[Data]:
        """The ranges that pass where the rule holds."""
        now = self._now
        hidden = now.hidden[~now.proves_nothing[now.hidden]]
        hidden = hidden[now.rule.covers(now.evidence.table, hidden)] if now.rule else hidden[:0]
        return {now.evidence.data[at] for at in hidden.tolist()}

    def _why_in_doubt(self, rule: Rule) -> str:
        if any(each.is_open_ended for each in rule.conditions):
            return "it lists values, and others may belong in the list"
        now = self._now
        steady = ~now.evidence.is_a_matter_of_luck & (now.evidence.has_usual_data | (not self._is_hidden))
        # An infinity or NaN spreads, and then hides a fault on some draws.
        steady &= [all(span.is_finite for span in each) for each in now.evidence.data]
        failures = (self._cases[at].failure for at in now.failing[steady[now.failing]].tolist())
        if any(each and each.call for each in failures):
            return "some vectors fail only on a later call, so data or state decides too"
        evidence = self._fault.evidence
        if all(self._is_here(evidence.results[at]) for at in self._fault.members):
            return ""
        return f"the trials ran on {self._example.backend} ({self._example.arch}) alone"

    def _is_here(self, result: Result) -> bool:
        return (result.backend, result.arch) == (self._example.backend, self._example.arch)

    def _parents(self, rows: np.ndarray) -> list[Variant]:
        here = [at for at in rows.tolist() if self._is_here(self._cases[at])]
        usual = [at for at in here if self._now.evidence.has_usual_data[at]] if self._is_hidden else []
        return [self._variants[at] for at in usual or here]

    def _may_lie_in_the_values(self) -> bool:
        ranges = {each.path for each in self._variants[0].places("range")}
        named = ranges.intersection((self._now.rule or Rule()).params)
        return bool(self._trials and ranges and (named or not self._is_exact))

    def _look_for_bands(self) -> None:
        roomy = self._parents(self._now.failing)
        roomy.sort(key=lambda each: abs(math.log2(max(each.elements, 1) / 2048)))
        passing, seen = self._parents(self._now.clear), set[str]()
        for failing in roomy:
            for place in failing.places("range"):
                bad = {repr(each.parts.get(place)) for each in roomy}
                alike = [
                    each for each in passing if place in each.parts and repr(each.parts[place]) not in bad
                ]
                alike = [each for each in alike if each.format(place) == failing.format(place)] or alike
                spans = Counter(
                    span.drawn.value for each in alike if (span := each.span(place)) and not span.specials
                )
                if not spans or len(seen) >= 4 or (key := f"{place} {failing.parts[place]}") in seen:
                    continue
                seen.add(key)
                harmless = spans.most_common(1)[0][0]
                if bands := find_bands(self._fails, failing, place, harmless):
                    self._bands, self._space.plantings = bands, [(place, harmless, each) for each in bands]
                    return

    def _pool(self, rule: Rule, open_gaps: Sequence[Gap]) -> list[Variant]:
        now, space, random = self._now, self._space, self._space.random
        table, rows = now.evidence.table, np.concatenate([now.failing, now.clear])
        close = [rows[rule.hinges_on(each, table, rows)] for each in rule.conditions]
        groups = [
            now.failing,
            now.failing,
            now.clear,
            self._wrong_by(rule) if now.rule else now.failing,
            *close,
        ]
        families = [each for each in map(self._parents, groups) if each]
        pool = [
            space.near(
                _smaller(random, random.choice(families)),
                random.choice([1, 1, 1, 2, 3, 5]) if now.rule else 1,
            )
            for _ in range(_POOL)
        ]
        for gap in open_gaps:
            feature = gap.condition.feature
            decisive = rows[rule.hinges_on(gap.condition, table, rows)]
            values = np.array(table.columns[feature].values, float)[table.values(feature, decisive)]
            ends = [at for end in gap.ends for at in np.flatnonzero(values == end)[-2:].tolist()]
            for at in ends + random.choices(range(len(values)), k=4):
                for parent in self._parents(decisive[at : at + 1]) if 0 < abs(values[at]) < math.inf else ():
                    for target in targets(gap):
                        pool += map(space.allowed, space.scaled(parent, target / values[at], feature.params))
        if self._is_hidden:  # a pass on other ranges would prove nothing
            usual = {self._variants[at].ranges for at in np.flatnonzero(now.evidence.has_usual_data).tolist()}
            pool = [each for each in pool if each and each.ranges in usual]
        fresh = {each.params: each for each in pool if each}
        return [each for params, each in fresh.items() if params not in self._tried]

    def _choose(self, rule: Rule) -> tuple[list[Variant], dict[str, list[str]]]:
        """The next trials, and for each question that is still open, the ones that would answer it."""
        now = self._now
        table, rows = now.evidence.table, np.concatenate([now.failing, now.clear])
        open_gaps = [each for each in gaps(table, rows, rule) if each.is_open] if self._is_exact else []
        pool = self._pool(rule, open_gaps)
        made = [msgspec.structs.replace(self._example, params=each.params) for each in pool]
        cases = self._cases + made
        probes = Probes(Table(cases, self._bands), len(self._cases), [each.doubtful for each in pool], rule)
        questions = [(at_the_far_end(rule, each), probes.within(each)) for each in open_gaps]
        for rival in substitutes(table, rows, rule) if self._is_exact else ():
            if self._refusals[str(rival)] < _REFUSALS and len(probes.picked) < 2 * _ROUND:
                questions.append((rival, probes.against(rival)))
        self._rivals = [rival for rival, picked in questions if picked]
        probes.fill(_ROUND)
        disputed = {str(rival): [cases[at].params for at in picked] for rival, picked in questions if picked}
        return [pool[at - len(self._cases)] for at in probes.picked], disputed

    def outcome(self, doubt: str) -> Fault:
        if not self._trials:
            return replace(self._as_recorded, finding=Finding(doubt=doubt))
        self._solve()
        now, rule, between = self._now, self._now.roughly().rule, []
        rows = np.concatenate([now.failing, now.clear])
        for gap in list(gaps(now.evidence.table, rows, rule)) if rule and self._is_exact else ():
            rule = rule and tightened(rule, gap)
            if gap.is_open or float in map(type, gap.ends):
                between.append(gap)
        recorded = Evidence(self._fault.evidence.results, self._fault.evidence.weights, self._bands)
        fault = replace(self._fault, evidence=recorded, rule=rule)
        if (hiding := self._hiding()) and rule:  # the search saw only a sample of the record
            passing = np.union1d(fault.clear, fault.hidden)
            passing = passing[rule.covers(recorded.table, passing) & ~recorded.has_usual_data[passing]]
            hiding |= {recorded.data[at] for at in passing[~fault.proves_nothing[passing]].tolist()}
        fault = fault.excusing(hiding)
        if rule and len(wrong := self._wrong_by(rule)):
            doubt = f"it is wrong for {len(wrong):,} of {len(self._cases):,} vectors"
        elif not doubt and fault.errors(rule):
            doubt = f"it is wrong for {fault.errors(rule):,.0f} vectors on record"
        rivals = rivals_of(now.evidence.table, rows, rule) if rule and doubt else []
        finding = Finding(self._trials, doubt, tuple(rivals), tuple(between), tuple(hiding))
        return replace(fault, finding=finding._replace(witnesses=self._witnesses(rule or Rule())))

    def _witnesses(self, rule: Rule) -> tuple[Result, ...]:
        """Some failures, and on each side of each condition, the outermost cases that it alone decides."""
        now, table = self._now, self._now.evidence.table
        usable = np.array([self._is_here(each) and each.data_seed is not None for each in self._cases])
        passed = np.array([not each.failed for each in self._cases])
        failing, passing = now.failing[usable[now.failing]], now.clear[(usable & passed)[now.clear]]
        chosen = failing[:: len(failing) // _WITNESSES + 1].tolist()
        for condition, side in product(rule.conditions, (failing, passing)):
            if len(rows := side[rule.hinges_on(condition, table, side)]):
                values = table.values(condition.feature, rows)
                chosen += [rows[values.argmin()], rows[values.argmax()]]
        return tuple(self._cases[at] for at in dict.fromkeys(chosen))


def _needed(rule: Rule | None) -> int:
    """Enough conditions can mimic any fault for a while, so a longer rule must predict more."""
    return _PREDICTIONS + _ROUND * max(0, len(rule.conditions) - 2) if rule else _PREDICTIONS


def _identity(result: Result) -> tuple[str, str, str]:
    return result.vector_id, result.backend, result.arch


def _smaller(random: Random, variants: Sequence[Variant]) -> Variant:
    return min(random.choices(variants, k=2), key=lambda each: max(each.elements, 4096))


def _alike(one: Rule, other: Rule | None) -> bool:
    """But for where their thresholds lie."""
    return other is not None and [each.feature for each in one.conditions] == [
        each.feature for each in other.conditions
    ]
