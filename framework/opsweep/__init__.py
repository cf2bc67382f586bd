"""Sweep tests and a results database for tensor op libraries.

Names load on first use, so importing the package costs nothing and pulls in neither torch nor numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "OpsweepError": "errors",
    "Unsupported": "errors",
    "Comparison": "model",
    "Result": "model",
    "assert_close": "comparison",
    "compare": "comparison",
    "quantize": "formats",
    "excluding": "inputs",
    "log_uniform": "inputs",
    "nonzero": "inputs",
    "normal": "inputs",
    "scalar": "inputs",
    "shapes": "inputs",
    "special": "inputs",
    "generate": "api",
    "results": "api",
    "run": "api",
    "triage": "api",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'opsweep' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"opsweep.{_EXPORTS[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
