"""Whose fault an exception is, when it comes out of a module's own `run` or `kernel`."""

import traceback
from pathlib import Path
from types import FrameType, ModuleType

from opsweep.errors import InputError

_IMPORTERS = ("importlib", "opsweep.modules.process_state")


def _in_the_sweep(frame: FrameType, folder: Path) -> bool:
    return Path(frame.f_code.co_filename).is_relative_to(folder)


def _frames(error: BaseException) -> list[FrameType]:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return [frame for frame in frames if not frame.f_globals.get("__name__", "").startswith(_IMPORTERS)]


def passed_through_the_sweep(error: BaseException, folder: Path) -> bool:
    return any(_in_the_sweep(frame, folder) for frame in _frames(error))


def is_missing_code(error: BaseException | None) -> bool:
    """A name or an import that isn't there, which no data can bring about and no suite can expect."""
    in_a_module = isinstance(error, AttributeError) and isinstance(error.obj, ModuleType)
    return in_a_module or isinstance(error, NameError | ImportError | SyntaxError)


def is_the_sweeps(error: BaseException, folder: Path) -> bool:
    """Any other error stays the op's, also a `TypeError` or an `IndexError` in the sweep's own lines.

    An op that refuses its arguments, or returns the wrong thing, shows in just that way.
    """
    if isinstance(error, InputError):
        return True
    frames = _frames(error)
    ours = [at for at, frame in enumerate(frames) if _in_the_sweep(frame, folder)]
    if not ours:
        return False
    called = {frames[at].f_code.co_name for at in ours}
    if "reference" in called and "kernel" not in called:
        return True
    below = [frame.f_code.co_name for frame in frames[ours[-1] + 1 :]]
    return below[:1] == ["<module>"] or (is_missing_code(error) and set(below) <= {"__getattr__"})


def is_opsweeps(error: BaseException) -> bool:
    """Whether `opsweep.compare` itself broke down."""
    modules = [frame.f_globals.get("__name__", "") for frame in _frames(error)]
    if isinstance(error, AssertionError | InputError) or not modules:
        return False
    # A device reports its kernel's error only once the result is read, which may well be in there.
    if isinstance(error, RuntimeError) and not modules[-1].startswith("numba"):
        return False
    return any(name.startswith("opsweep.comparison") for name in modules) and modules[-1].startswith(
        ("opsweep.", "numba")
    )
