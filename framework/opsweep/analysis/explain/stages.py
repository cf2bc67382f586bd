"""Split the error of a declarative vector, by letting in one source of it after another."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import torch
from msgspec.structs import replace
from torch import Tensor

from opsweep import trial
from opsweep.analysis.explain import conclusions
from opsweep.analysis.explain.arithmetic import coarse_models
from opsweep.analysis.explain.evidence import Evidence, stage
from opsweep.analysis.explain.records import Cause, Explanation, Stage
from opsweep.analysis.explain.regions import with_regions
from opsweep.analysis.sequences import is_alike
from opsweep.backends import Arithmetic, Backend, Execution, Perfect
from opsweep.comparison import Scene, compare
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

    @cached_property
    def fused_passes(self) -> bool | None:
        if self.passes or self.gives.fused is None:
            return None
        return all(each.verdict for each in self.judge(self.gives.fused))


def without_device(perfect: PerfectKernel, result: Result) -> Explanation:
    """For a result from a device that isn't here: the perfect kernel stands in for it."""
    if perfect.passes:
        return conclusions.kernel_at_fault(conclusions.what_happened(result))
    found = _split(perfect, perfect.judged)
    if conclusions.is_far_worse(result.pcc, found.stages[-1].pcc):
        found = conclusions.both_fail(perfect.fused_passes, stages=found.stages)
    return replace(found, stages=(*found.stages[:-1], Stage("kernel", False, result.pcc)))


def split(perfect: PerfectKernel, execution: Execution, result: Result) -> Explanation:
    judged = judge_in_detail(perfect.call, perfect.expected, execution, perfect.backend)
    outcome = outcome_of([each.verdict for each in judged])
    failure = outcome.failure and replace(outcome.failure, call=result.failure and result.failure.call)
    replayed = replace(
        result, status=outcome.status, kind=outcome.kind, message=outcome.message, failure=failure
    )
    # An imported result may say only that the values were wrong.
    vague = outcome.kind == "mismatch" and (result.failure is None or result.failure.symptom == "reported")
    if outcome.failure is None or not (vague or is_alike(result, replayed)):
        return conclusions.disagreeing(result, replayed)
    if not all(each.scene for each in judged):
        return conclusions.gave_no_values(perfect.passes, f"Its result is malformed: {outcome.message}")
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
    stages = [
        replace(stage("input_rounding", stored, changes["input_rounding"]), passed=None),
        stage("output_rounding", unpadded.verdict, changes["output_rounding"]),
    ]
    if perfect.gives.unpadded is not perfect.gives.outputs:
        stages.append(stage("padding", padded.verdict, changes["padding"]))
    cause: Cause = "kernel"
    if not padded.verdict and not evidence.kernel_is_worse():
        # What fails on the stored inputs too is the better lead, unless the inputs' rounding dwarfs it.
        weights = changes | {"input_rounding": (changes["input_rounding"][0] / _DWARFS, 0)}
        cause = max(_suspects(perfect, index), key=lambda name: weights[name])
        blamed = [FORMATS[each.dtype] for each in call.operands] + (
            [] if cause == "input_rounding" else [form]
        )
        dtype = max(blamed, key=lambda each: each.eps if each.is_float else 0).name
        found = conclusions.format_at_fault(cause, dtype, perfect.fused_passes, perfect.gives.note)
    elif padded.verdict and evidence.is_truncated():
        found = conclusions.truncates(form.name)
    elif modelled := _arithmetic(perfect, index, scene, evidence):
        model, verdict = modelled
        found = conclusions.arithmetic_at_fault(model, padded.verdict.passed)
        values = model.outputs[index].double().numpy().reshape(evidence.got.shape)
        stages.append(stage("arithmetic", verdict, evidence.change(evidence.perfect, values)))
        changes["kernel"] = evidence.change(values, evidence.got)
    elif padded.verdict:
        found = conclusions.kernel_at_fault()
    else:
        found = conclusions.both_fail(perfect.fused_passes)
    stages.append(stage("kernel", judged[index].verdict, changes["kernel"]))
    seen = evidence.findings(cause, scene.criteria)
    seen["notes"] += found.notes
    if not evidence.inputs:
        seen["worst"] = with_regions(seen["worst"], call, index)
    return replace(found, stages=tuple(stages), output=index if len(judged) > 1 else None, **seen)


def _arithmetic(
    perfect: PerfectKernel, index: int, scene: Scene, evidence: Evidence
) -> tuple[Arithmetic, Comparison] | None:
    """The first model that gives the kernel's result and fails as it does, with its verdict."""
    call, backend = perfect.call, perfect.backend
    if call.canonical or not scene.form.is_float:
        return None
    own = list(backend.arithmetic(call, perfect.formats))
    for at, model in enumerate(chain(own, coarse_models(call, index, perfect.formats, scene, evidence))):
        values = model.outputs[index]
        # Of the many general models, one may hit a few elements by chance.
        is_equal = at < len(own) and torch.equal(values.double(), scene.actual.double())
        if is_equal or evidence.is_reproduced_by(values):
            verdict = perfect.judge(model.outputs)[index].verdict
            if not verdict.passed:
                return model, verdict
    return None


def _suspects(perfect: PerfectKernel, index: int) -> list[Cause]:
    """The sources that can be why a perfect kernel fails. Padding is one only if it passes without."""
    unpadded, padded = (
        perfect.judge(each, True)[index].verdict for each in (perfect.gives.unpadded, perfect.gives.outputs)
    )
    suspected: dict[Cause, bool] = {
        "output_rounding": not unpadded.passed,
        "padding": unpadded.passed and not padded.passed,
        "input_rounding": perfect.call.from_source,
    }
    return [name for name, holds in suspected.items() if holds] or ["output_rounding"]
