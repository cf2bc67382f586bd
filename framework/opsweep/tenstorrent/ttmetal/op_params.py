"""The `op_params_set` of a results_export record: a vector, flattened to dotted names and three types."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from typing import Any

from opsweep.disk import MAX_DEPTH
from opsweep.errors import InputError
from opsweep.model import Vector
from opsweep.tenstorrent.ttmetal.assembly import assemble
from opsweep.tenstorrent.ttmetal.notation import read_value
from opsweep.tenstorrent.ttmetal.outcomes import name_of
from opsweep.tenstorrent.ttmetal.serializer import (
    RESERVED,
    encoded_values,
    input_hash,
    input_hashes,
    write_value,
    write_vector,
)
from opsweep.tenstorrent.ttmetal.structured import FLAGS

_GUESSES = 256
_MISSES = 3
_RESPELT = re.compile(r'(?<=[\[,])("?)(-?\d+)(?:\.0)?\1(?=[\],])')


class Unflattener:
    """The format writes 1, 1.0 and True alike. Which it was shows in the vector's input_hash."""

    def __init__(self) -> None:
        self._learned: dict[tuple[str, str, str, str], str] = {}
        self._misses = Counter[tuple[str, str]]()

    def vector(
        self, module: str, suite: str, params: Any, known_hash: str, texts: Collection[str] = ()
    ) -> tuple[Vector, bool]:
        """The vector, and whether it is sure to be the one that ran. `texts` is what `text_axes` gave."""
        fields = _nested(params, texts)
        invalid = str(fields.get("validity")).endswith("INVALID")
        reason = str(fields.get("invalid_reason")) if invalid else None
        values = {name: value for name, value in fields.items() if name not in RESERVED}
        keys = [
            (module, suite, name, json.dumps(value) if name in texts else _encoded(value))
            for name, value in values.items()
        ]
        options = [
            dict.fromkeys([self._learned.get(key, key[3]), *_readings(key[3])])
            if isinstance(value, int | float | list)
            else [key[3]]
            for key, value in zip(keys, values.values(), strict=True)
        ]
        # The file has every field of these, whichever version of TT-NN wrote it.
        objects = {name: it for name, it in values.items() if isinstance(it, dict) and "data" in it}
        guesses = _GUESSES if known_hash and self._misses[module, suite] < _MISSES else 1
        for encoded in islice(product(*options), guesses):
            vector = assemble(module, suite, zip(values, encoded, strict=True), reason)
            as_written = input_hash(write_vector(vector, "0.81") | objects)
            if known_hash == as_written or known_hash in input_hashes(vector):
                self._learned.update(zip(keys, encoded, strict=True))
                return vector, True
        self._misses[module, suite] += 1
        return assemble(module, suite, (key[2:] for key in keys), reason), False


def read_number(value: Any, what: str) -> int | float | None:
    """Tools that rewrite a file may put its numbers in quotes."""
    if value is None or value == "":
        return None
    if isinstance(value, int | float):
        return value
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    raise InputError(f"{what} must be a number, not {value!r:.60}")


def _readings(encoded: str) -> list[str]:
    if encoded[0] == "[":  # a tool that rewrote the file may have given its whole numbers points or quotes
        return [encoded, _RESPELT.sub(r"\2", encoded)]
    if not encoded.lstrip("-").isdecimal() or len(encoded) > 17:
        return [encoded]
    return [encoded, *{"0": ["false"], "1": ["true"]}.get(encoded, []), repr(float(encoded))]


def _nested(params: Any, texts: Collection[str]) -> dict[str, Any]:
    if not isinstance(params, list) or not all(isinstance(each, dict) for each in params):
        raise InputError("op_params_set must be a list of objects")
    fields: dict[str, Any] = {}
    for param in params:
        *parents, last = name_of(param.get("param_name"), "param_name").split(".", MAX_DEPTH)
        place = fields
        for parent in parents:
            if not isinstance(place := place.setdefault(parent, {}), dict):
                raise InputError(f"the parameter {parent!r} has both a value and parts")
        if (value := param.get("param_value_text")) is None:
            value = read_number(param.get("param_value_numeric"), f"the param_value_numeric of {last}")
        if value is None:
            value = param.get("param_value_json")
        if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
            value = bool(value) if parents[1:2] == ["data"] and last in FLAGS else int(value)
        place[last] = None if value == "None" and last not in texts else value
    if any(name[:1] in ("$", "") for name in fields):
        raise InputError("a parameter's name is empty or starts with $")
    return fields


def _encoded(value: Any) -> str:
    if not isinstance(value, dict) or value.keys() == {"type", "data"} or any(k[:1] == "$" for k in value):
        return read_value(value)
    return "{" + ",".join(f"{json.dumps(key)}:{_encoded(item)}" for key, item in value.items()) + "}"


def text_axes(vector: Vector) -> list[str]:
    """The axes whose text would be read as another value, as `"16"` or `"None"` would."""
    values = encoded_values(vector.params)
    return [name for name, encoded in values if encoded[0] == '"' and _spells_a_value(encoded)]


@lru_cache(maxsize=65536)
def _spells_a_value(encoded: str) -> bool:
    try:
        return read_value(text := json.loads(encoded)) != json.dumps(text)
    except InputError:
        return True


def flatten(vector: Vector) -> list[dict[str, Any]]:
    validity = "VectorValidity." + ("VALID" if vector.invalid is None else "INVALID")
    closing = {"validity": validity, "invalid_reason": vector.invalid or "", "status": "VectorStatus.CURRENT"}
    values = [*encoded_values(vector.params), *((name, json.dumps(it)) for name, it in closing.items())]
    return [param for name, encoded in values for param in _flattened(name, encoded)]


@lru_cache(maxsize=65536)
def _flattened(axis: str, encoded: str) -> list[dict[str, Any]]:
    stored = json.loads(encoded)
    values = {axis: stored if _is_json(stored) else write_value(encoded, "0.81")}
    return [
        {
            "param_name": name,
            "param_value_numeric": float(value) if isinstance(value, int | float) else None,
            "param_value_text": value if isinstance(value, str) else None,
            "param_value_json": value if isinstance(value, list) else None,
        }
        for name, value in _dotted("", values)
    ]


def _is_json(value: Any) -> bool:
    if isinstance(value, list):
        return all(each is None or _is_json(each) for each in value)
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 2**53)


def _dotted(prefix: str, fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        yield from _dotted(f"{prefix}{name}.", value) if isinstance(value, dict) else [(prefix + name, value)]
