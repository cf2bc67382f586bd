"""Number formats, and how values are rounded into them.

Looking a format up imports neither torch nor numba. `quantize` and `convert` load them on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from opsweep.formats.records import BLOCK, FORMATS, ROUNDINGS, Format, check_rounding, get_format

if TYPE_CHECKING:
    from opsweep.formats.rounding import convert, quantize

__all__ = ["BLOCK", "FORMATS", "ROUNDINGS", "Format", "check_rounding", "convert", "get_format", "quantize"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.rounding"), name)
    return value
