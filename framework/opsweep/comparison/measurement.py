"""The figures of one result, from one compiled pass: the accelerator of `specification.py`.

Nothing here decides whether the result passes.
"""

import math
from fractions import Fraction

import numpy as np
import torch
from msgspec import Struct
from msgspec.structs import replace
from torch import Tensor

from opsweep.comparison import loops
from opsweep.comparison.criteria import Criteria
from opsweep.comparison.scene import Scene
from opsweep.comparison.specification import independent, without_overflow
from opsweep.formats import FORMATS, plain_rounding
from opsweep.formats.grid import grid_for
from opsweep.formats.tensors import dense

_KINDS = {torch.float64: loops.FLOAT64, torch.float32: loops.FLOAT32, torch.bfloat16: loops.BFLOAT16}


class Measurement(Struct, frozen=True, gc=False):
    """Positions count elements in row-major order, and are -1 where there is no such element.

    The figures cover the elements at which the reference, its floor and the result are all finite.
    """

    size: int
    finite: int
    independent: int
    """How many of those count in the limit on the mean. It is only worked out where that may decide."""
    pcc: float | None
    floor_pcc: float | None
    reference_varies: bool
    atol: float
    atol_at: int
    rtol: float
    ulp: float
    worst: float
    """The largest excess over the floor or, with stated thresholds, the furthest past them."""
    worst_at: int
    mean: float
    """The mean excess over the floor."""
    over: int
    """How many elements are past the limit for one element."""
    misplaced: int
    """How many elements are NaN or infinite and should not be, or the reverse, or the wrong one."""
    misplaced_at: int
    lost_nans: int
    """How many of the reference's NaNs the format turned into infinities."""


def measure(scene: Scene) -> Measurement:
    if not scene.form.is_float:
        return _measure_integers(scene)
    found = _measure_floats(scene)
    if not (found.misplaced and _may_overflow(scene)):
        return found
    actual, expected = scene.actual.double(), scene.expected.double()
    rounding = plain_rounding(scene.form, scene.rounding)
    held = without_overflow(actual, expected, rounding, scene.criteria, scene.noise)
    return _measure_floats(replace(scene, actual=held))


def _may_overflow(scene: Scene) -> bool:
    """A quick bound, in which one ULP counts as twice the largest value."""
    largest = scene.expected.double().abs().nan_to_num_(0, 0).max().item()
    noise = torch.as_tensor(scene.noise).double().abs().nan_to_num_(0, math.inf).max().item()
    reach = scene.criteria.worst * max((2 + scene.criteria.relative) * largest, noise)
    return 2 * (largest + reach) >= scene.form.max


def _measure_floats(scene: Scene) -> Measurement:
    expected, actual, form, criteria = scene.expected, scene.actual, scene.form, scene.criteria
    native = form.bits >= 16 and actual.dtype is form.torch_dtype
    expected, actual, size = _readable(expected), _readable(actual), actual.numel()
    sources = (expected.data_ptr(), _KINDS[expected.dtype], actual.data_ptr(), _KINDS[actual.dtype], 0, 0)
    if scene.scale is not None:
        scale = _readable(scene.scale)
        sources = (*sources[:4], scale.data_ptr(), _KINDS[scale.dtype])
    arguments = sources, size, native, grid_for(form, scene.rounding, actual.shape), _limits(scene)
    scratch = np.empty(loops.SCRATCH)
    sums, pivots, errors, counts = loops.sweep(*arguments, (1.0, 1.0), scratch)
    skipped, misplaced, lost_nans, over, atol_at, worst_at, misplaced_at = counts
    finite = size - skipped
    if finite and not (_in_range(sums[1], pivots[0], expected) and _in_range(sums[3], pivots[1], actual)):
        sums = loops.sweep(*arguments, (_gain(expected, form.max), _gain(actual, math.inf)), scratch)[0]
    sx, sxx, sy, syy, sxy, sf, sff, sxf = sums
    if criteria.pcc is not None and not (sxx > 0 or criteria.bounds_elements):
        return _measure_floats(replace(scene, criteria=criteria._replace(pcc=None)))
    atol, rtol, ulp, worst, total = errors
    mean = total / finite if finite else 0.0
    return Measurement(
        size,
        finite,
        min(independent(expected), finite) if not over and mean > criteria.mean_limit(finite) else finite,
        _correlation(finite, sx, sxx, sy, syy, sxy),
        _correlation(finite, sx, sxx, sf, sff, sxf),
        sxx > 0,
        atol,
        atol_at,
        rtol,
        ulp,
        worst,
        worst_at,
        mean,
        over,
        misplaced,
        misplaced_at,
        lost_nans,
    )


def _readable(tensor: Tensor) -> Tensor:
    if tensor.dtype in _KINDS:
        return tensor.contiguous()
    return dense(tensor, torch.float32 if tensor.element_size() <= 2 else torch.float64)


def _limits(scene: Scene) -> loops.Limits:
    criteria = scene.criteria
    if criteria.bounds_elements:
        atol, rtol, ulp = criteria.atol, criteria.rtol, criteria.ulp
        absolute = math.inf if atol is None and rtol is None else float(atol or 0)
        return True, 0.0, absolute, float(rtol or 0), math.inf if ulp is None else float(ulp)
    if criteria.pcc is not None:
        return False, math.inf, 0.0, 0.0, 0.0
    per_scale = 0.0 if scene.scale is None else float(scene.per_scale)
    return False, float(criteria.worst), float(criteria.relative), per_scale, 0.0


def _in_range(squares: float, pivot: float, tensor: Tensor) -> bool:
    """Whether a sum of squares neither overflowed nor underflowed. Only float64 values can make it."""
    if 1e-280 < squares < 1e280 or tensor.dtype is not torch.float64:
        return True
    return squares == 0 and abs(pivot) > 1e-100


def _gain(tensor: Tensor, limit: float) -> float:
    """The power of two that brings the largest magnitude up to `limit` near to 1."""
    sizes = tensor.double().abs().nan_to_num(0.0, 0.0)
    largest = sizes.masked_fill_(sizes > 2 * limit, 0.0).max().item()
    return 2.0 ** -max(math.frexp(largest)[1], -1022)


def _correlation(count: int, sx: float, sxx: float, sy: float, syy: float, sxy: float) -> float | None:
    if count < 2:
        return None
    x_spread, y_spread = sxx - sx * sx / count, syy - sy * sy / count
    if x_spread <= 0 or y_spread <= 0:
        return None
    together = sxy - sx * sy / count
    if together == x_spread == y_spread:
        return 1.0
    return max(-1.0, min(1.0, together / math.sqrt(x_spread) / math.sqrt(y_spread)))


def _measure_integers(scene: Scene) -> Measurement:
    """float64 gives the correlation, but can't tell neighbours apart above 2**53: errors are exact."""
    expected, actual = scene.expected, scene.actual
    if not expected.is_floating_point() and (same := _if_identical(expected.numpy(), actual.numpy())):
        return same
    rough = _measure_floats(Scene(expected, actual, FORMATS["float64"], criteria=Criteria(0.0, 0.0)))
    if rough.misplaced:
        return replace(rough, ulp=rough.atol)
    want, got = (_exact(tensor).ravel() for tensor in (expected, actual))
    if want.dtype != got.dtype and (abs(got.astype(float)) >= 2**53).any():
        want, got = (np.array(list(map(Fraction, each.tolist()))) for each in (want, got))
    where = np.flatnonzero(want != got)
    if not where.size:
        return rough
    want, got = want[where], got[where]
    gaps = np.maximum(want, got) - np.minimum(want, got)
    errors = (gaps.view(np.uint64) if gaps.dtype == np.int64 else gaps).astype(float)
    sizes = abs(want.astype(float))
    stated, _, atol, rtol, ulp = _limits(scene)
    noise = 0 if scene.scale is None else np.ravel(scene.noise)[where]
    scores = errors - (np.minimum(atol + rtol * sizes, ulp) if stated else noise)
    with np.errstate(divide="ignore"):
        relative = float((errors / sizes).max())
    return replace(
        rough,
        atol=float(errors.max()),
        atol_at=int(where[errors.argmax()]),
        rtol=relative,
        ulp=float(errors.max()),
        worst=max(float(scores.max()), 0.0),
        worst_at=int(where[scores.argmax()]),
        over=int((scores > 0).sum()),
    )


def _if_identical(want: np.ndarray, got: np.ndarray) -> Measurement | None:
    """The usual case, whose figures need no conversion to float64."""
    # NumPy compares signed with unsigned 64-bit integers as floats.
    if not want.size or np.result_type(want, got).kind == "f" or not np.array_equal(want, got):
        return None
    varies = bool(got.min() != got.max())
    pcc, size = 1.0 if varies else None, got.size
    return Measurement(size, size, size, pcc, pcc, varies, 0.0, -1, 0.0, 0.0, 0.0, -1, 0.0, 0, 0, -1, 0)


def _exact(tensor: Tensor) -> np.ndarray:
    """The values in a type that holds each of them, and each difference between two."""
    if tensor.is_floating_point():
        return tensor.double().numpy()
    array = tensor.numpy()
    return array if array.dtype == np.uint64 else array.astype(np.int64, copy=False)
