"""Finding the values that are too much for the reference itself, were it computed step by step in float32."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opsweep.formats import FORMATS
from opsweep.noise.steps import Steps, floats_in, name_of, tensors_in
from opsweep.noise.survey import run_plainly

_FLOAT32 = FORMATS["float32"]
_FAR = 1e12
_ARITHMETIC = ("add", "sub", "rsub", "mul", "div")


def _bounded(values: Tensor) -> Tensor:
    if not values.is_floating_point():
        return values
    size = values.abs()
    return torch.where(
        size > _FLOAT32.max, values * math.inf, values * (size >= _FLOAT32.tiny * _FLOAT32.eps)
    )


def _has(tensors: Sequence[Tensor], test: Callable[[Tensor], Tensor]) -> bool:
    return any(bool(test(each).any()) for each in tensors)


class _Plain(Steps):
    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)


class _Bounded(Steps):
    """Gives each step float32's range, and leaves it its precision."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = 0
        self.is_indeterminate = False
        """A step made a NaN as 0 * inf does, which another formula, or another order, may not."""
        self.is_undefined = self.has_overflowed = False

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        result, name, operands = op(*args, **kwargs), name_of(op), floats_in(*args)
        self.steps += kind != "fused"
        if name == "_to_copy" and not floats_in(result) and result.dtype is not torch.bool:
            self.is_undefined |= not bool(((args[0] - result).abs() < 1).all())
        if name in _ARITHMETIC or kind in ("sum", "matrix", "product"):
            made_nan = _has(floats_in(result), torch.isnan) and not _has(operands, torch.isnan)
            # A kernel may skip what the reference multiplies by zero.
            skippable = name == "mul" or kind == "matrix"
            skips = skippable and _has(operands, lambda x: x == 0) and _has(operands, lambda x: ~x.isfinite())
            self.is_indeterminate |= made_nan or skips
        if kind in ("sum", "matrix", "product"):
            self.is_undefined |= self._may_overflow(kind, op, args, kwargs)
        elif kind == "opaque":  # It may sum any of its operands, as a pool or a transform does.
            self.is_undefined |= _has(operands, lambda x: x.abs().nan_to_num(0, 0).sum() > _FLOAT32.max)
        if name.startswith("convolution"):  # Its padding may be multiplied, or skipped.
            self.is_undefined |= _has(operands, lambda x: ~x.isfinite())
        bounded = [_bounded(each) for each in tensors_in(result)]
        self.has_overflowed |= _has(bounded, torch.isinf)
        return bounded[0] if isinstance(result, Tensor) else tuple(bounded) if bounded else result

    def _may_overflow(self, kind: str, op: Any, args: Any, kwargs: Any) -> bool:
        """In the worst order of its terms."""

        def of(change: Callable[[Tensor], Tensor]) -> list[Tensor]:
            changed = [
                change(each.abs().nan_to_num(0, 0)) if isinstance(each, Tensor) and floats_in(each) else each
                for each in args
            ]
            return floats_in(op(*changed, **kwargs))

        if kind != "product":
            return _has(of(lambda x: x), lambda x: x > _FLOAT32.max)
        least = of(lambda x: x.clamp(max=1).masked_fill(x == 0, 1))
        return _has(of(lambda x: x.clamp(min=1)), lambda x: x > _FLOAT32.max) or _has(
            least, lambda x: x < _FLOAT32.tiny
        )


def _torch_overflows(
    reference: Callable[..., list[Tensor]], inputs: Sequence[Tensor], exact: list[Tensor]
) -> bool:
    """Inside one op, where no step can be seen."""
    try:
        outputs = reference(*(each.float() if each.is_floating_point() else each for each in inputs))
    except RuntimeError:  # It mixes them with float64 constants.
        return False
    pairs = zip(outputs, exact, strict=True)
    return any(
        not (got.isnan().equal(want.isnan()) and got.float().isinf().equal(want.float().isinf()))
        for got, want in pairs
    )


def is_extreme(reference: Callable[..., list[Tensor]], inputs: Sequence[Tensor]) -> bool:
    mode = _Bounded()
    try:
        outputs, unbounded = (run_plainly(reference, inputs, each) for each in (mode, _Plain()))
    except Exception:  # An infinity on the way made it raise, or its steps can't be followed.
        return mode.has_overflowed
    if mode.is_undefined or (mode.is_indeterminate and mode.steps > 1 and _has(outputs, torch.isnan)):
        return True
    if _has(floats_in(*inputs), lambda x: ~(x.abs() < _FAR)) and _torch_overflows(
        reference, inputs, unbounded
    ):
        return True
    for got, want in zip(outputs, unbounded, strict=True):
        got, want = _bounded(got.detach().double()), _bounded(want.detach().double())
        finite = want[want.isfinite()].abs()
        typical = float(finite.median()) if finite.numel() else 0
        close = torch.isclose(got, want, 1e-3, max(1e-6 * typical, 1e4 * _FLOAT32.tiny), equal_nan=True)
        if not close.all():
            return True
    return False
