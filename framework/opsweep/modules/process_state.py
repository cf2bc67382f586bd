"""What a module can change for its whole process, for the callers that run several modules in one.

Workers need none of this, since each serves one module.
"""

import builtins
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import resolve_name
from typing import Any, NamedTuple, NoReturn

from opsweep.modules.sources import is_installed, note_imported_files

_State = dict[str, Any]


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


def _read(switch: _Switch) -> Any:
    library = sys.modules.get(switch.library)
    try:
        return switch.read(library) if library else switch.initial
    # The library may be half imported, and torch refuses to read a precision that its newer interface set.
    except (AttributeError, RuntimeError):
        return switch.initial


def _capture() -> _State:
    variables = {f"${name}": value for name, value in os.environ.items()}
    return variables | {name: _read(switch) for name, switch in _SWITCHES.items()}


def _changes(before: _State, after: _State) -> _State:
    return {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}


def _apply(changes: _State) -> None:
    for name, value in changes.items():
        if switch := _SWITCHES.get(name):
            switch.write(sys.modules[switch.library], value)
        elif value is None:
            os.environ.pop(name[1:], None)
        else:
            os.environ[name[1:]] = value


@contextmanager
def restored_state() -> Iterator[None]:
    """Undoes what is done inside to the environment, the working folder, and torch's and NumPy's switches.

    Python runs an import once, so what one did inside is done again for the next module that asks for it.
    `os._exit` raises `SystemExit`, or a module could end the command with a status of 0.
    """
    before, directory, pid = _capture(), os.getcwd(), os.getpid()
    plain_import, plain_exit = builtins.__import__, os._exit

    def import_with_effects(
        name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        file = (globals or {}).get("__file__")
        if globals is not locals or not isinstance(file, str) or is_installed(file):
            return plain_import(name, globals, locals, fromlist, level)
        parts = resolve_name("." * level + name, globals.get("__package__")).split(".")
        names = [".".join(parts[: end + 1]) for end in range(len(parts))]
        names += [f"{names[-1]}.{each}" for each in fromlist or ()]
        for each in names:
            _apply(_effects.get(each, {}))
        new, start = [each for each in names if each not in sys.modules], _capture()
        module = plain_import(name, globals, locals, fromlist, level)
        _effects.update(dict.fromkeys(sys.modules.keys() & new, _changes(start, _capture())))
        return module

    def exit_by_raising(status: int) -> NoReturn:
        if os.getpid() != pid:
            plain_exit(status)
        raise SystemExit(status)

    builtins.__import__, os._exit = import_with_effects, exit_by_raising  # type: ignore[assignment]
    try:
        yield
    finally:
        builtins.__import__, os._exit = plain_import, plain_exit
        os.chdir(directory)
        note_imported_files()
        _apply(_changes(_capture(), before))
