"""Split the error of a declarative vector, by letting in one source of it after another."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from opsweep import trial
from opsweep.analysis.explain.evidence import Evidence
from opsweep.analysis.explain.own_run import PASSES_NOW
from opsweep.analysis.explain.records import Cause, Explanation, Stage, summarise
from opsweep.backends import Backend
from opsweep.comparison import Criteria, compare
from opsweep.errors import InputError
from opsweep.formats import FORMATS, Format, convert
from opsweep.formats.rounding import as_tensor
from opsweep.model import Comparison, Result
from opsweep.ops.call import Call
from opsweep.tenstorrent.tensix import running
from opsweep.tenstorrent.tensix.recipes import outline
from opsweep.trial import judging

_DWARFS = 3


class _Perfect:
    """What a kernel without a fault of its own gives for a call."""

    def __init__(self, call: Call, backend: Backend) -> None:
        self.call, self.backend = call, backend
        self.expected = trial.reference(call)
        self.exact = trial.reference(call, False) if call.from_source else self.expected
        self.rounding = backend.rounding(call)
        built = outline(call) if backend.name in ("tensix", "ttnn") else None
        self.steps = built.steps if built else 1
        self.unpadded, self.padded = self._stored(False, self.steps == 1), self._stored(True, self.steps == 1)

    def format(self, index: int) -> Format:
        return judging.output_format(self.call, self.backend, index, self.expected[index])

    def _stored(self, padding: bool, fused: bool) -> list[Tensor]:
        if self.rounding == "host":
            return [convert(each, self.format(index)) for index, each in enumerate(self.exact)]
        call = self.call
        if call.kernel or (fused and outline(call)):
            call = dataclasses.replace(call, kernel=lambda *_tensors, **_keywords: self.exact)
        return running.run(call, self.format, self.rounding, padding)

    def judge(self, outputs: Sequence[Any], expected: list[Tensor] | None = None) -> tuple[Comparison, ...]:
        return trial.judge(self.call, expected or self.expected, outputs, self.backend)

    @cached_property
    def verdicts(self) -> tuple[Comparison, ...]:
        return self.judge(self.padded)

    def notes(self) -> tuple[str, ...]:
        if self.steps == 1:
            return ()
        fused = "passes" if all(self.judge(self._stored(True, True))) else "fails too"
        steps = f"TT-NN builds {self.call.op.name} from {self.steps} steps, and stores each"
        return (f"{steps}. One kernel that stores only the result {fused}.",)


def without_values(call: Call, backend: Backend, what: str) -> Explanation:
    """For a kernel that gave nothing to measure."""
    passes = all(_Perfect(call, backend).verdicts)
    return Explanation("kernel", summarise("kernel", "", passes or None), passes, notes=(what,))


def without_device(call: Call, backend: Backend, result: Result) -> Explanation:
    """For a result from a device that isn't here: the perfect kernel stands in for it."""
    perfect = _Perfect(call, backend)
    if result.kind != "mismatch" or all(perfect.verdicts):
        return without_values(call, backend, f"It failed with: {result.message}")
    found = _split(perfect, perfect.padded, perfect.verdicts)
    return replace(found, stages=(*found.stages[:-1], Stage("kernel", False, result.pcc)))


def split(call: Call, backend: Backend, actual: Sequence[Any], result: Result) -> Explanation:
    perfect = _Perfect(call, backend)
    verdicts = perfect.judge(actual)
    if all(verdicts):
        raise InputError(PASSES_NOW)
    message = trial.verdict(verdicts).message
    if any(each.message.startswith(("shape is", "dtype is", "returned", "the number")) for each in verdicts):
        return without_values(call, backend, f"Its result is malformed: {message}")
    found = _split(perfect, actual, verdicts)
    if not result.message.startswith(message[:1000]):
        change = "The replay differs from the record: the module or kernel has changed, or is not repeatable."
        return replace(found, notes=(*found.notes, change))
    return found


def _split(perfect: _Perfect, actual: Sequence[Any], verdicts: tuple[Comparison, ...]) -> Explanation:
    call = perfect.call
    # An output that the kernel alone spoils comes first, or the format's share in another would hide it.
    index = min(
        (at for at, each in enumerate(verdicts) if not each),
        key=lambda at: (not perfect.verdicts[at], verdicts[at].pcc or -1),
    )
    form, budget = perfect.format(index), perfect.backend.budget(call)
    expected, exact = perfect.expected[index], perfect.exact[index]
    operands = call.operands if call.op.elementwise or call.op.family == "custom" else ()
    evidence = Evidence(
        form,
        perfect.rounding,
        expected,
        exact,
        perfect.unpadded[index],
        perfect.padded[index],
        as_tensor(actual[index]),
        {each.name: each.stored for each in operands},
        {each.name: (each.drawn, each.dtype) for each in operands},
        _noise(call, index, exact, form, perfect.backend),
    )
    changes = dict(
        zip(("input_rounding", "output_rounding", "padding", "kernel"), evidence.changes(), strict=True)
    )
    unpadded, padded = perfect.judge(perfect.unpadded)[index], perfect.verdicts[index]
    # The PCC leaves out what the output format can't hold, as the later stages' does.
    held = torch.where(perfect.unpadded[index].double().isfinite(), exact.double(), torch.nan)
    stages = (
        Stage("input_rounding", None, compare(expected.double(), held).pcc, *changes["input_rounding"]),
        Stage("output_rounding", unpadded.passed, unpadded.pcc, *changes["output_rounding"]),
        Stage("padding", padded.passed, padded.pcc, *changes["padding"]),
        Stage("kernel", False, verdicts[index].pcc, *changes["kernel"]),
    )
    cause: Cause = "kernel"
    if not padded.passed and not evidence.kernel_is_worse():
        # What fails on the stored inputs too is the better lead, unless the inputs' rounding dwarfs it.
        weights = changes | {"input_rounding": (changes["input_rounding"][0] / _DWARFS, 0)}
        cause = max(_suspects(perfect, index), key=lambda name: weights[name])
    blamed = [each.dtype for each in call.operands] + [form.name] * (cause != "input_rounding")
    dtype = max(blamed, key=lambda name: FORMATS[name].eps if FORMATS[name].is_float else 0)
    found = evidence.explanation(
        cause, dtype, padded.passed, stages, Criteria(budget.worst, **call.thresholds)
    )
    notes = (*found.notes, *(perfect.notes() if cause in ("output_rounding", "padding") else ()))
    return replace(found, output=index if len(verdicts) > 1 else None, notes=notes)


def _suspects(perfect: _Perfect, index: int) -> list[Cause]:
    """The sources that can be why a perfect kernel fails. One that passes by itself is not among them."""
    unpadded, padded = (
        perfect.judge(each, perfect.exact)[index] for each in (perfect.unpadded, perfect.padded)
    )
    suspected: dict[Cause, bool] = {
        "output_rounding": not unpadded.passed,
        "padding": not padded.passed and padded != unpadded,
        "input_rounding": perfect.call.from_source,
    }
    return [name for name, holds in suspected.items() if holds] or ["output_rounding"]


def _noise(call: Call, index: int, exact: Tensor, form: Format, backend: Backend) -> Tensor | None:
    """The error that a sound kernel's own arithmetic makes in each element."""
    if not form.is_float:
        return None
    allowed, exact = judging.allowance(call, backend, form), exact.double()
    noise = allowed.budget.inner * allowed.unit * exact.abs()
    if call.op.noise or call.sums_gradients:
        return torch.maximum(noise, judging.noise(call, index, exact, allowed).abs())
    return noise
