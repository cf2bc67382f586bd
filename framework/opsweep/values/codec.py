"""Values to tagged JSON and back.

JSON's own types stand for themselves. Any other value is an object with one key that starts with `$`:

| tag | holds |
| --- | --- |
| `$tuple`, `$set`, `$frozenset`, `$slice`, `$range`, `$complex` | the parts, as a list |
| `$dict` | `[key, value]` pairs, where a key is no plain string |
| `$float`, `$bytes`, `$ellipsis` | `inf`, `-inf` or `nan`; hex digits; null |
| `$value` | `[label, library, payload]`, which that library's `Codec` rebuilds |
| `$object` | `[label, digest]`: data can't rebuild it, so it is looked up in its sweep module |
"""

import copy
import dataclasses
import inspect
import io
import json
import math
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial
from hashlib import blake2b
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, Protocol

from opsweep.errors import InputError

MAX_DEPTH = 100
_ADDRESS = re.compile(r" at 0x[0-9A-F]{6,}\b|( at)? 0x[0-9a-f]{6,}")
_TWIN = re.compile(r'"[0-9a-f]{12}-\d+"\]\}')
_BUILT_IN_CODECS = {"numpy": "opsweep.values.numpy", "torch": "opsweep.values.torch"}
_to_text = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Codec(Protocol):
    """A module that knows one library's types, registered under its name in `opsweep.values`."""

    def encode(self, value: Any) -> tuple[str, Any] | None:
        """A label for people and a payload of encodable values; None for a type that it doesn't know."""

    def decode(self, payload: Any) -> Any:
        """The value again. The payload comes from a store, so it must be checked, never evaluated."""

    def source(self, payload: Any) -> str:
        """A Python expression for the value, given that the library is imported."""


@cache
def codec_for(library: str) -> Codec | None:
    if library in _BUILT_IN_CODECS:
        return import_module(_BUILT_IN_CODECS[library])
    from importlib.metadata import entry_points

    return next((point.load() for point in entry_points(group="opsweep.values", name=library)), None)


class _Pickler(pickle.Pickler):
    """Only to tell objects apart. Nothing reads what it writes."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, type | Enum | FunctionType | ModuleType) or type(value) is object:
            return id(value)
        if hasattr(value, "untyped_storage"):  # a tensor's pickle holds its address
            facts = value.dtype, value.shape, value.stride(), value.device, value.requires_grad
            return f"{type(value)} {facts} {value.tolist()}"
        return None


@dataclasses.dataclass
class _Twin:
    """One of the objects that have the same label and digest."""

    value: Any

    @cached_property
    def content(self) -> bytes | None:
        pickler = _Pickler(written := io.BytesIO())
        pickler.fast = True  # or equal objects would differ by which of their parts are shared
        with suppress(Exception):  # any class may refuse, in any way
            pickler.dump(self.value)
            return blake2b(written.getvalue()).digest()
        return None

    def is_same(self, other: "_Twin") -> bool:
        if self.value is other.value:
            return True
        if self.content or other.content:
            return self.content == other.content
        with suppress(Exception):
            return type(self.value) is type(other.value) and (self.value == other.value) is True
        return False


class Objects:
    """The values of one sweep module that data can't rebuild: its enums, functions and instances."""

    def __init__(self) -> None:
        self._by_key: dict[tuple[str, str], Any] = {}
        self._twins: dict[tuple[str, str], list[_Twin]] = {}

    def add(self, value: Any, label: str, digest: str) -> list[str]:
        """Objects may look alike and behave differently, so they share a key only if proven the same."""
        new, twins = _Twin(value), self._twins.setdefault((label, digest), [])
        place = next((at for at, each in enumerate(twins) if each.is_same(new)), len(twins))
        if place:
            digest = f"{digest}-{place + 1}"
        if place == len(twins):
            twins.append(new)
            self._by_key[label, digest] = value
        return [label, digest]

    def get(self, label: str, digest: str) -> Any:
        if (label, digest) not in self._by_key:
            raise InputError(f"the sweep module no longer has the value {label}")
        value = self._by_key[label, digest]
        hides_state = getattr(type(value), "__slots__", None) or hasattr(type(value), "__setstate__")
        if _state(value) is None and not hides_state:
            return value
        try:
            return copy.deepcopy(value)  # so that one vector's changes to it never reach the next
        except (TypeError, copy.Error):
            return value


def has_twin(text: str) -> bool:
    """Whether encoded text holds an object that only its place among its like tells from another."""
    return _TWIN.search(text) is not None


def dumps(value: Any, objects: Objects | None = None) -> str:
    """The canonical text of a value. `objects` collects what can only be looked up."""
    return _to_text(_encode(value, objects or Objects(), 0))


def _encode(value: Any, objects: Objects, depth: int) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if depth > MAX_DEPTH:
        raise InputError(f"a value is nested more than {MAX_DEPTH} deep, or holds itself")
    encode = partial(_encode, objects=objects, depth=depth + 1)
    if kind is list:
        return list(map(encode, value))
    if kind is tuple:
        return {"$tuple": list(map(encode, value))}
    if kind is dict:
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if kind in (set, frozenset):
        return {f"${kind.__name__}": sorted(map(encode, value), key=_to_text)}
    if kind in (slice, range):
        return {f"${kind.__name__}": encode([value.start, value.stop, value.step])}
    if kind is complex:
        return {"$complex": encode([value.real, value.imag])}
    if kind is bytes:
        return {"$bytes": value.hex()}
    if value is Ellipsis:
        return {"$ellipsis": None}
    library = kind.__module__.partition(".")[0]
    if (codec := codec_for(library)) and (known := codec.encode(value)):
        return {"$value": [known[0], library, encode(known[1])]}
    label, identity = _describe(value, lambda part: _to_text(encode(part)))
    return {"$object": objects.add(value, label, blake2b(identity.encode(), digest_size=6).hexdigest())}


def _state(value: Any) -> Any:
    """An instance's contents as plain data; None where it has none that can be read."""
    if isinstance(value, Enum | type) or inspect.isroutine(value) or inspect.ismodule(value):
        return None
    if type(value).__module__ == "torch._ops":  # an aten op, whose attributes lead back to itself
        return None
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return [str(getattr(value, "dtype", "")), value.tolist()]
    for container in (tuple, list, dict):
        if isinstance(value, container):
            return container(value)
    return getattr(value, "__dict__", None) or None


def _describe(value: Any, text_of: Callable[[Any], str]) -> tuple[str, str]:
    """A label for an object, and text that identifies it in any process."""
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}", ""
    if inspect.isfunction(value) and value.__name__ == "<lambda>":
        return "<lambda>", " ".join(inspect.getsource(value).split())
    if isinstance(value, type) or inspect.isroutine(value):
        return value.__name__, f"{getattr(value, '__module__', '')}.{value.__qualname__}"
    written = _ADDRESS.sub("", repr(value))
    label = written if len(written) <= 120 and "\n" not in written else f"{type(value).__name__}(...)"
    state = _state(value)
    return label, written if state is None else text_of(state)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "$tuple": tuple,
    "$set": set,
    "$frozenset": frozenset,
    "$dict": dict,
    "$float": float,
    "$bytes": bytes.fromhex,
    "$slice": lambda parts: slice(*parts),
    "$range": lambda parts: range(*parts),
    "$complex": lambda parts: complex(*parts),
    "$ellipsis": lambda _: Ellipsis,
}


def parse(foreign: Callable[[str, list[Any]], Any]) -> Callable[[str], Any]:
    """A reader of encoded text. `foreign(tag, parts)` supplies each `$value` and `$object`."""

    def rebuild(node: dict[str, Any]) -> Any:
        if len(node) == 1:
            ((tag, parts),) = node.items()
            if tag in _BUILDERS:
                return _BUILDERS[tag](parts)
            if tag in ("$value", "$object"):
                return foreign(tag, parts)
        return node

    decode = json.JSONDecoder(object_hook=rebuild).decode

    def read(text: str) -> Any:
        try:
            return decode(text)
        except InputError:
            raise
        except (TypeError, ValueError, LookupError, RecursionError) as error:
            raise InputError(f"can't read the stored value {text[:80]}: {error}") from error

    return read


@cache
def _reader(objects: Objects | None) -> Callable[[str], Any]:
    def foreign(tag: str, parts: list[Any]) -> Any:
        if tag == "$object":
            if objects is None:
                raise InputError(f"the value {parts[0]} can only be rebuilt by its sweep module")
            return objects.get(*parts)
        label, library, payload = parts
        if (codec := codec_for(library)) is None:
            raise InputError(f"nothing installed can rebuild the {library} value {label}")
        return codec.decode(payload)

    return parse(foreign)


def loads(text: str, objects: Objects | None = None) -> Any:
    """A fresh copy of the value that `dumps` wrote."""
    return _reader(objects)(text)
