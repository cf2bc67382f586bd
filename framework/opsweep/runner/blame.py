"""Whose fault an exception is, when it comes out of a module's own `run` or `kernel`."""

import inspect
import re
import sys
import traceback
from pathlib import Path
from types import FrameType, ModuleType

from opsweep.errors import InputError
from opsweep.modules.sources import IMPORTERS

# Python has no class for arguments that don't bind, so only the wording tells.
_UNBOUND = re.compile(
    r"\S+\(\) (?:takes |missing |got (?:an unexpected|multiple values|some positional-only))"
    r"|missing a required argument|too many positional arguments|got an unexpected keyword"
)
_NO_OVERLOAD = re.compile(r"\S+\(\):? (?:received an invalid combination of|incompatible function) arguments")
_READERS = {*sys.stdlib_module_names, "numpy", "torch", "pandas", "safetensors", "yaml", "opsweep"}


def _in_the_sweep(frame: FrameType, folder: Path) -> bool:
    return Path(frame.f_code.co_filename).is_relative_to(folder)


def _frames(error: BaseException) -> list[FrameType]:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return [frame for frame in frames if not frame.f_globals.get("__name__", "").startswith(IMPORTERS)]


def passed_through_the_sweep(error: BaseException, folder: Path) -> bool:
    return any(_in_the_sweep(frame, folder) for frame in _frames(error))


def is_missing_code(error: BaseException | None) -> bool:
    """A name, import, file or signature that isn't there, which no suite can expect."""
    return _is_missing_name(error) or _is_missing_file(error) or _is_wrong_call(error, _UNBOUND)


def _is_missing_name(error: BaseException | None) -> bool:
    in_a_module = isinstance(error, AttributeError) and isinstance(error.obj, ModuleType)
    return in_a_module or isinstance(error, NameError | ImportError | SyntaxError)


def _is_missing_file(error: BaseException | None) -> bool:
    if isinstance(error, FileNotFoundError):
        return True
    return isinstance(error, OSError) and (bool(error.filename) or "cannot open shared object" in str(error))


def _is_wrong_call(error: BaseException | None, wording: re.Pattern[str]) -> bool:
    return type(error) is TypeError and bool(wording.match(str(error)))


def is_the_sweeps(error: BaseException, folder: Path) -> bool:
    """Any other error stays the op's, also an `IndexError` in the sweep's own lines.

    An op that refuses a value, or returns the wrong thing, shows in just that way.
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
    below = frames[ours[-1] + 1 :]
    if below and below[0].f_code.co_name == "<module>":
        return True
    if _is_missing_file(error):
        return all(each.f_globals.get("__name__", "").partition(".")[0] in _READERS for each in below)
    if _is_wrong_call(error, _UNBOUND) or _is_wrong_call(error, _NO_OVERLOAD):
        # A decorator only hands the arguments on.
        return all(each.f_code.co_flags & inspect.CO_VARARGS for each in below)
    return _is_missing_name(error) and all(each.f_code.co_name == "__getattr__" for each in below)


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
