"""Stand-ins for torch's modules that import them on first use, so that the catalog loads without torch."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["F", "torch"]


def _deferred(name: str) -> ModuleType:
    module = ModuleType(name)
    vars(module)["__getattr__"] = lambda attribute: getattr(import_module(name), attribute)
    return module


if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F
else:
    torch, F = _deferred("torch"), _deferred("torch.nn.functional")
