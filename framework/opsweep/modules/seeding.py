"""Seeds `random`, NumPy and torch without importing either library.

A library that is imported later, by the module or inside its `run`, is seeded as it arrives.
"""

import random
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def _seed_torch(torch: Any, seed: int) -> None:
    # torch.manual_seed takes 100 times as long, queueing the seed for each kind of accelerator.
    torch.default_generator.manual_seed(seed)
    if _has_accelerator(torch):
        torch.manual_seed(seed)


def _has_accelerator(torch: Any) -> bool:
    return bool(torch.version.cuda or torch.version.hip or sys.platform == "darwin")


_SEEDERS: dict[str, Callable[[Any, int], None]] = {
    "numpy.random": lambda module, seed: module.seed(seed % 2**32),
    "torch": _seed_torch,
}


class _SeedOnImport:
    seed = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _SEEDERS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_seed(module: ModuleType) -> None:
            # The library's own import may draw numbers, which it wouldn't had it been imported before.
            state = random.getstate()
            execute(module)
            random.setstate(state)
            _SEEDERS[name](module, self.seed)

        spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec


_ON_IMPORT = _SeedOnImport()


def last_seed() -> int:
    return _ON_IMPORT.seed


def seed_everything(seed: int) -> None:
    _ON_IMPORT.seed = seed
    if _ON_IMPORT not in sys.meta_path:
        sys.meta_path.insert(0, _ON_IMPORT)
    random.seed(seed)
    for name, seed_library in _SEEDERS.items():
        if module := sys.modules.get(name):
            seed_library(module, seed)
