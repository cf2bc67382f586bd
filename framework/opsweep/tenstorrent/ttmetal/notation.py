"""Reads tt-metal's serialized values into opsweep's encoding. They are parsed, never evaluated.

tt-metal writes `str(value)`, or `{"type": ..., "data": ...}` for an object with `to_json`. Its own reader
evaluates the text, and keeps it as a string where that fails. Here too, what isn't a value is a string.
"""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from opsweep.disk import MAX_DEPTH
from opsweep.errors import InputError
from opsweep.tenstorrent.ttmetal import structured
from opsweep.tenstorrent.ttmetal.values import called, label, named
from opsweep.values import dumps

MAX_LENGTH = 1_000_000
TTNN_ENUMS = """
BcastOpDim BcastOpMath BinaryOpType BufferType DataType Layout MathFidelity ShardOrientation ShardStrategy
StorageType TensorMemoryLayout Topology UnaryOpType
""".split()  # noqa: SIM905
_TORCH_DTYPE = re.compile(r"torch\.(b?float\d+|u?int\d+|bool|complex\d+)")
_TOKEN = re.compile(
    r"""\s*(?:
    (?P<number>[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|inf|nan)(?![\w.]))
    | (?P<name>[A-Za-z_]\w*(?:(?:\.|::)\w+)*)
    | (?P<text>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")
    | <(?P<member>[A-Z]\w*\.\w+):\ [^<>]{1,100}>
    | (?P<mark>\S))""",
    re.VERBOSE | re.ASCII,
)
_WORDS = {"None": None, "True": True, "False": False, "std::nullopt": None, "Ellipsis": Ellipsis}
_ENUM_DIGEST = blake2b(digest_size=6).hexdigest()
_compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class _NoValue(Exception):
    """The text spells no value, so it is a string."""


class _Foreign(NamedTuple):
    """A value of TT-NN, torch or the sweep module: a tag of `opsweep.values`, and its parts."""

    tag: str
    parts: str


def read_value(serialized: Any) -> str:
    """The encoded text of one value of a vectors_export file."""
    if isinstance(serialized, str):
        return _read_text(serialized)
    return _read_json(json.dumps(serialized))


@lru_cache(maxsize=65536)
def _read_text(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise InputError(f"a value is longer than {MAX_LENGTH:,} characters")
    try:
        return _compact(_encode(_Parser(text).whole()))
    except _NoValue:
        return json.dumps(text)


@lru_cache(maxsize=4096)
def _read_json(text: str) -> str:
    value = json.loads(text)
    if isinstance(value, dict) and value.keys() == {"type", "data"}:
        if (payload := structured.read(value["type"], value["data"])) is not None:
            value = _ttnn(payload)
        else:
            digest = blake2b(text.encode(), digest_size=6).hexdigest()
            value = _Foreign(
                "$object", _compact([f"{str(value['type']).rpartition('.')[2]:.80}(<{digest}>)", digest])
            )
    return _compact(_encode(value))


def _ttnn(payload: Any) -> _Foreign:
    return _Foreign("$value", _compact([label(payload), "ttnn", json.loads(dumps(payload))]))


def _encode(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(f"a value is nested more than {MAX_DEPTH} deep")
    if isinstance(value, _Foreign):
        return {value.tag: json.loads(value.parts)}
    if isinstance(value, list | tuple):
        items = [_encode(item, depth + 1) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, dict):
        if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: _encode(item, depth + 1) for key, item in value.items()}
        return {"$dict": [_encode(list(pair), depth) for pair in value.items()]}
    return json.loads(dumps(value))


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: Iterator[re.Match[str]] = _TOKEN.finditer(text.rstrip())
        self._next = next(self._tokens, None)

    def whole(self) -> Any:
        value = self._value(0)
        if self._next:
            raise _NoValue
        return value

    def _take(self) -> tuple[str, str]:
        if (token := self._next) is None:
            raise _NoValue
        self._next = next(self._tokens, None)
        return token.lastgroup or "", token[token.lastgroup or 0]

    def _takes(self, mark: str) -> bool:
        return bool(self._next and self._next["mark"] == mark and self._take())

    def _value(self, depth: int, token: tuple[str, str] | None = None) -> Any:
        if depth > MAX_DEPTH:
            raise InputError(f"a value is nested more than {MAX_DEPTH} deep")
        kind, text = token or self._take()
        if kind in ("number", "text"):
            return _number(text) if kind == "number" else _string(text)
        if kind == "name" and self._takes("("):
            items, keywords, _ = self._items(")", "=", depth)
            return _call(text, items, keywords)
        if kind != "mark":
            return _name(text)
        if text not in "[({":
            raise _NoValue
        items, entries, comma = self._items("])}"["[({".index(text)], ":", depth)
        if items if text == "{" else entries:
            raise _NoValue
        return entries if text == "{" else items if text == "[" else tuple(items) if comma else items[0]

    def _items(self, end: str, joiner: str, depth: int) -> tuple[list[Any], dict[Any, Any], bool]:
        """What stands alone, what stands in pairs, and whether brackets around them would make a tuple."""
        items, pairs, comma = [], {}, True
        while not self._takes(end):
            if not comma:
                raise _NoValue
            token = self._take()
            if joiner == "=" and token[0] == "name" and self._takes("="):
                pairs[token[1]] = self._value(depth + 1)
            else:
                value = self._value(depth + 1, token)
                if joiner == ":" and self._takes(":"):
                    try:
                        pairs[value] = self._value(depth + 1)
                    except TypeError:
                        raise _NoValue from None
                else:
                    items.append(value)
            comma = self._takes(",")
        return items, pairs, comma or len(items) > 1


def _number(text: str) -> int | float:
    digits = text.lstrip("+-")
    if not digits.isdecimal():
        return float(text)
    if len(digits) > 600 or (digits[0] == "0" and digits != "0"):
        raise _NoValue
    return int(text)


def _string(text: str) -> str:
    """One quoted token, whose escapes are Python's."""
    with warnings.catch_warnings(), suppress(SyntaxError, ValueError):
        warnings.simplefilter("ignore")
        return str(ast.literal_eval(text))
    raise _NoValue


def _name(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _TORCH_DTYPE.fullmatch(text):
        return _Foreign("$value", _compact([text, "torch", text.removeprefix("torch.")]))
    name = text.replace("::", ".")
    kind, _, member = name.partition(".")
    if member and (kind == "ttnn" or kind in TTNN_ENUMS):
        with suppress(InputError):
            return _ttnn(named(name.removeprefix("ttnn.")))
    elif kind[0].isupper() and member.isidentifier():
        return _Foreign("$object", _compact([name, _ENUM_DIGEST]))
    raise _NoValue


def _call(name: str, items: list[Any], keywords: dict[str, Any]) -> Any:
    with suppress(InputError, TypeError, ValueError, OverflowError):
        if name in ("slice", "range") and not keywords and all(isinstance(n, int | None) for n in items):
            return (slice if name == "slice" else range)(*items)
        if name in ("tensor", "torch.tensor") and len(items) == 1 and keywords.keys() <= {"dtype"}:
            return _tensor(items[0], keywords.get("dtype"))
        if name == "torch.Size" and len(items) == 1 and not keywords:
            sizes = list(map(int, items[0]))
            return _Foreign("$value", _compact([f"torch.Size({sizes})", "torch", {"size": sizes}]))
        if name == "MemoryConfig" and not items and keywords.get("shard_spec") is None:
            items, keywords = [keywords.get("memory_layout", ...), keywords.get("buffer_type", ...)], {}
        elif not name.startswith("ttnn.") or (items and keywords):
            raise _NoValue
        arguments = {key: _payload(each) for key, each in keywords.items()} or _payload(items)
        return _ttnn(called(name.removeprefix("ttnn."), arguments))
    raise _NoValue


def _payload(value: Any) -> Any:
    if isinstance(value, _Foreign):
        if (parts := json.loads(value.parts))[1] == "ttnn":
            return parts[2]
    elif isinstance(value, list | tuple):
        return list(map(_payload, value))
    elif value is None or isinstance(value, int | float):
        return value
    raise _NoValue


def _tensor(data: Any, dtype: Any) -> _Foreign:
    """Only whole numbers: torch prints others rounded, so the text doesn't hold the value."""
    shape, flat = [], [data]
    while flat and all(type(each) is list for each in flat):
        shape.append(len(flat[0]))
        flat = [item for each in flat for item in each]
    if not all(type(each) is int for each in flat) or not 0 < len(flat) == math.prod(shape) <= 256:
        raise _NoValue
    name = json.loads(dtype.parts)[0].removeprefix("torch.") if isinstance(dtype, _Foreign) else "int64"
    if not re.fullmatch(r"u?int\d+", name):
        raise _NoValue
    shown = f"tensor({data if len(flat) <= 16 else '...'}, {name})"
    return _Foreign("$value", _compact([shown, "torch", {"data": flat, "shape": shape, "dtype": name}]))
