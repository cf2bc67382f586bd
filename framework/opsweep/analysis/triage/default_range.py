"""Where only some of a module's vectors state a range, the one that the others are drawn from."""

import json
from dataclasses import replace
from typing import Any

import msgspec

from opsweep.analysis.triage.evidence import Evidence
from opsweep.analysis.triage.faults import Fault
from opsweep.analysis.triage.variants import Variant
from opsweep.isolation import Template, call
from opsweep.model import Result
from opsweep.modules import SweepFolder, load_sweep
from opsweep.runner.executor import SETUP_TIMEOUT
from opsweep.values import dumps


def with_default_range(fault: Fault, template: Template, folder: SweepFolder) -> Fault:
    """The fault as if each vector stated its range, so that a rule can speak of all their values."""
    evidence = fault.evidence
    codes, spans = evidence.table.parts("ranges")
    if {tuple(each) for each in spans} != {(), ("range",)}:
        return fault
    lacking = (
        evidence.results[at] for at, code in zip(evidence.firsts, codes, strict=True) if not spans[code]
    )
    by_op = {_op(each): each for each in lacking}
    found = call(template, _default_ranges, folder, list(by_op.values()), timeout=SETUP_TIMEOUT)
    defaults = dict(zip(by_op, found, strict=True))

    def stated(result: Result) -> Result:
        variant = Variant.of(result.params)
        if variant.places("range") or (default := defaults.get(_op(result))) is None:
            return result
        params = json.dumps(variant.frame | {"range": default}, separators=(",", ":"))
        return msgspec.structs.replace(result, params=params)

    return replace(fault, evidence=Evidence(list(map(stated, evidence.results)), evidence.weights)).solved()


def _op(result: Result) -> str:
    return repr(json.loads(result.params).get("op"))


def _default_ranges(folder: SweepFolder, results: list[Result]) -> list[Any]:
    """As stored JSON; None where the module makes the tensors, or the operands' ranges differ."""
    from opsweep import trial

    sweep, found = load_sweep(folder, results[0].module), list[Any]()
    if not sweep.declarative or hasattr(sweep.module, "inputs"):
        return [None] * len(results)
    for result in results:
        slots = trial.plan(sweep.values(result.params), 0, sweep.module).operands
        ranges = {dumps(each.range.value) for each in slots if each.range}
        found.append(json.loads(ranges.pop()) if len(ranges) == 1 else None)
    return found
