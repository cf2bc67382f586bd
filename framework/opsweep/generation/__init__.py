"""Expanding suites into vectors, and keeping the store's copy of them current."""

from opsweep.generation.expansion import MAX_VECTORS, Expansion, ModuleInfo, expand_suite
from opsweep.generation.refresh import DeviceChoice, Generated, Generation, describe_modules, generate
from opsweep.generation.thinning import Thinning

__all__ = [
    "MAX_VECTORS",
    "DeviceChoice",
    "Expansion",
    "Generated",
    "Generation",
    "ModuleInfo",
    "Thinning",
    "describe_modules",
    "expand_suite",
    "generate",
]
