"""Decide whether a result passes."""

import math
from typing import Any

import torch
from torch import Tensor

from opsweep import formats
from opsweep.comparison import wording
from opsweep.comparison.criteria import Budget, Criteria
from opsweep.comparison.measuring import Measurement, measure
from opsweep.comparison.wording import Scene
from opsweep.errors import InputError
from opsweep.formats import FORMATS, Format, check_rounding, get_format
from opsweep.formats.tensors import as_tensor
from opsweep.model import Comparison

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
    criteria = Criteria(budget, pcc, atol, rtol, ulp)
    if rounding is not None:
        check_rounding(rounding)
    expected, actual = as_tensor(expected), as_tensor(actual)
    if expected.is_complex() or actual.is_complex():
        if expected.is_complex() != actual.is_complex():
            return Comparison(False, f"dtype is {_name(actual)}, expected {_name(expected)}")
        expected, actual = (torch.view_as_real(each.resolve_conj()) for each in (expected, actual))
    form = _implied_format(expected, actual) if dtype is None else get_format(dtype)
    if actual.shape != expected.shape:
        return Comparison(False, f"shape is {list(actual.shape)}, expected {list(expected.shape)}")
    if not _carries(actual, form, exact_dtype or dtype is None):
        return Comparison(False, f"dtype is {_name(actual)}, expected {form}")

    scene = Scene(expected, actual, form, inputs)
    verdict = judge(measure(expected, actual, form, rounding or "host", criteria, scale), criteria, scene)
    if not verdict.passed and rounding is None and form.is_block:
        packed = judge(measure(expected, actual, form, "device", criteria, scale), criteria, scene)
        return packed if packed.passed else verdict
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


def judge(found: Measurement, criteria: Criteria, scene: Scene) -> Comparison:
    """The verdict on a measurement that was taken for the same criteria."""
    faults = _faults(found, criteria, scene)
    if faults and scene.all_zero():
        faults.insert(0, "output is all zero, reference is not")
    limits = []
    if found.lost_nans:
        limits.append(f"{found.lost_nans:,} NaN became infinite, a known limit of {scene.form} on the device")
    if found.reference_varies and (found.floor_pcc is None or found.floor_pcc < POOR_FLOOR):
        limits.append(
            f"limited by {scene.form}: a perfect kernel's PCC is {wording.pcc_text(found.floor_pcc)}"
        )
    atol, rtol, ulp = (found.atol, found.rtol, found.ulp) if found.finite else (None, None, None)
    message = "; ".join(faults + limits)
    return Comparison(not faults, message, found.pcc, atol, rtol, ulp, found.floor_pcc, bool(limits))


def _faults(found: Measurement, criteria: Criteria, scene: Scene) -> list[str]:
    faults = [wording.misplaced(scene, found)] if found.misplaced else []
    # No result correlates with a constant reference, so there the budget stands in for a stated PCC.
    by_pcc = criteria.pcc is not None and found.reference_varies
    if criteria.pcc is not None and by_pcc and (found.pcc is None or found.pcc < criteria.pcc):
        faults.append(wording.low_pcc(scene, found, criteria.pcc))
    if criteria.bounds_elements:
        if found.over:
            faults.append(wording.past_thresholds(scene, found, criteria))
    elif by_pcc:
        pass
    elif not scene.form.is_float:
        if found.over:
            faults.append(wording.unequal(scene, found))
    elif found.over:
        faults.append(wording.past_worst(scene, found, criteria.budget.worst))
    elif found.mean > criteria.budget.overall:
        limit = criteria.budget.overall + criteria.budget.worst / math.sqrt(found.finite)
        if found.mean > limit:
            faults.append(wording.past_overall(scene, found, limit))
    return faults


def _name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _implied_format(expected: Tensor, actual: Tensor) -> Format:
    """The result's own format, unless the reference is coarser or of another kind."""
    wanted, got = FORMATS.get(_name(expected)), FORMATS.get(_name(actual))
    if wanted is None or got is None:
        raise InputError(f"can't compare {_name(actual)} with {_name(expected)}")
    return got if wanted.kind == got.kind and wanted.bits >= got.bits else wanted


def _carries(actual: Tensor, form: Format, exactly: bool) -> bool:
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
