"""How far a group's rule can be trusted, in words."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from opsweep.analysis.triage.faults import Fault, Finding
from opsweep.analysis.triage.features import listing
from opsweep.analysis.triage.rivals import rivals_of
from opsweep.analysis.triage.rules import Rule
from opsweep.analysis.triage.wording import Words

_RIVALS = 3
_MODULES = 30
"""How many of a group's modules a rival is checked on."""


class Support(NamedTuple):
    confirmed: bool
    evidence: str
    rivals: tuple[str, ...] = ()


def support_of(faults: Sequence[Fault], words: Words) -> Support:
    """Of the first fault's rule, for them all."""
    first, rule = faults[0], faults[0].rule
    finding = first.finding or Finding()
    trials = sum(each.finding.trials for each in faults if each.finding)
    if rule is None:
        if finding.trials:
            return Support(False, f"no rule fits the record and {trials:,} trials")
        why = "one failure gives no rule" if len(first.failing) == 1 else "no rule fits the record"
        return Support(False, f"{why}, and {finding.doubt}" if finding.doubt else why)
    more = [f"trials also fail when {words(each)}" for each in finding.others]
    sure = [each for each in faults if each.finding and not each.finding.doubt]
    if len(sure) == len(faults):
        return Support(True, "; ".join([f"confirmed by {trials:,} trials", *_provisos(first, rule), *more]))
    if finding.doubt:
        evidence = f"only fits the record{f' and {trials:,} trials' if trials else ''}: {finding.doubt}"
    elif sure:
        modules = sorted({each.evidence.results[0].module for each in sure})
        evidence = f"only fits the record: {trials:,} trials confirm it in {listing(modules, 'and', 4)} alone"
    else:
        evidence = "only fits the record: no experiment was made"
    others: Sequence[Rule] = finding.rivals
    if not finding.trials:
        others = rivals_of(first.evidence.table, np.concatenate([first.failing, first.clear]), rule)
    parts = (part for each in others for part in each.unrelated_parts() if _overlaps(first, part))
    named = {words(each): each for each in parts if words(each) != words(rule)}
    fitting = (
        text for text, each in named.items() if all(_fits(fault, each, rule) for fault in faults[:_MODULES])
    )
    return Support(False, "; ".join([evidence, *more]), tuple(islice(fitting, _RIVALS)))


def _overlaps(fault: Fault, rule: Rule) -> bool:
    return bool(rule.covers(fault.evidence.table, fault.failing).any())


def _fits(fault: Fault, rival: Rule, rule: Rule) -> bool:
    return fault.errors(rival) <= fault.errors(rule)


def _provisos(fault: Fault, rule: Rule) -> list[str]:
    assert fault.finding
    features = {each.feature for each in rule.conditions}
    gaps = [each.ends for each in fault.finding.gaps if each.condition.feature in features]
    said = [f"the threshold lies between {low:,} and {high:,}" for low, high in gaps]
    if hiding := sorted(
        {" with ".join(map(str, each)) for each in fault.finding.hiding}, key=lambda x: (len(x), x)
    ):
        said.append(f"some data hides it: {listing(hiding, 'and', 3)}")
    return said
