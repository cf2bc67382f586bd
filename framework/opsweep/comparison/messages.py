"""A mismatch in words: how many elements, which is the worst, where it is, and the limit."""

import math

import numpy as np
import torch

from opsweep.comparison.elements import elementwise_errors
from opsweep.comparison.measurement import Measurement
from opsweep.comparison.scene import Scene
from opsweep.model.failure import Check

ALL_ZERO = "output is all zero, reference is not"
Index = tuple[int, ...]


def share(count: int, size: int) -> str:
    elements = "element" if size == 1 else "elements"
    return f"{count:,} of {size:,} {elements} ({100 * count / size:.3g}%)"


def pcc_text(pcc: float | None) -> str:
    """Rounded down, so that a PCC under its limit never reads as equal to it."""
    return "undefined" if pcc is None else f"{np.floor(pcc * 1e6) / 1e6:.6f}"


def describe(check: Check, scene: Scene, found: Measurement) -> str:
    criteria = scene.criteria
    if check == "non_finite":
        first = _element(scene, found.misplaced_at)
        return f"wrong NaN or infinity in {share(found.misplaced, found.size)}, the first {first}"
    if check == "pcc":
        return _low_pcc(scene, found, criteria.pcc or 0)
    count, worst = share(found.over, found.size), f"the worst {_element(scene, found.worst_at)}"
    if check == "thresholds":
        stated = {"atol": criteria.atol, "rtol": criteria.rtol, "ulp": criteria.ulp}
        limits = ", ".join(f"{name} {limit:g}" for name, limit in stated.items() if limit is not None)
        return f"{count} past the limit of {limits}, {worst}"
    if check == "equality":
        return f"{count} unequal, {worst}"
    error, limit = _in_ulp(scene, _index(scene, found.worst_at))
    if check == "worst":
        return f"{count} past the error limit, {worst} (off by {error:.3g} ULP, limit {limit:.3g} ULP)"
    times = found.mean / criteria.mean_limit(found.independent)
    mean = f"the mean error of {found.finite:,} elements is {times:.2f} times its limit"
    return f"{mean}, {worst} (off by {error:.3g} ULP)"


def _low_pcc(scene: Scene, found: Measurement, limit: float) -> str:
    text = f"PCC {pcc_text(found.pcc)} over {found.finite:,} elements is under the limit of {limit:g}"
    if not found.misplaced and (found.floor_pcc is None or found.floor_pcc < limit):
        text += f" (so is the floor's in {scene.form}, {pcc_text(found.floor_pcc)})"
    return text if found.atol_at < 0 else f"{text}, the worst {_element(scene, found.atol_at)}"


def _index(scene: Scene, position: int) -> Index:
    return tuple(map(int, np.unravel_index(position, scene.actual.shape)))


def _in_ulp(scene: Scene, index: Index) -> tuple[float, float]:
    """An element's error and its limit. In a block format, its row sets its ULP."""
    row, column = index[:-1], index[-1:]
    errors = elementwise_errors(scene.expected[row], scene.actual[row], scene.form, scene.rounding)
    want, ulp = scene.expected[index].item(), errors.step[column]
    noise = 0 if scene.scale is None else abs(scene.scale[index].item()) * scene.per_scale
    unit = max(ulp, scene.criteria.relative * abs(want), noise)
    rounded_off = min(abs(errors.floor[column] - want) / ulp, 0.5)
    return float(errors.ulps[column]), float(rounded_off + scene.criteria.worst * unit / ulp)


def _number(value: float, exactly: bool = False) -> str:
    """Enough digits to tell two float32 values apart, and all those of an integer."""
    return str(value) if exactly or not isinstance(value, float) else f"{value:.9g}"


def _element(scene: Scene, position: int) -> str:
    index = _index(scene, position)
    got, want = scene.actual[index].item(), scene.expected[index].item()
    if not scene.form.is_float and isinstance(want, float) and want.is_integer():
        want = int(want)
    exactly = scene.form.bits == 64
    text = f"at {list(index)}: got {_number(got, exactly)}, expected {_number(want, exactly)}"
    if scene.form.is_float and scene.form.max < abs(want) < math.inf:
        text += f" (which overflows {scene.form})"
    try:
        inputs = {name: each.expand(scene.actual.shape)[index] for name, each in scene.named_inputs().items()}
    except RuntimeError:  # No one input is behind the element.
        return text
    quoted = [
        f"{name} = {_number(each.item(), each.dtype is torch.float64)}" for name, each in inputs.items()
    ]
    return f"{text}, for {', '.join(quoted)}" if quoted else text
