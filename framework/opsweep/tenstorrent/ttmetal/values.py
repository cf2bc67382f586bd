"""The codec for TT-NN's values. A payload spells the expression that a user would type.

| payload | stands for |
| --- | --- |
| `"bfloat8_b"`, `"MathFidelity.HiFi4"`, `"exp"` | that constant, enum member or op of `ttnn` |
| `{"CoreCoord": [1, 2]}` | a call with positional arguments |
| `{"CoreGrid": {"x": 1, "y": 2}}` | a call with keywords, sorted, without those at their default |

Arguments are payloads, numbers, booleans, None or lists of them. Ids hash payloads, so they hold names
rather than enum numbers, and an optional field that a later TT-NN adds leaves them as they were.
Only `encode` and `decode` need TT-NN installed.
"""

import re
from collections.abc import Callable
from enum import Enum
from functools import cache, reduce
from hashlib import blake2b
from typing import Any

from opsweep.errors import InputError
from opsweep.values.source import literal

_DTYPES = "bfloat16 bfloat4_b bfloat8_b float32 fp8_e4m3 int32 int8 uint16 uint32 uint8"
_SHORT_NAMES = {f"DataType.{dtype.upper()}": dtype for dtype in _DTYPES.split()} | {
    "Layout.TILE": "TILE_LAYOUT",
    "Layout.ROW_MAJOR": "ROW_MAJOR_LAYOUT",
}
_NAMED_MEMORY = {
    ("TensorMemoryLayout.INTERLEAVED", "BufferType.DRAM"): "DRAM_MEMORY_CONFIG",
    ("TensorMemoryLayout.INTERLEAVED", "BufferType.L1"): "L1_MEMORY_CONFIG",
} | {
    (f"TensorMemoryLayout.{way}_SHARDED", "BufferType.L1"): f"L1_{way}_SHARDED_MEMORY_CONFIG"
    for way in ("HEIGHT", "WIDTH", "BLOCK")
}


def _memory_arguments(config: Any) -> list[Any]:
    if "created_with_nd_shard_spec=1" in repr(config):
        return [config.buffer_type, config.nd_shard_spec]
    if config.shard_spec is None:
        return [config.memory_layout, config.buffer_type]
    return [config.memory_layout, config.buffer_type, config.shard_spec]


_POSITIONAL: dict[str, Callable[[Any], list[Any]]] = {
    "CoreCoord": lambda it: [it.x, it.y],
    "CoreRange": lambda it: [it.start, it.end],
    "CoreRangeSet": lambda it: [it.ranges()],
    "MemoryConfig": _memory_arguments,
    "MeshCoordinate": lambda it: [list(it)],
    "MeshShape": lambda it: [list(it)],
    "NdShardSpec": lambda it: [it.shard_shape, it.grid, it.orientation, it.shard_distribution_strategy],
    "Shape": lambda it: [list(it)],
    "ShardSpec": lambda it: [it.grid, it.shape, it.orientation],
    "Tensor": lambda it: [it.to_torch().flatten().tolist(), list(it.shape), it.dtype, it.layout],
    "Tile": lambda it: [it.tile_shape, bool(it.transpose_of_faces)],
    "UnaryWithParam": lambda it: [it.op_type, *it.params],
}
_BY_KEYWORD = re.compile(
    r"CoreGrid|[A-Z]\w*(Program|ComputeKernel|Slice|Matmul)Config|Conv[123]dConfig", re.ASCII
)
_NAME = re.compile(
    r"((experimental|transformer|kv_cache)(\.[a-z]\w*){1,3})|[a-z]\w*|[A-Z]\w*(\.[A-Za-z]\w*){0,2}", re.ASCII
)
_KEYWORD = re.compile(r"[A-Za-z]\w*", re.ASCII)
_PARAMETER = re.compile(r"(\w+): [^=]*?(?: = \\(\d+))?(?=, \w+: |\) ->)")


class _Unspellable(Exception):
    """No payload would bring this value back."""


def named(name: str) -> str:
    """The payload of a constant, an enum member such as `DataType.BFLOAT16`, or an op."""
    return _SHORT_NAMES.get(name, name)


def called(kind: str, arguments: list[Any] | dict[str, Any]) -> Any:
    """The payload of `ttnn.KIND(arguments)`, whose arguments are payloads already."""
    if isinstance(arguments, dict):
        return {kind: dict(sorted(arguments.items()))}
    if kind == "MemoryConfig" and all(isinstance(argument, str) for argument in arguments):
        return _NAMED_MEMORY.get(tuple(arguments), {kind: arguments})
    return {kind: arguments}


def label(payload: Any) -> str:
    text = source(payload)
    if isinstance(payload, dict) and "Tensor" in payload:
        digest = blake2b(text.encode(), digest_size=3).hexdigest()
        return f"ttnn.Tensor(<{digest}>, {', '.join(map(source, payload['Tensor'][1:]))})"
    return text


def encode(value: Any) -> tuple[str, Any] | None:
    try:
        payload = _spell(value)
        # Some state has no attribute to read it by, but shows in the repr.
        if type(value).__repr__ is not object.__repr__ and repr(decode(payload)) != repr(value):
            raise _Unspellable
        return label(payload), payload
    except (_Unspellable, InputError):
        if type(value).__repr__ is object.__repr__ and not hasattr(value, "__dict__"):
            kind = type(value).__name__
            raise InputError(f"a ttnn {kind} has no readable contents, so build it inside `run`") from None
        return None


def _spell(value: Any) -> Any:
    kind: Any = type(value)
    if value is None or kind in (bool, int, float):
        return value
    if kind in (list, tuple):
        return list(map(_spell, value))
    if isinstance(value, Enum):
        return named(f"{kind.__qualname__}.{value.name}")
    if _is_op(value):
        return value.python_fully_qualified_name.removeprefix("ttnn.")
    if kind.__name__ in _POSITIONAL:
        return called(kind.__name__, _spell(_POSITIONAL[kind.__name__](value)))
    if _BY_KEYWORD.fullmatch(kind.__name__):
        defaults = _keywords(kind)
        if all(hasattr(value, name) for name in defaults):
            given = {name: _spell(getattr(value, name)) for name in defaults}
            return called(kind.__name__, {name: it for name, it in given.items() if it != defaults[name]})
    raise _Unspellable


@cache
def _keywords(kind: Any) -> dict[str, Any]:
    """The keywords of a class's fullest constructor, each with its default's payload or `...`."""
    constructors = [
        {name: _spell(defaults[int(at)]) if at else ... for name, at in _PARAMETER.findall(text)}
        for text, _doc, defaults in getattr(kind.__init__, "__nb_signature__", ())
    ]
    if not constructors:
        raise _Unspellable
    return max(constructors, key=len)


def _is_op(value: Any) -> bool:
    return hasattr(value, "python_fully_qualified_name")


def _split_call(payload: Any) -> tuple[str, list[Any], dict[str, Any]]:
    if isinstance(payload, dict) and len(payload) == 1:
        ((kind, arguments),) = payload.items()
        if isinstance(arguments, list) and kind in _POSITIONAL:
            return kind, arguments, {}
        if isinstance(arguments, dict) and _BY_KEYWORD.fullmatch(kind):  # noqa: SIM102
            if all(map(_KEYWORD.fullmatch, arguments)):
                return kind, [], arguments
    raise InputError(f"not a ttnn value that opsweep rebuilds: {payload!r:.100}")


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InputError(f"not the name of a ttnn value: {name!r:.100}")
    return name


def source(payload: Any) -> str:
    if payload is None or isinstance(payload, int | float):
        return literal(payload)
    if isinstance(payload, str):
        return f"ttnn.{_checked(payload)}"
    if isinstance(payload, list):
        return f"[{', '.join(map(source, payload))}]"
    kind, arguments, keywords = _split_call(payload)
    parts = [*map(source, arguments), *(f"{name}={source(value)}" for name, value in keywords.items())]
    return f"ttnn.{kind}({', '.join(parts)})"


def decode(payload: Any) -> Any:
    if isinstance(payload, str):
        return _constant(payload)
    if payload is None or isinstance(payload, int | float):
        return payload
    if isinstance(payload, list):
        return list(map(decode, payload))
    kind, arguments, keywords = _split_call(payload)
    arguments, keywords = decode(arguments), {name: decode(value) for name, value in keywords.items()}
    build = _look_up(kind)
    try:
        return build(*arguments, **keywords)
    except (TypeError, RuntimeError) as error:
        reason = " ".join(str(error).partition("backtrace:")[0].split())
        raise InputError(f"the installed ttnn can't build {source(payload):.200}: {reason:.300}") from error


@cache
def _constant(name: str) -> Any:
    value = _look_up(_checked(name))
    if not (isinstance(value, Enum) or _is_op(value) or name in _NAMED_MEMORY.values()):
        raise InputError(f"ttnn.{name} is no enum member, memory config or op")
    return value


def _look_up(name: str) -> Any:
    try:
        import ttnn
    except ImportError as error:
        raise InputError(f"the value ttnn.{name} needs ttnn, which doesn't import: {error}") from error
    try:
        return reduce(getattr, name.split("."), ttnn)
    except AttributeError:
        raise InputError(f"the installed ttnn has no ttnn.{name}") from None
