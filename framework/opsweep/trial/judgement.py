"""The verdict on a call's outputs."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from torch import Tensor

from opsweep.backends import Backend, Execution
from opsweep.comparison import Measurement, Scene, measure, verdict
from opsweep.errors import InputError
from opsweep.formats import FORMATS, Format, is_array
from opsweep.memory.faults import is_untouched
from opsweep.model import Comparison, Failure
from opsweep.model.outcome import outcome_of
from opsweep.noise import Allowance, Unrepeatable, allowances
from opsweep.ops.call import Call
from opsweep.trial import rules
from opsweep.trial.expectation import (
    canonical_function,
    is_elementwise,
    readings,
    reference,
    reference_function,
)
from opsweep.trial.outputs import as_integers, as_real, canonical_outputs, kernel_outputs

_BLIND = "limited by its inputs: rounding inside a sound kernel changes this result by as much as its size"
_CAPPED = "on these inputs, a kernel that stores the reference's steps in 16 bits loses too much to pass"
_LOOSE = (
    "limited by its inputs: it is far off, but storing the reference's steps in 16 bits loses as much; "
    "cast with .float() in the reference to forbid that"
)
_COARSE = "limited by the hardware: at these settings, its arithmetic loses as much"
_ROUGH = "the reference's steps can't be followed outside torch, so its limits are rough"


class Judged(NamedTuple):
    verdict: Comparison
    scene: Scene | None = None
    """None where the outputs could not be compared element by element."""


class _Malformed(Exception):
    def __init__(self, *verdicts: Comparison) -> None:
        self.verdicts = verdicts


def judge(
    call: Call, expected: Sequence[Tensor], actual: Execution | Sequence[Any], backend: Backend
) -> tuple[Comparison, ...]:
    """One comparison for each output, or a single one where the outputs are not what the op gives."""
    return tuple(each.verdict for each in judge_in_detail(call, expected, actual, backend))


def judge_in_detail(
    call: Call, expected: Sequence[Tensor], actual: Execution | Sequence[Any], backend: Backend
) -> list[Judged]:
    execution = actual if isinstance(actual, Execution) else Execution(list(actual))
    rules.check_counts(call, len(expected))
    if execution.fault is not None:
        return [Judged(execution.fault)]
    try:
        judged = _Case(call, expected, execution, backend).judge()
        for reading in () if all(each.verdict for each in judged) else readings(call):
            other = dataclasses.replace(call, kwargs={**call.kwargs, **reading})
            retried = _Case(other, reference(other), execution, backend).judge()
            if all(each.verdict for each in retried):
                return retried
    except _Malformed as malformed:
        return [Judged(each) for each in malformed.verdicts]
    except Unrepeatable as error:
        raise InputError(str(error)) from None
    return judged


def paired(call: Call, expected: Sequence[Tensor], execution: Execution, backend: Backend) -> list[Scene]:
    """Each output beside its reference, unjudged."""
    try:
        return _Case(call, expected, execution, backend).scenes()
    except _Malformed as malformed:
        raise InputError(
            f"the kernel's result is malformed: {outcome_of(malformed.verdicts).message}"
        ) from None


def _wrong_outputs(message: str, returned: str | None = None) -> _Malformed:
    failure = Failure("wrong_outputs", "outputs", "judging", returned=returned)
    return _Malformed(Comparison(False, message, failure=failure))


class _Case:
    """A kernel's outputs beside the reference's. Making one raises `_Malformed` if they don't pair up."""

    def __init__(
        self, call: Call, expected: Sequence[Tensor], execution: Execution, backend: Backend
    ) -> None:
        self._call, self._backend = call, backend
        self._reference = reference_function(call)
        self._hardware: Any = None
        self._actual = self._outputs(execution, len(expected))
        self._expected = list(expected[: len(self._actual)])
        self._accepted = [rules.accepted_formats(call, backend, at, expected) for at in range(len(expected))]
        self._forms = self._formats(expected, execution)
        if call.canonical:
            self._make_canonical()

    def _outputs(self, execution: Execution, count: int) -> list[Tensor]:
        call = self._call
        for each in execution.outputs or ([] if call.mutated else [None]):
            if not is_array(each):
                advice = "; if it writes to a tensor, name that in `mutates`" if each is None else ""
                raise _wrong_outputs(
                    f"returned {type(each).__name__}, not a tensor{advice}", type(each).__name__
                )
        try:
            returned = list(map(as_real, execution.outputs))
        except (InputError, RuntimeError) as error:
            raise _wrong_outputs(f"its result can't be read: {error}") from None
        written = {at: execution.inputs[at] for at in call.mutated if at in execution.inputs}
        actual = kernel_outputs(returned, list(written.values()), count)
        if len(actual) == count or (call.op.gives == "ranking" and len(actual) == 1):
            return actual
        for at, after in written.items():
            if len(actual) > count and is_untouched(after, call.operands[at].stored):
                raise _wrong_outputs(f"returned its result, but left {call.operands[at].label} unwritten")
        raise _wrong_outputs(f"the number of outputs is {len(actual)}, expected {count}")

    def _formats(self, expected: Sequence[Tensor], execution: Execution) -> list[Format]:
        forms, faults = [], []
        for index, got in enumerate(self._actual):
            accepted = self._accepted[index]
            named = [form for form in accepted if (form.name,) == execution.dtypes[index : index + 1]]
            forms.append(next((form for form in (*named, *accepted) if form.torch_dtype is got.dtype), None))
            if got.shape != expected[index].shape:
                faults.append(verdict.wrong_shape(got, expected[index]))
            elif forms[-1] is None:
                fault = verdict.wrong_dtype(got, accepted[0].name)
                if self._call.kernel and self._call.output_dtypes is None:
                    fault = replace(fault, message=f"{fault.message}{_dtype_advice(self._actual, index)}")
                faults.append(fault)
            else:
                faults.append(Comparison(True))
        if not all(faults):
            raise _Malformed(*faults)
        return [form for form in forms if form]

    def _make_canonical(self) -> None:
        canonical, plain, inputs = canonical_function(self._call), self._reference, self._call.exact_inputs()
        self._reference = lambda *tensors: canonical_outputs(canonical, plain(*tensors), *tensors)
        self._expected = canonical_outputs(canonical, self._expected, *inputs)
        if len(self._expected) != len(self._actual):
            raise InputError(
                f"`canonical` must return one tensor for each of the {len(self._actual)} output(s)"
            )
        try:
            self._actual = canonical_outputs(canonical, self._actual, *inputs)
        except Exception as error:  # It has just read the reference's, so these are at fault.
            raise _wrong_outputs(
                f"`canonical` can't read the outputs: {type(error).__name__}: {error}"
            ) from None
        for index, (want, got) in enumerate(zip(self._expected, self._actual, strict=True)):
            if got.shape != want.shape:
                raise _Malformed(verdict.wrong_shape(got, want))
            self._forms[index] = rules.canonical_format(self._call, self._forms[index], want)

    def _scene(self, index: int, allowed: Allowance) -> Scene:
        call, form, got = self._call, self._forms[index], self._actual[index]
        want = allowed.expected
        want = want.double() if form.is_float else as_integers(want, got, rules.wraps(call, index))
        criteria = rules.criteria(
            call, self._backend, form, rules.thresholds(call, index, form, self._expected)
        )
        if allowed.overall:
            criteria = criteria._replace(overall=criteria.overall + allowed.overall)
        return Scene(want, got, form, self._backend.rounding(call), criteria, allowed.noise)

    def scenes(self) -> list[Scene]:
        return [self._scene(index, Allowance(each)) for index, each in enumerate(self._expected)]

    def judge(self) -> list[Judged]:
        call, backend = self._call, self._backend
        allowed = [Allowance(each) for each in self._expected]
        measured: dict[int, tuple[Allowance, Scene, Measurement]] = {}

        def passes(index: int, allowance: Allowance) -> bool:
            last = measured.get(index)
            if not last or last[0].expected is not allowance.expected or last[0].noise is not allowance.noise:
                scene = self._scene(index, allowance)
                measured[index] = allowance, scene, measure(scene)
            return not verdict.check(*measured[index][1:])

        if not all([passes(*each) for each in enumerate(allowed)]):  # noqa: C419
            stored, inside = rules.precisions(call, backend, self._accepted)
            # No noise excuses a low PCC.
            delivered = [
                None
                if "pcc" in verdict.check(scene, found)
                else rules.delivered(backend.budget(call), scene.criteria, scene.form, stored, inside)
                for at, (_, scene, found) in measured.items()
            ]
            inputs, precisions = self._call.exact_inputs(), (stored, delivered, inside)
            self._hardware = backend.hardware_step(call)
            allowed = allowances(
                self._reference, inputs, self._expected, self._actual, precisions, passes, self._hardware
            )
        return [
            self._verdict(at, passes(at, each), each, *measured[at][1:]) for at, each in enumerate(allowed)
        ]

    def _verdict(
        self, index: int, passed: bool, allowed: Allowance, scene: Scene, found: Measurement
    ) -> Judged:
        call = self._call
        if not passed and not call.canonical and is_elementwise(call, index, self._expected[index]):
            quoted = [each for each in call.operands if each.role != "out"]
            scene = replace(
                scene, inputs={each.label: each.drawn if call.from_source else each.stored for each in quoted}
            )
        result = verdict.judge(scene, found)
        remark = _remark(allowed, passed)
        if (
            passed
            and self._hardware
            and not (remark or result.limited)
            and (result.pcc or 1) < verdict.POOR_FLOOR
        ):
            remark = _COARSE
        if remark:
            message = "; ".join(filter(None, [result.message, remark]))
            result = replace(result, message=message, limited=result.limited or passed)
        return Judged(result, scene)


def _remark(allowed: Allowance, passed: bool) -> str:
    if passed:
        if allowed.is_blind:
            return _BLIND
        return _LOOSE if allowed.loose else ""
    if allowed.gain:
        return f"as a whole it is {1 + allowed.gain:.3g} times the reference, which rounding doesn't explain"
    if allowed.rough:
        return _ROUGH
    return _CAPPED if allowed.capped else ""


def _dtype_advice(actual: Sequence[Tensor], index: int) -> str:
    name = str(actual[index].dtype).removeprefix("torch.")
    if len(actual) == 1 or name not in FORMATS:
        return ""
    entries = ", ".join(f'"{name}"' if at == index else "None" for at in range(len(actual)))
    return f' (if that is meant, add the axis "output_dtype": [({entries})])'
