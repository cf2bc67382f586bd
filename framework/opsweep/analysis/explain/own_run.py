"""Explaining a module that has its own `run`, and so keeps its tensors to itself."""

from itertools import pairwise
from typing import get_args

import torch
from msgspec.structs import replace

from opsweep.analysis.explain.evidence import Evidence
from opsweep.analysis.explain.records import Cause, Explanation, Stage, disagreeing, how_it_ends, summarise
from opsweep.comparison import Scene, elementwise_errors, judge
from opsweep.errors import InputError
from opsweep.formats import FORMATS
from opsweep.model import Comparison, Result, Task
from opsweep.model.outcome import Source
from opsweep.runner import Executor

_SOURCES: tuple[Source, ...] = get_args(Source)


def what_happened(result: Result) -> str:
    verb = {"crash": "crashed", "timeout": "hung"}.get(result.kind or "", "raised")
    return f"It {verb}: {result.message.strip().partition(chr(10))[0]}"


def with_a_stand_in(executor: Executor, task: Task, result: Result) -> Explanation:
    """Run the module on the stand-in for a perfect kernel, letting in one source of error after another."""
    runs = []
    for count in range(len(_SOURCES) + 1):
        executor.backend.model_only(frozenset(_SOURCES[:count]))
        runs.append(executor.run(task))
        if runs[-1].status == "NOT_RUN":
            raise InputError(
                f"{executor.backend.name} can't stand in for a perfect kernel: {runs[-1].message}"
            )
    perfect = runs[-1]
    if result.kind != "mismatch":
        passes = not perfect.failed
        return Explanation(
            "kernel", summarise("kernel", "", passes or None), passes, notes=(what_happened(result),)
        )
    if result.backend == executor.backend.name and not perfect.failed:
        return disagreeing("passes now")
    stages = [Stage(name, not each.failed, each.pcc) for name, each in zip(_SOURCES, runs[1:], strict=True)]
    stages.append(Stage("kernel", False, result.pcc))
    # A reference that is taken from the stored inputs fits only once they are rounded.
    if runs[0].failed and runs[1].failed and _loss(runs[1]) <= _loss(runs[0]):
        summary = "The module's check fails even on exact values, so it or the op's golden function is wrong."
        return Explanation("kernel", summary, False, tuple(stages), notes=(runs[0].message,))
    cause: Cause = "kernel"
    if perfect.failed:
        drops = [_loss(after) - _loss(before) for before, after in pairwise([*runs, result])]
        cause = max(zip(stages, drops, strict=True), key=lambda each: (not each[0].passed, each[1]))[0].name
    return Explanation(
        cause,
        summarise(cause, _coarsest(result.params), not perfect.failed),
        not perfect.failed,
        tuple(stages),
    )


def _coarsest(params: str) -> str:
    named = [form for form in FORMATS.values() if form.is_float and form.name in params.lower()]
    return max(named, key=lambda form: form.eps).name if named else "a narrow format"


def _loss(result: Result) -> float:
    """How far the PCC is from 1. Without a PCC, a failure is all the way."""
    return float(result.failed) if result.pcc is None or result.pcc != result.pcc else 1 - result.pcc


def with_its_comparison(executor: Executor, task: Task, result: Result) -> Explanation:
    """Watch the module's calls of `opsweep.compare`, which see its reference and its result."""
    if result.kind in ("crash", "timeout"):
        return Explanation("kernel", summarise("kernel", "", None), None, notes=(what_happened(result),))
    replayed = executor.run(task)
    if replayed.status == "NOT_RUN":
        raise InputError(replayed.message)
    if not replayed.failed or replayed.kind != result.kind:
        return disagreeing(how_it_ends(replayed))
    for verdict, scene in executor.compared:
        if scene is None:
            malformed = f"Its result is malformed: {verdict.message}"
            return Explanation("kernel", summarise("kernel", "", None), None, notes=(malformed,))
        return _from_comparison(scene, verdict)
    if replayed.kind == "mismatch":
        raise InputError("its `run` checks the result by itself; have it return opsweep.compare(...)")
    return Explanation("kernel", summarise("kernel", "", None), None, notes=(what_happened(replayed),))


def _from_comparison(scene: Scene, outcome: Comparison) -> Explanation:
    form, expected, rounding, criteria = scene.form, scene.expected, scene.rounding, scene.criteria
    floor = torch.from_numpy(elementwise_errors(expected, scene.actual, form, rounding).floor)
    perfect = judge(replace(scene, actual=floor)) if form.is_float else Comparison(True)
    evidence = Evidence(form, rounding, expected, expected, floor, floor, scene.actual, scene.named_inputs())
    _, stored, _, kernel = evidence.changes()
    cause: Cause = "kernel" if perfect.passed or evidence.kernel_is_worse() else "output_rounding"
    stages = (
        Stage("output_rounding", perfect.passed, perfect.pcc, *stored),
        Stage("kernel", False, outcome.pcc, *kernel),
    )
    return evidence.explanation(cause, form.name, perfect.passed, stages, criteria)
