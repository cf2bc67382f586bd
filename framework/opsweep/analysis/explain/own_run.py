"""Explaining a module that has its own `run`, and so keeps its tensors to itself."""

from itertools import pairwise
from typing import get_args

import torch
from msgspec.structs import replace

from opsweep.analysis.explain import conclusions
from opsweep.analysis.explain.evidence import Evidence, stage
from opsweep.analysis.explain.records import Cause, Explanation, Stage
from opsweep.analysis.explain.regions import whole_regions
from opsweep.analysis.sequences import is_alike
from opsweep.comparison import Scene, elementwise_errors, judge
from opsweep.formats import FORMATS
from opsweep.model import Comparison, Result, Task
from opsweep.model.outcome import PASSES, Source
from opsweep.runner import Executor

_SOURCES: tuple[Source, ...] = get_args(Source)
_OPAQUE = "Its `run` holds the kernel, the reference and the check, and which is at fault can't be told."


def with_a_stand_in(executor: Executor, task: Task, result: Result) -> Explanation:
    """Run the module on the stand-in for a perfect kernel, letting in one source of error after another."""
    backend, happened = executor.backend, conclusions.what_happened(result)
    is_own = result.backend == backend.name
    if is_own and conclusions.ends_its_worker(result):
        return Explanation("unknown", "No kernel ran.", None, notes=(happened,), reproduced=None)

    def run(count: int, fused: bool = False) -> Result:
        backend.model_only(frozenset(_SOURCES[:count]), fused)
        return executor.run(task)

    perfect, composites = run(len(_SOURCES)), backend.composites()
    if perfect.kind == "module" or (perfect.failed and not _is_about_values(perfect)):
        if conclusions.has_same_words(result, perfect):
            return conclusions.module_at_fault(perfect.message)
    elif is_own and not is_alike(result, perfect):
        return conclusions.disagreeing(result, perfect)
    if perfect.status not in PASSES and not _is_about_values(perfect):
        summary = f"{backend.name} can't stand in for a perfect kernel: {conclusions.first_line(perfect)}"
        return Explanation("unknown", summary, None, notes=(happened,), reproduced=None)
    if not _is_about_values(result):
        return replace(conclusions.gave_no_values(not perfect.failed, happened), reproduced=None)
    runs = [*map(run, range(len(_SOURCES))), perfect]
    stages = [Stage(name, not each.failed, each.pcc) for name, each in zip(_SOURCES, runs[1:], strict=True)]
    fused = not run(len(_SOURCES), True).failed if composites and perfect.failed else None
    if not perfect.failed:
        found = conclusions.kernel_at_fault(happened)
    # A reference that is taken from the stored inputs fits only once they are rounded.
    elif runs[0].failed and runs[1].failed and _loss(runs[1]) <= _loss(runs[0]):
        summary = "The module's check fails even on exact values, so it or the op's golden function is wrong."
        found = Explanation("unknown", summary, False, notes=(runs[0].message,))
    elif conclusions.is_far_worse(result.pcc, perfect.pcc):
        found = conclusions.both_fail(fused)
    else:
        found = conclusions.format_at_fault(_source(runs), _coarsest(result.params), fused, composites)
    return replace(found, stages=(*stages, Stage("kernel", False, result.pcc)), reproduced=is_own or None)


def _is_about_values(result: Result) -> bool:
    return result.failed and (result.kind == "mismatch" or result.message.startswith("AssertionError"))


def _source(runs: list[Result]) -> Cause:
    """Padding is the cause only if the result passes without it, as for a module without `run`."""
    if not runs[2].failed:
        return "padding"
    inputs, outputs = (_loss(after) - _loss(before) for before, after in pairwise(runs[:3]))
    return "input_rounding" if runs[1].failed and inputs >= outputs else "output_rounding"


def _coarsest(params: str) -> str:
    named = [form for form in FORMATS.values() if form.is_float and form.name in params.lower()]
    return max(named, key=lambda form: form.eps).name if named else "a narrow format"


def _loss(result: Result) -> float:
    """How far the PCC is from 1. Without a PCC, a failure is all the way."""
    return float(result.failed) if result.pcc is None or result.pcc != result.pcc else 1 - result.pcc


def with_its_comparison(executor: Executor, task: Task, result: Result) -> Explanation:
    """Watch the module's calls of `opsweep.compare`, which see its reference and its result."""
    happened = conclusions.what_happened(result)
    if conclusions.ends_its_worker(result):
        return Explanation("unknown", _OPAQUE, None, notes=(happened,), reproduced=None)
    replayed = executor.run(task)
    if not is_alike(result, replayed):
        return conclusions.disagreeing(result, replayed)
    for verdict, scene in executor.compared:
        if replayed.kind == "mismatch" or verdict.message in replayed.message:
            if scene is None:
                return conclusions.gave_no_values(True, f"Its result is malformed: {verdict.message}")
            return _from_comparison(scene, verdict)
    if replayed.kind == "mismatch":
        advice = "It checks the result by itself. Have it return opsweep.compare(...), which can be watched."
        return Explanation("unknown", _OPAQUE, None, notes=(happened, advice))
    slip = conclusions.slip_of_the_module(executor.error, executor.load(result.module).module)
    return slip or Explanation("unknown", _OPAQUE, None, notes=(happened,))


def _from_comparison(scene: Scene, outcome: Comparison) -> Explanation:
    form, expected, rounding, inputs = scene.form, scene.expected, scene.rounding, scene.named_inputs()
    floor = torch.from_numpy(elementwise_errors(expected, scene.actual, form, rounding).floor)
    perfect = judge(replace(scene, actual=floor)) if form.is_float else Comparison(True)
    evidence = Evidence(form, rounding, expected, expected, floor, floor, scene.actual, inputs)
    _, stored, _, kernel = evidence.changes()
    if perfect.passed:
        found = conclusions.truncates(form.name) if evidence.is_truncated() else conclusions.kernel_at_fault()
    elif evidence.kernel_is_worse():
        found = conclusions.both_fail(None)
    else:
        found = conclusions.format_at_fault("output_rounding", form.name)
    seen = evidence.findings(
        "output_rounding" if found.cause == "output_rounding" else "kernel", scene.criteria
    )
    seen["notes"] += found.notes
    if not evidence.inputs:
        seen["worst"] = tuple(replace(each, regions=whole_regions(inputs)) for each in seen["worst"])
    stages = stage("output_rounding", perfect, stored), stage("kernel", outcome, kernel)
    return replace(found, stages=stages, **seen)
