"""The verdict of `opsweep.comparison`, restated for repros that run without opsweep.

A repro carries the text of the functions that it needs, so they use nothing but torch and each other.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def outputs(result: Any) -> list[Any]:
    return list(result) if isinstance(result, (tuple, list)) else [result]


def power_below(values: Tensor, least: float, greatest: float) -> Tensor:
    return 2.0 ** (values.abs().nan_to_num(greatest).clamp(least, greatest).frexp().exponent - 1).double()


def nearest(expected: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The floor (the reference rounded once to the dtype), and the size of one ULP there."""
    info = torch.finfo(dtype)
    ulp = info.eps * power_below(expected, info.tiny, info.max)
    return ((expected / ulp).round() * ulp).to(dtype).double(), ulp


def exactly(expected: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return expected, torch.ones_like(expected)


def packed(expected: Tensor, dtype: torch.dtype, bits: int = 8) -> tuple[Tensor, Tensor]:
    """The floor and ULP for Tenstorrent's packer: ties away from zero, no subnormals, no NaN."""
    ulp = 2.0 ** (1 - bits) * power_below(expected, 2.0**-126, 2.0**127)
    size = ((expected.abs() / ulp + 0.5).floor() * ulp).nan_to_num(torch.inf, torch.inf)
    return (size * (size >= 2.0**-126)).copysign(expected).float().double(), ulp


def packed_blocks(bits: int, precise: bool = False) -> Callable:
    """The same for a block format, in which each 16 values of a row share an exponent."""

    def rounding(expected: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        values = packed(torch.atleast_1d(expected).float().double(), dtype)[0]
        values = values if precise else packed(values, dtype, 7)[0]
        width, sizes = values.shape[-1], values.abs().clamp(max=2.0**128)
        blocks = torch.nn.functional.pad(sizes, (0, -width % 16)).unflatten(-1, (-1, 16))
        top = power_below(blocks.amax(-1), 2.0**-126, 2.0**128).repeat_interleave(16, -1)[..., :width]
        steps = (sizes / top * 64 + 0.5).floor().clamp(max=127) // 2 ** (7 - bits)
        size = steps * top * 2.0 ** (1 - bits)
        floor = (size * (size >= 2.0**-126)).copysign(values).float().double()
        # An infinity wipes out its neighbours, which excuses no other value in their place.
        top = torch.where((top > 2.0**127) & (floor == 0), power_below(expected, 2.0**-126, 2.0**127), top)
        return floor.view(expected.shape), top.clamp(max=2.0**127).view(expected.shape) * 2.0 ** (1 - bits)

    return rounding


def require(good: Tensor, fault: str, actual: Tensor, expected: Tensor) -> None:
    if not good.all():
        at = tuple((~good).nonzero()[0].tolist())
        count = f"{int((~good).sum())} of {good.numel()} elements {fault}"
        raise AssertionError(f"{count}, the first at {list(at)}: got {actual[at]}, expected {expected[at]}")


def checked(actual: Tensor, expected: Tensor, dtype: torch.dtype, rounding: Callable) -> tuple[Tensor, ...]:
    """Checks shape, dtype, NaN and infinities. Gives both, the floor, the ULP, and what is finite."""
    actual, expected = torch.as_tensor(actual).detach(), torch.as_tensor(expected).detach().double()
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    actual, (floor, ulp) = actual.double(), rounding(expected, dtype)
    finite = actual.isfinite() & expected.isfinite() & floor.isfinite()
    nan = actual.isnan() & (expected.isnan() | floor.isnan())
    nan |= expected.isnan() & floor.isinf() & actual.isinf()
    require(finite | nan | (actual == floor), "have a wrong NaN or infinity", actual, expected)
    return actual, expected, floor, ulp, finite


def assert_close(
    actual: Tensor,
    expected: Tensor,
    dtype: torch.dtype,
    worst: float,
    overall: float,
    relative: float = 0,
    noise: Any = 0,
    rounding: Callable = nearest,
) -> None:
    """The error beyond the floor's, in ULP or in units of noise, is limited at its worst and on average."""
    actual, expected, floor, ulp, finite = checked(actual, expected, dtype, rounding)
    noise = torch.as_tensor(noise, dtype=torch.float64).abs().nan_to_num(0, 0)
    excess = (actual - expected).abs() - (floor - expected).abs().minimum(ulp / 2)
    excess = excess.minimum((actual - floor).abs()) / ulp.maximum(relative * expected.abs()).maximum(noise)
    require(~finite | (excess <= worst), f"are more than {worst} ULP over the floor", actual, expected)
    if finite.any():
        mean, limit = excess[finite].clamp(min=0).mean().item(), overall + worst / int(finite.sum()) ** 0.5
        assert mean <= limit, (
            f"the mean error is {mean:.3g} ULP over the floor, past the limit of {limit:.3g}"
        )


def assert_within(
    actual: Tensor, expected: Tensor, dtype: torch.dtype, rounding: Callable = nearest, **limits: float
) -> None:
    """Each stated limit holds: `pcc`, `ulp`, and `atol + rtol * abs(expected)`."""
    actual, expected, _, ulp, finite = checked(actual, expected, dtype, rounding)
    error = (actual - expected).abs()
    if "atol" in limits or "rtol" in limits:
        allowed = limits.get("atol", 0) + limits.get("rtol", 0) * expected.abs()
        require(~finite | (error <= allowed), "are past atol and rtol", actual, expected)
    if "ulp" in limits:
        require(~finite | (error <= limits["ulp"] * ulp), f"are past {limits['ulp']} ULP", actual, expected)
    if "pcc" in limits:
        pair = torch.stack([actual[finite], expected[finite]])
        pcc = torch.corrcoef(pair / pair.abs().amax(1, keepdim=True))[0, 1].item()
        assert round(pcc, 14) >= limits["pcc"], f"PCC is {pcc:.6f}, under {limits['pcc']}"


def assert_any(verify: Callable, *readings: dict[str, Any]) -> None:
    """A kernel may round a number such as 0.1 to float32 or to its dtype. One reading must pass."""
    for keywords in readings[1:]:
        try:
            return verify(**keywords)
        except AssertionError:
            pass
    return verify(**readings[0])
