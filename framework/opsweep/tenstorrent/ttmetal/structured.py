"""The JSON of TT-NN's `to_json` methods, to and from the payloads of `ttmetal.values`."""

import json
from typing import Any

from opsweep.errors import InputError, unknown
from opsweep.tenstorrent.ttmetal.values import called

MEMORY_CONFIG = "ttnn._ttnn.tensor.MemoryConfig"
# Each enum's members, in the order of their numbers.
_ENUMS = {
    "TensorMemoryLayout": ("INTERLEAVED", "SINGLE_BANK", "HEIGHT_SHARDED", "WIDTH_SHARDED", "BLOCK_SHARDED"),
    "BufferType": ("DRAM", "L1", "SYSTEM_MEMORY", "L1_SMALL", "TRACE"),
    "ShardOrientation": ("ROW_MAJOR", "COL_MAJOR"),
}
_NAMED = {
    config: (f"TensorMemoryLayout.{layout}", f"BufferType.{buffer}")
    for layout in _ENUMS["TensorMemoryLayout"]
    for buffer in _ENUMS["BufferType"]
    if isinstance(
        config := called("MemoryConfig", [f"TensorMemoryLayout.{layout}", f"BufferType.{buffer}"]), str
    )
}
FLAGS = (
    "created_with_nd_shard_spec",
    "per_core_allocation",
    "fuse_batch",
    "mcast_in0",
    "transpose_mcast",
    "gather_in0",
    "untilize_out",
    "stream_in1",
)
_DEFAULTS = {"gather_in0": False, "untilize_out": False, "stream_in1": False, "num_global_cb_receivers": 1}
_CORE_SETS = ("hop_cores", "allowed_worker_cores")


def read(kind: Any, data: Any) -> Any:
    """The payload for `{"type": kind, "data": data}`; None for a value that no payload spells.

    Before mid-2025, `data` was JSON in a string.
    """
    name = str(kind).rpartition(".")[2]
    try:
        data = json.loads(data) if isinstance(data, str) else data
        if name in _READERS:
            return _READERS[name](data)
        if name.endswith("ProgramConfig"):
            return _program_config(name, data)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"the data of a {name:.80} is malformed ({error!r:.100})") from None
    return None


def _member(enum: str, given: Any) -> str:
    members = _ENUMS[enum]
    name = given.strip().upper() if isinstance(given, str) else dict(enumerate(members)).get(given)
    if name not in members:
        raise unknown(enum, given, members)
    return f"{enum}.{name}"


def _core(data: Any) -> Any:
    return called("CoreCoord", [int(data["x"]), int(data["y"])])


def _core_range(data: Any) -> Any:
    return called("CoreRange", [_core(data["start"]), _core(data["end"])])


def _cores(data: Any) -> Any:
    return called("CoreRangeSet", [list(map(_core_range, data))])


def _memory_config(data: Any) -> Any:
    if data.get("created_with_nd_shard_spec") or data.get("per_core_allocation"):
        return None
    arguments = [
        _member("TensorMemoryLayout", data["memory_layout"]),
        _member("BufferType", data["buffer_type"]),
    ]
    if spec := data.get("shard_spec"):
        shape, orientation = list(map(int, spec["shape"])), _member("ShardOrientation", spec["orientation"])
        arguments.append(called("ShardSpec", [_cores(spec["grid"]), shape, orientation]))
    return called("MemoryConfig", arguments)


def _program_config(name: str, data: Any) -> Any:
    defaults = _DEFAULTS | ({"fuse_batch": True} if name.endswith("MultiCastProgramConfig") else {})
    keywords = {}
    for key, value in data.items():
        if value in (None, [], defaults.get(key)):
            continue
        if key == "fused_activation":  # given by a number that differs between versions
            return None
        read_as = _cores if key in _CORE_SETS else bool if key in FLAGS else int
        keywords[key] = _core(value) if isinstance(value, dict) else read_as(value)
    return called(name, keywords)


_READERS = {
    "MemoryConfig": _memory_config,
    "CoreCoord": _core,
    "CoreRange": _core_range,
    "CoreRangeSet": _cores,
}


def write_memory_config(payload: Any, numbered: bool) -> dict[str, Any] | None:
    """The fields that every version has, with enums as numbers or names. None for any other value."""
    match _NAMED.get(payload) if isinstance(payload, str) else payload.get("MemoryConfig"):
        case [str(layout), str(buffer), *spec]:
            data = {"buffer_type": _number(buffer), "memory_layout": _number(layout)}
        case _:
            return None
    if not numbered:
        data = {"buffer_type": buffer.partition(".")[2], "memory_layout": layout.partition(".")[2]}
    if spec:
        grid, shape, orientation = spec[0]["ShardSpec"]
        ends = ([core["CoreCoord"] for core in each["CoreRange"]] for each in grid["CoreRangeSet"][0])
        ranges = [{"end": {"x": b[0], "y": b[1]}, "start": {"x": a[0], "y": a[1]}} for a, b in ends]
        data["shard_spec"] = {"grid": ranges, "orientation": _number(orientation), "shape": shape}
    return data


def _number(member: str) -> Any:
    enum, _, name = member.partition(".")
    return _ENUMS[enum].index(name) if name in _ENUMS.get(enum, ()) else name
