"""The error of each element, for analyses that need more than the worst one."""

from typing import Any

import numpy as np
import torch
from msgspec import Struct

from opsweep.comparison import loops
from opsweep.errors import InputError
from opsweep.formats import check_rounding, get_format, loses_nan
from opsweep.formats.grid import grid_for
from opsweep.formats.tensors import as_tensor, dense


class ElementErrors(Struct, frozen=True):
    """float64 arrays of the result's shape."""

    floor: np.ndarray
    """The reference rounded once to the format."""
    step: np.ndarray
    """One ULP at the reference."""
    ulps: np.ndarray
    """The error in ULP. 0 for a NaN or infinity that is right, and infinite for one that is wrong."""


def elementwise_errors(expected: Any, actual: Any, dtype: object, rounding: str = "host") -> ElementErrors:
    form = get_format(dtype)
    check_rounding(rounding)
    reference, result = (dense(as_tensor(each), torch.float64) for each in (expected, actual))
    if reference.shape != result.shape:
        raise InputError(f"shape is {list(result.shape)}, expected {list(reference.shape)}")
    rounded, binade = reference.clone(), torch.ones_like(reference)
    if form.is_float:
        grid, scratch = grid_for(form, rounding, reference.shape), np.empty(loops.SCRATCH)
        addresses = reference.data_ptr(), rounded.data_ptr(), binade.data_ptr()
        loops.floor_all(*addresses, reference.numel(), grid, scratch)
    want, got, floor, step = reference.numpy(), result.numpy(), rounded.numpy(), (binade * form.eps).numpy()
    finite = np.isfinite(want) & np.isfinite(got) & np.isfinite(floor)
    right = (got == floor) | (np.isnan(got) & (np.isnan(floor) | np.isnan(want)))
    if loses_nan(form, rounding):
        right |= np.isnan(want) & np.isinf(got)
    with np.errstate(all="ignore"):
        ulps = np.where(finite, abs(got - want) / step, np.where(right, 0.0, np.inf))
    return ElementErrors(floor, step, ulps)
