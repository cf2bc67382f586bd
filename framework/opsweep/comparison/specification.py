"""The verdict in plain torch. This is the specification, and `measurement.py` is its accelerator.

Repros carry these functions as text, so they use nothing but torch, the standard library and each other.
`rounding` is what `formats.plain_rounding` gives.
"""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from opsweep.comparison.criteria import Criteria


def units(expected: Tensor, ulp: Tensor, criteria: Criteria, noise: Any) -> Tensor:
    """What the excess of each element is counted in."""
    return ulp.maximum(criteria.relative * expected.abs()).fmax(torch.as_tensor(noise).double().abs())


def without_overflow(
    actual: Tensor, expected: Tensor, rounding: Callable, criteria: Criteria, noise: Any
) -> Tensor:
    """The result, with the floor wherever only one of the two overflows and the budget accounts for that."""
    floor, ulp = rounding(expected)
    reach = criteria.worst * units(expected, ulp, criteria, noise)
    nearer, further = (rounding(expected + sign * reach.copysign(expected))[0] for sign in (-1, 1))
    overflowed = actual.isinf() & floor.isfinite() & (actual == further)
    held = floor.isinf() & actual.isfinite() & (actual * expected.sign() >= nearer * expected.sign())
    excused = (overflowed | held) & expected.isfinite() & (not criteria.bounds_elements)
    return torch.where(excused, floor, actual)


def independent(expected: Tensor) -> int:
    """How many errors may cancel in a mean. Equal values round alike, which matters where there are few."""
    some = expected.detach().flatten()[:: expected.numel() // 512 | 1].double().nan_to_num(0, 0, 0)
    distinct = len(some.unique())
    return max(distinct if distinct <= 64 else expected.numel(), 1)


def measure_plainly(
    actual: Tensor, expected: Tensor, rounding: Callable, criteria: Criteria, noise: Any = 0
) -> SimpleNamespace:
    """The figures that `failed_checks` decides by, and the elements that are `wrong`."""
    is_float = actual.is_floating_point()
    # Integers above 2**53 are equal as float64.
    unequal = 0 if is_float or expected.is_floating_point() else actual.long() != expected.long()
    actual, expected = actual.double(), expected.double()
    floor, ulp = rounding(expected)
    if is_float:
        actual = without_overflow(actual, expected, rounding, criteria, noise)
    finite = actual.isfinite() & expected.isfinite() & floor.isfinite()
    nan = actual.isnan() & (expected.isnan() | floor.isnan())
    nan |= expected.isnan() & floor.isinf() & actual.isinf()
    misplaced = ~(finite | nan | (actual == floor))

    error = (actual - expected).abs().maximum(torch.as_tensor(unequal).double())
    # The floor's own error excuses half an ULP at most: a value that its block wiped out excuses only zero.
    excess = (error - (floor - expected).abs().minimum(ulp / 2)).minimum((actual - floor).abs())
    excess = (excess / units(expected, ulp, criteria, noise)).clamp(min=0)
    if criteria.bounds_elements:
        over = error > (math.inf if criteria.ulp is None else criteria.ulp) * ulp
        if criteria.atol is not None or criteria.rtol is not None:
            over |= error > (criteria.atol or 0) + (criteria.rtol or 0) * expected.abs()
    else:
        over = excess > criteria.worst if is_float else error > noise
    return SimpleNamespace(
        independent=min(independent(expected), int(finite.sum())),
        misplaced=int(misplaced.sum()),
        over=int((over & finite).sum()),
        mean=excess[finite].mean().nan_to_num(0).item(),
        pcc=correlation(actual[finite], expected[finite]),
        reference_varies=len(expected[finite].unique()) > 1,
        wrong=misplaced | (over & finite),
    )


def correlation(actual: Tensor, expected: Tensor) -> float | None:
    if len(actual.unique()) < 2 or len(expected.unique()) < 2:
        return None
    pair = torch.stack([actual, expected])
    return round(torch.corrcoef(pair / pair.abs().amax(1, keepdim=True))[0, 1].item(), 14)
