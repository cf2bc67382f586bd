"""Split the error of a declarative vector, by letting in one source of it after another."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property

import torch
from msgspec.structs import replace
from torch import Tensor

from opsweep import trial
from opsweep.analysis.explain.evidence import Evidence
from opsweep.analysis.explain.records import Cause, Explanation, Stage, disagreeing, how_it_ends, summarise
from opsweep.backends import Backend, Execution, Perfect
from opsweep.comparison import compare
from opsweep.formats import FORMATS
from opsweep.model import Comparison, Failure, Result
from opsweep.model.outcome import outcome_of
from opsweep.ops.call import Call
from opsweep.trial import rules
from opsweep.trial.judgement import Judged, judge_in_detail

_DWARFS = 3


class PerfectKernel:
    """What a kernel without a fault of its own gives for a call."""

    def __init__(self, call: Call, backend: Backend) -> None:
        self.call, self.backend = call, backend
        self.expected = trial.reference(call)
        self.exact = trial.reference(call, False) if call.from_source else self.expected
        self.formats = [
            rules.accepted_formats(call, backend, at, self.expected)[0] for at in range(len(self.expected))
        ]
        """Where an output may be in several, the usual one, until the real kernel's is known."""

    @cached_property
    def gives(self) -> Perfect:
        return self.backend.perfect(self.call, self.exact, self.formats)

    def judge(self, outputs: Sequence[Tensor], on_stored_inputs: bool = False) -> list[Judged]:
        call = dataclasses.replace(self.call, from_source=self.call.from_source and not on_stored_inputs)
        execution = Execution(list(outputs), dtypes=tuple(form.name for form in self.formats))
        return judge_in_detail(
            call, self.exact if on_stored_inputs else self.expected, execution, self.backend
        )

    @cached_property
    def judged(self) -> list[Judged]:
        return self.judge(self.gives.outputs)

    @property
    def passes(self) -> bool:
        return all(each.verdict for each in self.judged)

    def notes(self) -> tuple[str, ...]:
        if self.gives.fused is None:
            return ()
        fused = "passes" if all(each.verdict for each in self.judge(self.gives.fused)) else "fails too"
        return (f"{self.gives.note}. One kernel that stores only the result {fused}.",)


def without_values(perfect: PerfectKernel, what: str) -> Explanation:
    """For a kernel that gave nothing to measure."""
    return Explanation(
        "kernel", summarise("kernel", "", perfect.passes or None), perfect.passes, notes=(what,)
    )


def without_device(perfect: PerfectKernel, result: Result) -> Explanation:
    """For a result from a device that isn't here: the perfect kernel stands in for it."""
    if result.kind != "mismatch" or perfect.passes:
        return without_values(perfect, f"It failed with: {result.message}")
    found = _split(perfect, perfect.judged)
    return replace(found, stages=(*found.stages[:-1], Stage("kernel", False, result.pcc)))


def split(perfect: PerfectKernel, execution: Execution, result: Result) -> Explanation:
    judged = judge_in_detail(perfect.call, perfect.expected, execution, perfect.backend)
    outcome = outcome_of([each.verdict for each in judged])
    if outcome.failure is None or result.kind == "exception":
        return disagreeing(how_it_ends(outcome))
    if not all(each.scene for each in judged):
        what = "It" if outcome.kind == "memory" else "Its result is malformed:"
        return without_values(perfect, f"{what} {outcome.message}")
    if not perfect.call.canonical:
        perfect.formats[: len(judged)] = [each.scene.form for each in judged if each.scene]
    found = _split(perfect, judged)
    if _differs(outcome.failure, result.failure):
        change = "The replay differs from the record: the module or kernel has changed, or is not repeatable."
        return replace(found, notes=(*found.notes, change))
    return found


def _differs(replayed: Failure, recorded: Failure | None) -> bool:
    """A result that was imported, or stored by an earlier release, has no counts."""
    if recorded is None or recorded.size is None:
        return recorded is not None and recorded.symptom not in ("reported", replayed.symptom)
    return replace(recorded, call=None) != replayed


def _split(perfect: PerfectKernel, judged: list[Judged]) -> Explanation:
    call = perfect.call
    # An output that the kernel alone spoils comes first, or the format's share in another would hide it.
    index = min(
        (at for at, each in enumerate(judged) if not each.verdict),
        key=lambda at: (not perfect.judged[at].verdict, judged[at].verdict.pcc or -1),
    )
    scene, unpadded, padded = (
        judged[index].scene,
        perfect.judge(perfect.gives.unpadded)[index],
        perfect.judged[index],
    )
    assert scene and unpadded.scene and padded.scene
    form, expected = scene.form, scene.expected
    exact = perfect.exact[index] if call.from_source and not call.canonical else expected
    without_padding, with_padding = unpadded.scene.actual, padded.scene.actual
    if padded.verdict and not form.is_float:  # Among ties the reference has followed the kernel.
        without_padding = with_padding = expected
    operands = [each for each in call.operands if each.label in (scene.inputs or ())]
    evidence = Evidence(
        form,
        scene.rounding,
        expected,
        exact,
        without_padding,
        with_padding,
        scene.actual,
        {each.label: each.stored.detach() for each in operands},
        {each.label: (each.drawn.detach(), each.dtype) for each in operands},
        (scene.criteria.relative * exact.abs()).fmax(torch.as_tensor(scene.noise)) if form.is_float else None,
    )
    changes = dict(
        zip(("input_rounding", "output_rounding", "padding", "kernel"), evidence.changes(), strict=True)
    )
    # The PCC leaves out what the output format can't hold, as the later stages' does.
    held = without_padding.double().isfinite() & expected.double().isfinite() & exact.double().isfinite()
    stored = compare(expected.double()[held], exact.double()[held])
    stages = (
        Stage("input_rounding", None, stored.pcc, *changes["input_rounding"]),
        _stage("output_rounding", unpadded.verdict, changes),
        _stage("padding", padded.verdict, changes),
        _stage("kernel", judged[index].verdict, changes),
    )
    cause: Cause = "kernel"
    if not padded.verdict and not evidence.kernel_is_worse():
        # What fails on the stored inputs too is the better lead, unless the inputs' rounding dwarfs it.
        weights = changes | {"input_rounding": (changes["input_rounding"][0] / _DWARFS, 0)}
        cause = max(_suspects(perfect, index), key=lambda name: weights[name])
    blamed = [FORMATS[each.dtype] for each in call.operands] + ([] if cause == "input_rounding" else [form])
    dtype = max(blamed, key=lambda each: each.eps if each.is_float else 0).name
    found = evidence.explanation(cause, dtype, padded.verdict.passed, stages, scene.criteria)
    notes = (*found.notes, *(perfect.notes() if cause in ("output_rounding", "padding") else ()))
    return replace(found, output=index if len(judged) > 1 else None, notes=notes)


def _stage(name: Cause, verdict: Comparison, changes: dict[str, tuple[float, int]]) -> Stage:
    return Stage(name, verdict.passed, verdict.pcc, *changes[name])


def _suspects(perfect: PerfectKernel, index: int) -> list[Cause]:
    """The sources that can be why a perfect kernel fails. One that passes by itself is not among them."""
    unpadded, padded = (
        perfect.judge(each, True)[index].verdict for each in (perfect.gives.unpadded, perfect.gives.outputs)
    )
    suspected: dict[Cause, bool] = {
        "output_rounding": not unpadded.passed,
        "padding": not padded.passed and padded != unpadded,
        "input_rounding": perfect.call.from_source,
    }
    return [name for name, holds in suspected.items() if holds] or ["output_rounding"]
