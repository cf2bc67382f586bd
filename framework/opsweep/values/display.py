"""Stored values for people and tables. Nothing here imports the library that a value came from."""

from typing import Any

from opsweep.values.codec import parse

_labelled = parse(lambda _tag, parts: str(parts[0]))


def plain(text: str) -> Any:
    """The value in Python's built-in types, with a label for each object of a library or module."""
    return _labelled(text)


def show(value: Any) -> str:
    """A plain value as a user would type it after `--where PARAM=`."""
    return value if isinstance(value, str) else repr(value)
