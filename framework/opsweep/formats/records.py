"""One record for each number format. Its limits are derived."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from opsweep.errors import unknown

if TYPE_CHECKING:
    import torch

BLOCK = 16
"""How many neighbours along the last dimension share an exponent in `bfloat8_b` and `bfloat4_b`."""
ROUNDINGS = ("host", "device", "device_precise")
_PACKER = "opsweep.tenstorrent.packer"


class Format(Struct, frozen=True, cache_hash=True):
    name: str
    kind: Literal["float", "block", "int", "bool"]
    bits: float
    """Storage for one element, with its share of a block's exponent."""
    precision: int
    """Bits of magnitude, the leading one included."""
    min_exponent: int = 0
    max_exponent: int = 0
    reserved: int = 0
    """How many of the largest magnitudes stand for NaN instead."""
    signed: bool = True
    block: int = 1
    """How many neighbours along the last dimension share an exponent."""
    rounder: str = ""
    """The module that rounds it where torch can't, imported on first use. See `rounders.Rounder`."""

    @property
    def is_float(self) -> bool:
        return self.kind in ("float", "block")

    @property
    def is_block(self) -> bool:
        return self.kind == "block"

    @property
    def eps(self) -> float:
        """The gap between 1 and the next value."""
        return 2.0 ** (1 - self.precision) if self.is_float else 1.0

    @property
    def tiny(self) -> float:
        """The smallest positive normal value."""
        return 2.0**self.min_exponent

    @property
    def max(self) -> float:
        if self.is_float:
            return (2 - (1 + self.reserved) * self.eps) * 2.0**self.max_exponent
        return (1 << self.precision) - 1

    @property
    def min(self) -> float:
        if self.is_float:
            return -self.max
        return -(1 << self.precision) if self.signed else 0

    @property
    def holder(self) -> str:
        """The torch dtype that holds it on the host."""
        return "float32" if self.is_block else self.name

    @property
    def torch_dtype(self) -> torch.dtype:
        import torch

        dtype: torch.dtype = getattr(torch, self.holder)
        return dtype

    def __str__(self) -> str:
        return self.name


FORMATS = {
    each.name: each
    for each in (
        Format("float64", "float", 64, 53, -1022, 1023),
        Format("float32", "float", 32, 24, -126, 127),
        Format("float16", "float", 16, 11, -14, 15),
        Format("bfloat16", "float", 16, 8, -126, 127, rounder=_PACKER),
        Format("float8_e4m3fn", "float", 8, 4, -6, 8, reserved=1),
        Format("float8_e4m3fnuz", "float", 8, 4, -7, 7),
        Format("float8_e5m2", "float", 8, 3, -14, 15),
        Format("float8_e5m2fnuz", "float", 8, 3, -15, 15),
        Format("bfloat8_b", "block", 8 + 8 / BLOCK, 7, -126, 127, block=BLOCK, rounder=_PACKER),
        Format("bfloat4_b", "block", 4 + 8 / BLOCK, 3, -126, 127, block=BLOCK, rounder=_PACKER),
        *(Format(f"int{bits}", "int", bits, bits - 1) for bits in (8, 16, 32, 64)),
        *(Format(f"uint{bits}", "int", bits, bits, signed=False) for bits in (8, 16, 32, 64)),
        Format("bool", "bool", 8, 1, signed=False),
    )
}


def get_format(dtype: object) -> Format:
    """The format for a name in any letter case, or for a torch, NumPy or ttnn dtype."""
    if isinstance(dtype, Format):
        return dtype
    text = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    found = FORMATS.get(text) or FORMATS.get(text.rpartition(".")[2].strip().lower().rstrip("_"))
    if found is None:
        raise unknown("dtype", text, FORMATS)
    return found


def check_rounding(rounding: str) -> None:
    if rounding not in ROUNDINGS:
        raise unknown("rounding", rounding, ROUNDINGS)
