"""Who rounds a format: torch, or the module that its record names."""

from functools import cache, partial
from pkgutil import resolve_name
from typing import Any, Protocol

from torch import Tensor

from opsweep.formats.records import Format, check_rounding
from opsweep.formats.specification import exactly, nearest


class Rounder(Protocol):
    """The functions of a module that rounds in a way that torch can't."""

    def specification(self, form: Format, rounding: str) -> partial[tuple[Tensor, Tensor]]:
        """What `plain_rounding` gives."""

    def loses_nan(self, form: Format, rounding: str) -> bool:
        """Whether NaN turns into an infinity."""

    def compiled_floor(self) -> Any:
        """The specification for one chunk, from `machine.floor_function`. The module keeps it alive."""

    def quantize(self, source: Tensor, out: Tensor, form: Format, rounding: str) -> None:
        """Round `source` into `out`. Both are float32, contiguous and not empty."""


_load = cache(resolve_name)


def rounder_for(form: Format, rounding: str) -> Rounder | None:
    """None where torch rounds: on the host into a dtype of its own, and wherever no module is named."""
    if not form.rounder or (rounding == "host" and not form.is_block):
        return None
    rounder: Rounder = _load(form.rounder)
    return rounder


def loses_nan(form: Format, rounding: str) -> bool:
    """Whether NaN turns into an infinity, so that an infinity of either sign is right in its place."""
    rounder = rounder_for(form, rounding)
    return rounder is not None and rounder.loses_nan(form, rounding)


def plain_rounding(form: Format, rounding: str) -> partial[tuple[Tensor, Tensor]]:
    """The specification of a rounding, which takes a float64 reference and gives its floor and ULP.

    A repro can print it: the function is at the top of its module, and the keywords are literals or dtypes.
    """
    check_rounding(rounding)
    if rounder := rounder_for(form, rounding):
        return rounder.specification(form, rounding)
    if form.is_float:
        return partial(nearest, dtype=form.torch_dtype, precision=form.precision)
    return partial(exactly)
