"""A YAML sweep file, loaded safely and checked."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml

from opsweep.disk import MAX_DEPTH, read_text
from opsweep.errors import InputError, unknown

MAX_BYTES = 2**20
MAX_NODES = 200_000
DTYPES = ("BFLOAT16", "FLOAT32", "UINT32", "BFLOAT8_B", "BFLOAT4_B", "UINT8", "UINT16", "INT32")
"""In the order of TT-NN's enum, as are the layouts."""
LAYOUTS = ("ROW_MAJOR", "TILE")
BUFFERS = ("DRAM", "L1", "SYSTEM_MEMORY")

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Keys in tt-metal's own files that its runner never reads.
_UNREAD = re.compile(r"input[-_]\d+|split|dtype|coregrid")
_Size = Annotated[int, msgspec.Meta(ge=1, le=2**31)]
_Shape = Annotated[list[_Size], msgspec.Meta(min_length=1, max_length=8)]
_Names = str | Annotated[list[str], msgspec.Meta(min_length=1, max_length=16)]


class _Section(msgspec.Struct, rename="kebab"):
    pass


class Shapes(_Section):
    num_shapes: Annotated[int, msgspec.Meta(ge=1, le=8)]
    start_shape: list[_Size | _Shape] = []
    end_shape: list[_Size | _Shape] = []
    interval: _Size | list[_Size] = 1
    shape_list: list[list[_Shape]] | None = None
    num_dims: list[_Size] = []
    num_samples: _Size | Literal["all"] = "all"
    method: str = "default"
    bcast_batch: bool = False
    args_sampling_strategy: Literal["random", "all"] = "random"


class Function(_Section):
    function: str
    args: dict[str, float | list[float]] = {}


class Placement(_Section):
    data_type: _Names = "BFLOAT16"
    data_layout: _Names = msgspec.field(default_factory=lambda: list(LAYOUTS))
    buffer_type: _Names = msgspec.field(default_factory=lambda: ["DRAM", "L1"])


class Arguments(Placement):
    inputs: list[Placement] = []
    out_buffer_type: _Names = "DRAM"


class Test(_Section):
    shape: Shapes
    datagen: Function | list[Function]
    comparison: Function
    output_file: str
    args_gen: str = "gen_default_dtype_layout_device"
    sanitize_args: bool = True
    args: Arguments = msgspec.field(default_factory=Arguments)
    env: dict[str, Any] = {}


_SECTIONS: dict[str, type[_Section]] = {
    "shape": Shapes,
    "datagen": Function,
    "comparison": Function,
    "inputs": Placement,
}


def missing(what: str, name: str, known: Iterable[str]) -> InputError:
    """For what tt-metal may well have. Only a very near name is offered, since none is a stand-in."""
    near = "".join(f" (the nearest name is {each})" for each in get_close_matches(name, known, 1, 0.9))
    return InputError(f"opsweep has no {what} {name}{near}")


def names(given: str | list[str], what: str, valid: tuple[str, ...]) -> list[str]:
    listed = [name.strip().upper() for name in ([given] if isinstance(given, str) else given)]
    for name in set(listed) - set(valid):
        raise unknown(what, name, valid)
    return listed


def read_tests(path: Path) -> list[tuple[str, int, Test]]:
    """Each test's name, line and settings."""
    text = read_text(path, MAX_BYTES)
    try:
        _check_size(text)
        loader = _Loader(text)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode) or "test-list" not in (top := _entries(root)):
            raise InputError(f"{path}, line 1: a YAML sweep has a `test-list`")
        _check_keys(root)
        listed = top["test-list"][1]
        groups = listed.value if isinstance(listed, yaml.SequenceNode) else [listed]
        if not groups or not all(isinstance(group, yaml.MappingNode) and group.value for group in groups):
            raise _refusal("`test-list` must hold tests, each under its name", listed.start_mark)
        found = [entry for group in groups for entry in _entries(group).items()]
        return [(name, key.start_mark.line + 1, _test(loader, node)) for name, (key, node) in found]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(f"{path}{place}: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line}: {error.reason}") from None


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _entries(node: yaml.Node) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    return {key.value.strip(): (key, value) for key, value in node.value if isinstance(key.value, str)}


def _check_keys(node: yaml.Node) -> None:
    """YAML keeps only the last of two equal keys, which would drop a test or a setting unnoticed."""
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            if isinstance(key.value, str) and key.value != "<<":
                if (name := key.value.strip()) in lines:
                    raise _refusal(f"`{name}` is given twice, first on line {lines[name]}", key.start_mark)
                lines[name] = key.start_mark.line + 1
            _check_keys(value)


def _check_size(text: str) -> None:
    """Count the nodes as they would be with every alias written out, before any is built."""
    sizes: dict[str | None, tuple[int, int]] = {}
    opened: list[list[Any]] = []
    count = 0
    for event in yaml.parse(text, _Loader):
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, count, 0])
            sizes[event.anchor] = (MAX_NODES, 0)  # for an alias inside its own anchor
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, inner = opened.pop()
            height = inner + 1
            sizes[anchor] = (count - before, height)
        elif isinstance(event, yaml.AliasEvent):
            size, height = sizes.get(event.anchor, (0, 0))
            count += size
        if opened:
            opened[-1][2] = max(opened[-1][2], height)
        count += 1
        if len(opened) + height > MAX_DEPTH:
            raise _refusal(f"nested more than {MAX_DEPTH} deep", event.start_mark)
        if count > MAX_NODES:
            raise _refusal(f"more than {MAX_NODES:,} values, counting what aliases repeat", event.start_mark)


def _test(loader: Any, node: yaml.Node) -> Test:
    try:
        return msgspec.convert(_tidy(loader.construct_document(node), Test), Test, strict=False)
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        raise _refusal(str(error).replace("`$.", "`"), node.start_mark) from None


def _tidy(value: Any, section: type[_Section]) -> Any:
    """Drop empty settings, and refuse a misspelt one, which tt-metal would pass over."""
    if isinstance(value, list):
        return [_tidy(each, section) for each in value]
    if not isinstance(value, dict):
        return value
    tidied = {}
    for given, item in value.items():
        key = str(given).strip().lower().replace("_", "-")
        if key not in section.__struct_encode_fields__ and not _UNREAD.fullmatch(key):
            raise unknown("setting", given, section.__struct_encode_fields__)
        inner = Arguments if (section, key) == (Test, "args") else _SECTIONS.get(key)
        if item is not None:
            if key in tidied:
                raise InputError(f"`{key}` is given twice, in two spellings")
            tidied[key] = _tidy(item, inner) if inner else item
    return tidied
