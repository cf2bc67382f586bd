"""Decide whether a result passes."""

import math
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from opsweep import formats
from opsweep.comparison import log, messages
from opsweep.comparison.criteria import Budget, criteria_for, failed_checks, recorded_pcc
from opsweep.comparison.measurement import Measurement, measure
from opsweep.comparison.scene import Scene
from opsweep.errors import InputError
from opsweep.formats import FORMATS, Format, as_tensor, check_rounding, get_format
from opsweep.model import Comparison, Failure
from opsweep.model.failure import Check, Symptom

POOR_FLOOR = 0.99
"""A floor whose PCC is under this marks the result as limited by its format."""
_DEFAULT_BUDGET = Budget()


def compare(
    expected: Any,
    actual: Any,
    dtype: object = None,
    *,
    rounding: str | None = None,
    budget: Budget = _DEFAULT_BUDGET,
    scale: Any = None,
    pcc: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    ulp: float | None = None,
    inputs: Any = None,
    exact_dtype: bool = False,
) -> Comparison:
    """Judge `actual` against `expected`, which is best computed in float64.

    Args:
        dtype: the format that the result should be in. By default, that of `actual`.
        rounding: how a perfect kernel rounds: `host`, `device` or `device_precise`. By default
            `host`, except that a block format may have been rounded by the device too.
        budget: how much worse than the floor the result may be.
        scale: for an op whose terms cancel, their size: a number, or a tensor that broadcasts.
        pcc, atol, rtol, ulp: thresholds that replace the budget. An element may be off by
            `atol + rtol * abs(expected)`. The shape, dtype, NaN and infinity checks remain.
        inputs: the op's inputs, as a list or by name, for the message to quote.
        exact_dtype: refuse float32 or float64 as the carrier of a narrower format.
    """
    if rounding is not None:
        check_rounding(rounding)
    expected, actual = as_tensor(expected), as_tensor(actual)
    if expected.is_complex() and actual.is_complex():
        expected, actual = (torch.view_as_real(each.resolve_conj()) for each in (expected, actual))
    scene = None
    if expected.is_complex() or actual.is_complex():
        verdict = wrong_dtype(actual, _name(expected))
    else:
        form = _implied_format(expected, actual) if dtype is None else get_format(dtype)
        criteria = criteria_for(budget, form, pcc=pcc, atol=atol, rtol=rtol, ulp=ulp)
        if actual.shape != expected.shape:
            verdict = wrong_shape(actual, expected)
        elif not carries(actual, form, exact_dtype or dtype is None):
            verdict = wrong_dtype(actual, form.name)
        else:
            scale = None if scale is None or not form.is_float else _broadcast(scale, actual.shape)
            scene = Scene(
                expected, actual, form, rounding or "host", criteria, scale, budget.eps(form), inputs
            )
            verdict = judge(scene)
            if not verdict.passed and rounding is None and form.is_block:
                verdict = judge(replace(scene, rounding="device")) or verdict
    if not verdict.passed:
        log.note(verdict, scene)
    return verdict


def assert_close(actual: Any, expected: Any, dtype: object = None, **options: Any) -> None:
    """Raise AssertionError unless `compare` passes. The result comes first, as in `torch.testing`."""
    __tracebackhide__ = True
    verdict = compare(expected, actual, dtype, **options)
    if not verdict.passed:
        raise AssertionError(verdict.message)


def warm_up() -> None:
    """Load or compile the loops of `compare` and `quantize`, so that no later call waits for them."""
    values = torch.ones(1, device="cpu")
    formats.warm_up()
    compare(values, values)


def wrong_shape(actual: Tensor, expected: Tensor) -> Comparison:
    message = f"shape is {list(actual.shape)}, expected {list(expected.shape)}"
    return Comparison(False, message, failure=Failure("wrong_shape", "shape", "judging"))


def wrong_dtype(actual: Tensor, wanted: str) -> Comparison:
    message = f"dtype is {_name(actual)}, expected {wanted}"
    return Comparison(False, message, failure=Failure("wrong_dtype", "dtype", "judging"))


def check(scene: Scene, found: Measurement | None = None) -> list[Check]:
    """The checks that a result fails."""
    return failed_checks(found or measure(scene), scene.criteria, scene.form.is_float)


def judge(scene: Scene, found: Measurement | None = None) -> Comparison:
    """The verdict, with its figures and its message."""
    found = found or measure(scene)
    failed = check(scene, found)
    failure = _failure(scene, found, failed[0]) if failed else None
    faults = [messages.describe(each, scene, found) for each in reversed(failed)]
    if failure and failure.symptom == "all_zero":
        faults.insert(0, messages.ALL_ZERO)
    limits = []
    if found.lost_nans:
        limits.append(f"{found.lost_nans:,} NaN became infinite, a known limit of {scene.form} on the device")
    if found.size and not (found.finite or failed):
        limits.append(f"limited by {scene.form}: no element of the result is finite")
    # The floor's PCC leaves out the elements that this result spoils, so then it isn't a perfect kernel's.
    if found.reference_varies and not found.misplaced and (found.floor_pcc or 0) < POOR_FLOOR:
        best = messages.pcc_text(found.floor_pcc)
        limits.append(f"limited by {scene.form}: a perfect kernel's PCC is {best}")
    message = "; ".join(faults + limits)
    return Comparison(not failed, message, *_figures(found), found.floor_pcc, bool(limits), failure)


def _figures(found: Measurement) -> tuple[float | None, float | None, float | None, float | None]:
    """PCC, ATOL, RTOL and ULP. Good figures for the finite elements must not hide a wrong NaN or infinity."""
    if found.misplaced:
        return recorded_pcc(found.pcc, found.misplaced), math.inf, math.inf, math.inf
    return (found.pcc, found.atol, found.rtol, found.ulp) if found.finite else (None, None, None, None)


def _failure(scene: Scene, found: Measurement, failed: Check) -> Failure:
    symptom: Symptom = "non_finite" if failed == "non_finite" else "inaccurate"
    if not _nonzero(scene.actual) and _nonzero(scene.expected):
        symptom = "all_zero"
    scored = failed != "pcc" or scene.criteria.bounds_elements
    wrong, excess = (found.over, found.worst) if scored else (None, None)
    return Failure(symptom, failed, "judging", None, found.size, wrong, found.misplaced, excess)


def _nonzero(tensor: Tensor) -> bool:
    # Looking at one element first spares nearly every failure a pass over the tensor.
    return tensor[(0,) * tensor.ndim].item() != 0 or bool(tensor.to(torch.float64).any())


def _broadcast(scale: Any, shape: torch.Size) -> Tensor:
    tensor = as_tensor(scale)
    try:
        return tensor.expand(shape)
    except RuntimeError:
        raise InputError(
            f"a scale of shape {list(tensor.shape)} doesn't broadcast to {list(shape)}"
        ) from None


def _name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _implied_format(expected: Tensor, actual: Tensor) -> Format:
    """The result's own format, unless the reference is coarser or of another kind."""
    wanted, got = FORMATS.get(_name(expected)), FORMATS.get(_name(actual))
    if wanted is None or got is None:
        raise InputError(f"can't compare {_name(actual)} with {_name(expected)}")
    return got if wanted.kind == got.kind and wanted.bits >= got.bits else wanted


def carries(actual: Tensor, form: Format, exactly: bool) -> bool:
    """Whether a tensor of this dtype can stand for a result in the format."""
    name = _name(actual)
    if name == form.holder:
        return True
    if exactly or name not in FORMATS:
        return False
    held = FORMATS[name]
    if form.is_float:
        return (name in ("float32", "float64") and held.bits > form.bits) or (
            form.is_block and name == "bfloat16"
        )
    # ttnn hands its unsigned types to torch as signed ones.
    return form.kind == held.kind == "int" and not form.signed and held.signed and held.bits >= form.bits
