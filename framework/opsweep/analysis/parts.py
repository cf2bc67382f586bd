"""What a parameter's name and value say that it is. Modules name their axes freely, so this goes by habit."""

import re
from collections.abc import Iterator
from typing import Any

from opsweep.values import parse

_MAX_DEPTH = 3
_MAX_ITEMS = 20
_SHAPE_NAME = re.compile(r"(?:shape|(?<!kernel_)size)s?(?:_\w+)?(?:\[\d+\])*$", re.IGNORECASE)


class Label(str):
    """An object of a library or module, with the keyword arguments that built it, if they are known."""

    keywords: dict[str, Any]


def _labelled(_tag: str, parts: list[Any]) -> Label:
    label, payload = Label(parts[0]), parts[-1]
    arguments = next(iter(payload.values()), None) if isinstance(payload, dict) else None
    label.keywords = arguments if isinstance(arguments, dict) else {}
    return label


read = parse(_labelled)


def is_shape(path: str, value: Any) -> bool:
    sizes = isinstance(value, list | tuple) and all(type(size) is int and size >= 0 for size in value)
    return sizes and bool(_SHAPE_NAME.search(path))


def is_range(path: str) -> bool:
    return path.endswith("range")


def is_dtype(path: str) -> bool:
    return "dtype" in path.rpartition(".")[2]


def parts(path: str, value: Any, depth: int = _MAX_DEPTH) -> Iterator[tuple[str, Any]]:
    """A value and what is nested in it, each with a path such as `input_spec.shape` or `stride[0]`."""
    yield path, value
    if not depth or is_shape(path, value) or is_range(path):
        return
    if isinstance(value, dict | Label):
        for key, item in (value if isinstance(value, dict) else value.keywords).items():
            yield from parts(f"{path}.{key}", item, depth - 1)
    elif isinstance(value, list | tuple) and len(value) <= _MAX_ITEMS:
        for at, item in enumerate(value):
            yield from parts(f"{path}[{at}]", item, depth - 1)
