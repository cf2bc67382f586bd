"""Importing a sweep module. This runs the user's code, so callers do it in a worker."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from enum import Enum
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from opsweep.errors import InputError
from opsweep.modules.axes import Axis, read_suites
from opsweep.modules.folder import Checkout, SweepFolder, standalone_module
from opsweep.modules.forks import ForkGuard
from opsweep.modules.neighbours import NeighbourFinder, refuse_hidden_neighbours
from opsweep.modules.seeding import seed_everything
from opsweep.modules.sources import PACKAGE, refuse_edited_files, refuse_other_copies
from opsweep.values import Objects, dumps, loads

DEFAULT_TIMEOUT = 30.0
_FUNCTIONS = ("run", "kernel", "reference", "invalidate_vector", "mesh_device_fixture")
_SPELT = (*_FUNCTIONS, "inputs", "canonical")


class NotASweep(InputError):
    """The file only serves other modules."""


class _Vector(dict[str, Any]):
    """What `invalidate_vector` sees: the parameters, and on request the names of their suite and module."""

    __slots__ = ("origin",)
    origin: dict[str, str]

    def __missing__(self, key: str) -> str:
        return self.origin[key]


@dataclass(frozen=True)
class Sweep:
    name: str
    module: ModuleType
    suites: dict[str, list[Axis] | InputError]
    objects: Objects
    timeout: float
    backend: str | None

    @property
    def declarative(self) -> bool:
        return not hasattr(self.module, "run")

    @property
    def has_own_code(self) -> bool:
        """Whether it tests more than the backend's ops."""
        return not self.declarative or hasattr(self.module, "kernel")

    def values(self, params: str) -> dict[str, Any]:
        """Fresh values for a stored vector."""
        values: dict[str, Any] = loads(params, self.objects)
        return values

    def why_invalid(self, suite: str, items: Any) -> str | None:
        """The module's reason to rule a vector out, given its `(name, value)` pairs; None if valid."""
        if (invalidate := getattr(self.module, "invalidate_vector", None)) is None:
            return None
        vector = _Vector(items)
        vector.origin = {"suite_name": suite, "sweep_name": self.name}
        try:
            answer = invalidate(vector)
        except Exception as error:
            raise InputError(f"invalidate_vector raised {_cause(error)} on {str(vector)[:300]}") from error
        if not isinstance(answer, tuple | list) or len(answer) != 2 or isinstance(answer[0], str):
            raise InputError(f"invalidate_vector must return (bool, reason), not {answer!r:.80}")
        return str(answer[1] or "no reason given") if answer[0] else None


def load_sweep(folder: SweepFolder, name: str) -> Sweep:
    """Import a module afresh, under a fixed seed so that what it draws is the same in every process."""
    file, objects = folder.file(name), Objects()
    if (standalone := standalone_module(name)) and str(file) == standalone.__file__:
        return Sweep(name, standalone, {}, objects, DEFAULT_TIMEOUT, standalone.backend)
    enter(folder.checkout)
    refuse_other_copies(folder.checkout.paths)
    refuse_hidden_neighbours(folder.checkout, file)
    refuse_edited_files(file)
    if folder.checkout.prepare:
        resolve_name(folder.checkout.prepare)()
    seed_everything(0)
    try:
        with _working_in(folder.checkout.root), ForkGuard():
            module = _import(folder, name, file)
            _check_contract(module, file.read_bytes())
            # Generators among the axes run here, so this is part of the import too.
            is_empty = folder.checkout.may_be_empty and module.parameters == {}
            suites = {} if is_empty else read_suites(module.parameters, objects)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise InputError(f"doesn't import: {_cause(error, file)}") from error
    for value in vars(module).values():
        if isinstance(value, type) and issubclass(value, Enum) and value.__module__ == module.__name__:
            dumps(list(value), objects)  # a stored vector may hold a member that no axis has any longer
    timeout = getattr(module, "TIMEOUT", DEFAULT_TIMEOUT)
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        raise InputError(f"TIMEOUT must be a positive number of seconds, not {timeout!r}")
    backend = getattr(module, "backend", None)
    if not isinstance(backend, str | None):
        raise InputError(f"`backend` must be the name of one backend, not {backend!r}")
    return Sweep(name, module, suites, objects, float(timeout), backend)


@cache
def enter(checkout: Checkout) -> None:
    """Lets this process import the project's code."""
    sys.path[:0] = checkout.paths
    # At the end, so that a sweep named `copy` or `torch` hides no library.
    sys.path += [str(Path(checkout.sweeps).parent), checkout.sweeps]
    sys.meta_path.insert(0, NeighbourFinder(checkout))


@contextmanager
def _working_in(directory: str | None) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(directory or before)
    try:
        yield
    finally:
        os.chdir(before)


def _import(folder: SweepFolder, name: str, file: Path) -> ModuleType:
    if list(getattr(sys.modules.get(PACKAGE), "__path__", ())) != [str(folder.path)]:
        for stale in [each for each in sys.modules if each.partition(".")[0] == PACKAGE]:
            del sys.modules[stale]
        sys.modules[PACKAGE] = module_from_spec(ModuleSpec(PACKAGE, None, is_package=True))
        sys.modules[PACKAGE].__path__ = [str(folder.path)]
    invalidate_caches()
    # Cached bytecode goes by whole seconds, so it can miss a quick edit. None is written or read for it.
    before, sys.dont_write_bytecode = (sys.dont_write_bytecode, sys.pycache_prefix), True
    if folder.checkout.root:
        # But a checkout's modules share large files, which each of hundreds of children would compile.
        cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        sys.dont_write_bytecode, sys.pycache_prefix = False, os.path.join(cache_home, "opsweep/bytecode")
    try:
        import_module(".".join((PACKAGE, *file.parent.relative_to(folder.path).parts)))
        loader = SourceFileLoader(f"{PACKAGE}.{name}", str(file))
        spec = spec_from_file_location(loader.name, file, loader=loader)
        assert spec is not None
        module = sys.modules[loader.name] = module_from_spec(spec)
        exec(loader.source_to_code(file.read_bytes(), str(file)), vars(module))
    finally:
        sys.dont_write_bytecode, sys.pycache_prefix = before
    return module


def _check_contract(module: ModuleType, source: bytes) -> None:
    if not hasattr(module, "parameters"):
        near = get_close_matches("parameters", [name for name in vars(module) if name[0] != "_"], 1, 0.7)
        near = [name for name in near if isinstance(getattr(module, name), dict)]
        if near or hasattr(module, "invalidate_vector") or hasattr(module, "run"):
            raise InputError(
                "defines no `parameters`" + (f"; is `{near[0]}` meant to be it?" if near else "")
            )
        raise NotASweep("defines no `parameters`")
    for name in _FUNCTIONS:
        if hasattr(module, name) and not callable(getattr(module, name)):
            raise InputError(f"`{name}` must be a function, not {getattr(module, name)!r:.60}")
    if not hasattr(module, "run"):
        _check_spelling(module, source)


def _check_spelling(module: ModuleType, source: bytes) -> None:
    """A misspelt `kernel` would leave the backend's own op under test, and that would pass."""
    functions = {name.lower(): name for name, value in vars(module).items() if callable(value)}
    unknown = [lower for lower, name in functions.items() if name not in _SPELT and name[0] != "_"]
    for name in _SPELT:
        for near in [] if hasattr(module, name) else get_close_matches(name, unknown, cutoff=0.8):
            found = functions[near]
            # One that the module goes on to use is a helper with a similar name.
            if len(re.findall(rf"\b{found}\b".encode(), source)) == 1:
                raise InputError(f"nothing calls `{found}`; is it meant to be `{name}`?")


def _cause(error: BaseException, file: Path | None = None) -> str:
    """An exception in one line, with the line of the user's file that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if file is None or each.filename == str(file)), None)
    where = f" ({Path(frame.filename).name}, line {frame.lineno})" if frame else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}{where}"
