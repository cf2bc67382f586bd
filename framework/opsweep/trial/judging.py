"""The verdict on a call's outputs."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from opsweep.backends import Backend
from opsweep.comparison import Budget, compare
from opsweep.formats import FORMATS, Format
from opsweep.formats.rounding import as_tensor
from opsweep.model import Comparison, Failure
from opsweep.model.outcome import outcome_of
from opsweep.ops import Op
from opsweep.ops.call import Call, Plan
from opsweep.trial.referencing import readings, reference

_NOISY: set[tuple[Op, Format]] = set()
"""Where a sound result has needed the noise, and so the next is likely to. It changes no verdict."""


class Allowance(NamedTuple):
    """What one output is judged by."""

    budget: Budget
    unit: float
    """What `compare` multiplies `budget.inner` and `scale` by."""
    precision: tuple[float, float, float]
    """`eps`, `acc` and `tiny`, for the op's noise."""


def allowance(plan: Plan, backend: Backend, output: Format) -> Allowance:
    """For an output in a float format. A step may be stored in the coarsest format of the call."""
    budget = backend.budget(plan)
    forms = [output, *(FORMATS[slot.dtype] for slot in plan.operands if slot.variable not in plan.op.mask)]
    floats = [form for form in forms if form.is_float]
    inside = FORMATS["float64" if all(form.bits == 64 for form in floats) else "float32"]
    eps, tiny = max(form.eps for form in floats), max(inside.tiny, *(form.tiny * form.eps for form in floats))
    if not budget.stepwise:
        return Allowance(budget, min(output.eps, FORMATS["float32"].eps), (eps, inside.eps, tiny))
    # Where the backend takes the op apart, what other kernels keep in float32 is stored too.
    acc = eps if budget != plan.budget and plan.op.elementwise else inside.eps
    return Allowance(replace(budget, inner=budget.inner * eps / output.eps), output.eps, (eps, acc, tiny))


def output_format(plan: Plan, backend: Backend, index: int, expected: Tensor) -> Format:
    """The format that an output must have. A module's reference can give integers or truth values too."""
    form = FORMATS[backend.output_dtype(plan, index)]
    unstated = plan.op.family == "custom" and not plan.output_dtype
    if unstated and expected.dtype is torch.bool:
        return FORMATS["bool"]
    if unstated and expected.is_floating_point() != form.is_float:
        return FORMATS["int64" if form.is_float else "float32"]
    return form


def as_integers(expected: Tensor, actual: Tensor, dtype: torch.dtype) -> Tensor:
    """The reference for an integer result: integers wrap, and a float that doesn't fit may give anything."""
    if not expected.is_floating_point() or dtype is torch.bool:
        return expected.to(dtype)
    fits = (expected > torch.iinfo(dtype).min - 1.0) & (expected < torch.iinfo(dtype).max + 1.0)
    return torch.where(fits, expected.trunc(), actual.double()) if actual.shape == fits.shape else expected


def judge(
    call: Call, expected: Sequence[Tensor], actual: Sequence[Any], backend: Backend
) -> tuple[Comparison, ...]:
    """One comparison an output."""
    if strays := [each for each in actual if not isinstance(each, Tensor | np.ndarray)]:
        return (
            Comparison(
                False,
                f"returned {type(strays[0]).__name__}, not a tensor",
                failure=Failure("wrong_outputs", "outputs", "judging", returned=type(strays[0]).__name__),
            ),
        )
    if len(actual) != len(expected):
        return (
            Comparison(
                False,
                f"the number of outputs is {len(actual)}, expected {len(expected)}",
                failure=Failure("wrong_outputs", "outputs", "judging"),
            ),
        )
    results = _judge_all(call, expected, actual, backend)
    for reading in () if all(results) else readings(call):
        other = dataclasses.replace(call, kwargs={**call.kwargs, **reading})
        if all(retried := _judge_all(other, reference(other), actual, backend)):
            return retried
    return results


def _judge_all(
    call: Call, expected: Sequence[Tensor], actual: Sequence[Any], backend: Backend
) -> tuple[Comparison, ...]:
    pairs = enumerate(zip(expected, actual, strict=True))
    return tuple(_judge(call, index, want, as_tensor(got), backend) for index, (want, got) in pairs)


def _judge(call: Call, index: int, expected: Tensor, actual: Tensor, backend: Backend) -> Comparison:
    form = output_format(call, backend, index, expected)
    inputs = {each.name: each.drawn if call.from_source else each.stored for each in call.operands}
    options: dict[str, Any] = {
        "rounding": backend.rounding(call),
        "inputs": inputs if call.op.elementwise or call.op.family == "custom" else None,
        "exact_dtype": True,
        **call.thresholds,
    }
    if not form.is_float:
        return compare(as_integers(expected, actual, form.torch_dtype), actual, form, **options)
    expected, allowed = expected.double(), allowance(call, backend, form)
    # Noise only ever loosens the verdict and costs more than it, so it is left out until it is needed.
    if call.thresholds or (call.op, form) not in _NOISY:
        result = compare(expected, actual, form, budget=allowed.budget, **options)
        # Thresholds replace the budget, but for a PCC that is undefined.
        replaced = call.thresholds and (result.pcc is not None or set(call.thresholds) != {"pcc"})
        if result.passed or replaced or result.atol is None or not (call.op.noise or call.sums_gradients):
            return result
    scale = noise(call, index, expected, allowed).div_(allowed.unit)
    result = compare(expected, actual, form, budget=allowed.budget, scale=scale, **options)
    if result.passed and call.op.noise:
        _NOISY.add((call.op, form))
    return result


def summed_noise(op: Callable, noise: Callable, index: int, y: Tensor, *args: Any, **keywords: Any) -> Tensor:
    """The noise of a gradient that is summed over broadcast dimensions. Its terms' errors are independent."""
    (eps, acc, tiny), inputs = args[:3], torch.broadcast_tensors(*args[3:])
    terms = op(*inputs, **keywords)[index].abs()
    each = 2 * eps * terms + tiny + abs(noise(index, terms, eps, acc, tiny, *inputs, **keywords))
    return each.square().sum_to_size(y.shape).sqrt() + 2 * acc * terms.sum_to_size(y.shape)


def noise(call: Call, index: int, expected: Tensor, allowed: Allowance) -> Tensor:
    """The error that rounding inside a sound kernel causes in each element of an output."""
    function = call.op.noise_function
    if call.sums_gradients:
        function = partial(summed_noise, call.op.function, function)
    value = function(index, expected, *allowed.precision, *call.exact_inputs(), **call.op_kwargs)
    return torch.as_tensor(value, dtype=torch.float64).nan_to_num_(0, 0, 0)


verdict = outcome_of
