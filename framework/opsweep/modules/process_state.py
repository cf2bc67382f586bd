"""What a module can change for its whole process, for the callers that run several modules in one.

Workers need none of this, since each serves one module.
"""

import builtins
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import resolve_name
from typing import Any, NamedTuple

from opsweep.modules.exits import guarded_exits
from opsweep.modules.patches import Slot, note_originals, patches, put
from opsweep.modules.sources import is_installed, note_imported_files

_State = dict[Any, Any]


class _Switch(NamedTuple):
    library: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    initial: Any


def _attribute(holder: Callable[[Any], Any], name: str, initial: Any) -> _Switch:
    return _Switch(
        "torch", lambda t: getattr(holder(t), name), lambda t, value: setattr(holder(t), name, value), initial
    )


def _accessors(getter: str, setter: str, initial: Any) -> _Switch:
    return _Switch("torch", lambda t: getattr(t, getter)(), lambda t, to: getattr(t, setter)(to), initial)


_SWITCHES = {
    "dtype": _Switch(
        "torch",
        lambda t: str(t.get_default_dtype()).removeprefix("torch."),
        lambda t, name: t.set_default_dtype(getattr(t, name)),
        "float32",
    ),
    "device": _Switch(
        "torch",
        lambda t: str(t.get_default_device()),
        lambda t, name: t.set_default_device(None if name == "cpu" else name),
        "cpu",
    ),
    "denormals": _Switch(
        "torch", lambda _: sys.float_info.min / 2 == 0, lambda t, flush: t.set_flush_denormal(flush), False
    ),
    "grad": _accessors("is_grad_enabled", "set_grad_enabled", True),
    "anomalies": _accessors("is_anomaly_enabled", "set_anomaly_enabled", False),
    "determinism": _accessors("get_deterministic_debug_mode", "set_deterministic_debug_mode", 0),
    "matmul": _accessors("get_float32_matmul_precision", "set_float32_matmul_precision", "highest"),
    "cudnn tf32": _attribute(lambda t: t.backends.cudnn, "allow_tf32", True),
    **{
        name: _attribute(lambda t: t.backends.cuda.matmul, name, True)
        for name in ("allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction")
    },
    "mkldnn": _attribute(lambda t: t.backends.mkldnn, "enabled", True),
    "numpy errors": _Switch(
        "numpy",
        lambda numpy: numpy.geterr(),
        lambda numpy, errors: numpy.seterr(**errors),
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
    ),
}
_effects: dict[str, _State] = {}
"""By Python module: what its import changed."""
_replayed: set[str] = set()
"""The Python modules that the current sweep has asked for."""


def _read(switch: _Switch) -> Any:
    library = sys.modules.get(switch.library)
    try:
        return switch.read(library) if library else switch.initial
    # The library may be half imported, and torch refuses to read a precision that its newer interface set.
    except (AttributeError, RuntimeError):
        return switch.initial


def _capture() -> _State:
    note_originals()
    variables: _State = {f"${name}": value for name, value in os.environ.items()}
    return variables | {name: _read(switch) for name, switch in _SWITCHES.items()} | patches()


def _changes(before: _State, after: _State) -> _State:
    return {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}


def _apply(changes: _State) -> None:
    for name, value in changes.items():
        if switch := _SWITCHES.get(name):
            switch.write(sys.modules[switch.library], value)
        elif isinstance(name, Slot):
            put(name, value)
        elif value is None:
            os.environ.pop(name[1:], None)
        else:
            os.environ[name[1:]] = value


def _importing(name: str, fromlist: Sequence[str], load: Callable[[], Any]) -> Any:
    """Python runs an import once, so what it did then is done again for each module that asks for it."""
    parts = name.split(".")
    names = [".".join(parts[: end + 1]) for end in range(len(parts))]
    new = {each for each in names if each not in sys.modules}
    present = getattr(sys.modules.get(name), "__dict__", {})
    new |= {f"{name}.{each}" for each in fromlist if each not in present}
    for each in (*names, *(f"{name}.{each}" for each in fromlist)):
        _apply(_effects.get(each, {}) if each not in _replayed else {})
        _replayed.add(each)
    if not new:
        return load()
    start, module = _capture(), load()
    _effects.update(dict.fromkeys(sys.modules.keys() & new, _changes(start, _capture())))
    return module


def _is_the_projects(names: Any) -> bool:
    file = (names or {}).get("__file__")
    return isinstance(file, str) and not is_installed(file)


@contextmanager
def restored_state() -> Iterator[None]:
    """Undoes what is done inside to the environment, the working folder, switches and others' functions."""
    before, directory = _capture(), os.getcwd()
    plain_import, plain_import_module = builtins.__import__, importlib.import_module

    def import_with_effects(
        name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        load = partial(plain_import, name, globals, locals, fromlist, level)
        if not _is_the_projects(globals):
            return load()
        return _importing(resolve_name("." * level + name, globals.get("__package__")), fromlist or (), load)

    def import_module_with_effects(name: str, package: str | None = None) -> Any:
        load = partial(plain_import_module, name, package)
        if not _is_the_projects(sys._getframe(1).f_globals):
            return load()
        return _importing(resolve_name(name, package), (), load)

    _replayed.clear()
    builtins.__import__ = import_with_effects  # type: ignore[assignment]
    importlib.import_module = import_module_with_effects
    try:
        with guarded_exits():
            yield
    finally:
        builtins.__import__, importlib.import_module = plain_import, plain_import_module
        os.chdir(directory)
        note_imported_files()
        _apply(_changes(_capture(), before))
