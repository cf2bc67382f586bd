"""Tensors on the modelled device. Each operation on one is a primitive op, whose result is stored."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from opsweep.formats import Format


class Device:
    """Counts the steps of an op without running them. `running.Packer` runs them."""

    def __init__(self) -> None:
        self.steps = 0

    def compute(self, function: str | Callable[..., Any], operands: tuple[Any, ...], whole: bool) -> Any:
        """A step's result before it is stored."""
        return None

    def store(self, result: Any, form: Format) -> Any:
        return None


class Stored:
    """A tensor on the device. `x.exp()` is `torch.exp` as one step, and so for any name in torch."""

    def __init__(self, device: Device, form: Format, result: Any) -> None:
        self.device, self.form, self.result = device, form, result

    @cached_property
    def value(self) -> Any:
        """Stored on first use, so that `into` can still choose the format."""
        return self.device.store(self.result, self.form)

    def into(self, other: Stored | Format) -> Stored:
        """The step, written to a tensor that was made beforehand in another format."""
        return Stored(self.device, other if isinstance(other, Format) else other.form, self.result)

    def step(self, function: str | Callable[..., Any], *others: Any, whole: bool = False) -> Stored:
        """One primitive. As in TT-NN, the result has the format of the first tensor.

        It works element by element, padding included, unless it needs the `whole` tensor.
        """
        self.device.steps += 1
        return Stored(self.device, self.form, self.device.compute(function, (self, *others), whole))

    def where(self, condition: Stored, other: Stored | float) -> Stored:
        return self.step(lambda this, mask, that: this.where(mask != 0, that), condition, other)

    def __getattr__(self, name: str) -> Callable[..., Stored]:
        return partial(self.step, name)

    def __add__(self, other: Stored | float) -> Stored:
        return self.step("add", other)

    def __sub__(self, other: Stored | float) -> Stored:
        return self.step("sub", other)

    def __rsub__(self, other: float) -> Stored:
        return self.step("rsub", other)

    def __mul__(self, other: Stored | float) -> Stored:
        return self.step("mul", other)

    def __neg__(self) -> Stored:
        return self.step("neg")
