"""Writes vectors as tt-metal serializes them, and works out its `input_hash` for one."""

import builtins
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha224
from keyword import iskeyword
from typing import Any, Literal

import msgspec

from opsweep.errors import InputError
from opsweep.model import Vector
from opsweep.tenstorrent.ttmetal import structured
from opsweep.tenstorrent.ttmetal.notation import read_value
from opsweep.tenstorrent.ttmetal.values import named
from opsweep.tenstorrent.ttmetal.yaml_sweeps.config import DTYPES, LAYOUTS
from opsweep.values import parse

Dialect = Literal["2025-04", "2025-09", "0.81", "safe"]
"""tt-metal's own text, by its date or its TT-NN; or text that its reader turns into the right value."""
RESERVED = (
    "suite_name",
    "validity",
    "invalid_reason",
    "status",
    "sweep_name",
    "timestamp",
    "input_hash",
    "tag",
    "vector_id",
)
_ENUM_NAMES = {
    named(member): member
    for member in (*(f"DataType.{name}" for name in DTYPES), *(f"Layout.{name}" for name in LAYOUTS))
}
_IN_ITS_READER = {"ttnn", "json", "logger", "object", "data", "DataType", "Layout", *dir(builtins)}
_LATER_FIELDS = {"created_with_nd_shard_spec": False, "per_core_allocation": False}
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _Written(str):
    """Text that stands for a library's value, and so takes no quotes inside a list."""

    payload: Any = None

    def __repr__(self) -> str:
        return str(self)


def _foreign(safe: bool, parts: list[Any]) -> _Written:
    text, library, payload = str(parts[0]), parts[1], parts[-1]
    if library == "ttnn" and isinstance(payload, str):
        text = _ENUM_NAMES.get(payload) or (text if safe else payload)
    elif library == "torch" and isinstance(payload, dict) and payload.get("dtype") == "int64":
        text = text.removesuffix(", int64)") + ")"
    # Its reader evaluates what we write, and a label in a store can be any text.
    if safe and read_value(text).startswith('"'):
        text = repr(text)
    written = _Written(text)
    written.payload = payload if library == "ttnn" else None
    return written


_READ = {
    True: parse(lambda _, parts: _foreign(True, parts)),
    False: parse(lambda _, parts: _foreign(False, parts)),
}


@lru_cache(maxsize=65536)
def write_value(encoded: str, dialect: Dialect) -> Any:
    value = _READ[dialect == "safe"](encoded)
    if isinstance(value, _Written):
        return _memory_config(value, dialect) or str(value)
    if isinstance(value, str) and dialect == "safe":
        word = re.fullmatch(r"[A-Za-z]\w*", value, re.ASCII) and not iskeyword(value)
        if value and not (word and value not in _IN_ITS_READER and read_value(value) == encoded):
            return repr(value)
    if isinstance(value, float) and dialect == "safe" and abs(value) == float("inf"):
        return str(value).replace("inf", "1e999")
    return str(value)


def _memory_config(value: _Written, dialect: Dialect) -> dict[str, Any] | None:
    try:
        data = value.payload and structured.write_memory_config(value.payload, dialect == "2025-04")
    except (LookupError, TypeError, ValueError, AttributeError):
        return None
    if not data:
        return None
    later = list(_LATER_FIELDS.items())[: {"2025-04": 0, "2025-09": 1}.get(dialect, 2)]
    if dialect == "safe" and "shard_spec" in data:
        return None  # the fields of a ShardSpec differ between versions, but its constructor doesn't
    unsharded = {"shard_spec": None} if dialect == "2025-04" else {}
    data = dict(sorted((unsharded | data | dict(later)).items()))
    as_text = json.dumps(data, separators=(",", ":"))
    return {"type": structured.MEMORY_CONFIG, "data": as_text if dialect == "2025-04" else data}


def encoded_values(params: str) -> list[tuple[str, str]]:
    try:
        return [(name, str(raw, "utf-8")) for name, raw in _split(params).items()]
    except msgspec.DecodeError:  # half a surrogate pair, which a Python string may hold
        return [(name, json.dumps(it, separators=(",", ":"))) for name, it in json.loads(params).items()]


def write_vector(vector: Vector, dialect: Dialect) -> dict[str, Any]:
    """The vector's fields, in tt-metal's order, up to those that `input_hash` leaves out."""
    return _with_fields(vector, encoded_values(vector.params), dialect)


def _with_fields(vector: Vector, values: list[tuple[str, str]], dialect: Dialect) -> dict[str, Any]:
    fields = {name: write_value(encoded, dialect) for name, encoded in values}
    if dialect == "safe" and (taken := [name for name in RESERVED if name in fields]):
        raise InputError(f"module {vector.module}: tt-metal's files can't hold a parameter named {taken[0]}")
    reason = vector.invalid or ""
    # Its reader evaluates these too.
    harmless = dialect != "safe" or re.fullmatch(r"[\w ,.:;'/-]*", reason)
    return fields | {
        "suite_name": vector.suite,
        "validity": "VectorValidity." + ("VALID" if vector.invalid is None else "INVALID"),
        "invalid_reason": reason if harmless else repr(reason),
        "status": "VectorStatus.CURRENT",
        "sweep_name": vector.module,
    }


def input_hash(fields: dict[str, Any]) -> str:
    return sha224(str(fields).encode()).hexdigest()


def input_hashes(vector: Vector) -> Iterator[str]:
    """The ids that tt-metal's versions give the vector, newest first."""
    values = encoded_values(vector.params)
    for dialect in ("0.81", "2025-09", "2025-04"):
        yield input_hash(_with_fields(vector, values, dialect))
