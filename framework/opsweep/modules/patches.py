"""Finding the functions and constants that a sweep has replaced in other modules and in their classes."""

import sys
import traceback
from dataclasses import dataclass
from operator import is_
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from opsweep.modules.sources import is_installed

_ABSENT = object()


class Slot(NamedTuple):
    owner: int
    name: str


@dataclass(frozen=True, eq=False)
class Patch:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patch) and other.value is self.value


class _Namespace(NamedTuple):
    owner: Any
    original: dict[str, Any]
    installed: bool


_namespaces: dict[int, _Namespace] = {}


def note_originals() -> None:
    """Of each module that is new and has been run to its end."""
    if new := [each for each in list(sys.modules.values()) if id(each) not in _namespaces]:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        unfinished = {id(frame.f_globals) for frame in frames if frame.f_code.co_name == "<module>"}
        for module in new:
            if issubclass(type(module), ModuleType) and id(names := vars(module)) not in unfinished:
                _note(module, names.get("__file__"))
                for value in list(names.values()):
                    if issubclass(type(value), type) and id(value) not in _namespaces:
                        _note(value, _file_of(value))


def _note(owner: Any, file: object) -> None:
    installed = not isinstance(file, str) or is_installed(file)
    _namespaces[id(owner)] = _Namespace(owner, dict(vars(owner)), installed)


def _file_of(kind: type) -> str | None:
    return getattr(sys.modules.get(str(kind.__module__)), "__dict__", {}).get("__file__")


def patches() -> dict[Slot, Patch]:
    found = {}
    for key, space in _namespaces.items():
        now, original = vars(space.owner), space.original
        if len(now) != len(original) or not all(map(is_, now.values(), original.values())):
            for name in now.keys() | original.keys():
                value = now.get(name, _ABSENT)
                if value is not original.get(name, _ABSENT) and _is_a_patch(space, name, value):
                    found[Slot(key, name)] = Patch(value)
    return found


def _is_a_patch(space: _Namespace, name: str, value: Any) -> bool:
    """A library's own state is none, and nor is what it rewires as more of it is loaded."""
    bases = space.owner.__mro__[1:] if issubclass(type(space.owner), type) else ()
    old = next((each[name] for each in (space.original, *map(vars, bases)) if name in each), _ABSENT)
    if not (callable(old) or isinstance(old, classmethod | property)):
        return old is not _ABSENT and name.isupper() and name[0] != "_" and not space.installed
    if not space.installed or any(value is each for each in space.original.values()):
        return True
    kind = value if issubclass(type(value), type) else type(value)
    if kind is FunctionType:
        return not is_installed(value.__code__.co_filename)
    if kind.__module__ in ("builtins", "functools", "unittest.mock"):
        return not name.startswith("_") or name.endswith("__")
    return not is_installed(_file_of(kind) or "")


def put(slot: Slot, patch: Patch | None) -> None:
    """None stands for the original."""
    space = _namespaces[slot.owner]
    value = patch.value if patch else space.original.get(slot.name, _ABSENT)
    if value is not _ABSENT:
        setattr(space.owner, slot.name, value)
    elif slot.name in vars(space.owner):
        delattr(space.owner, slot.name)
