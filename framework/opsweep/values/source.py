"""Values as Python source, for generated tests. Stored text only ever lands inside string literals."""

import math
from collections.abc import Mapping
from keyword import iskeyword
from typing import Any

from opsweep.errors import InputError
from opsweep.values.codec import codec_for, parse


class _Code:
    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


def literal(value: Any) -> str:
    """Source for a value made of Python's built-in types."""
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, complex):
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | set | frozenset):
        items = ", ".join(map(literal, value))
        if isinstance(value, tuple):
            return f"({items}{',' * (len(value) == 1)})"
        return f"[{items}]" if isinstance(value, list) else f"{type(value).__name__}([{items}])"
    return repr(value)


def sources(params: str) -> tuple[dict[str, str], set[str]]:
    """Source for each of a vector's parameters, and the libraries that it needs imported.

    A value that only its sweep module can supply becomes a call of `lookup(label, digest)`, which the
    generated test must define; `lookup` is then among the libraries.
    """
    needs: set[str] = set()

    def foreign(tag: str, parts: list[Any]) -> _Code:
        if tag == "$object":
            needs.add("lookup")
            return _Code(f"lookup({str(parts[0])!r}, {str(parts[1])!r})")
        label, library, payload = parts
        if (codec := codec_for(library)) is None:
            raise InputError(f"nothing installed can write out the {library} value {label}")
        needs.add(library)
        return _Code(codec.source(payload))

    return {name: literal(value) for name, value in parse(foreign)(params).items()}, needs


def call_arguments(arguments: list[str], keywords: Mapping[str, Any]) -> list[str]:
    """Source for each argument of a call. A keyword that is no plain name stays text."""
    return arguments + [
        f"{name}={literal(value)}"
        if name.isidentifier() and not iskeyword(name)
        else f"**{literal({name: value})}"
        for name, value in keywords.items()
    ]


def call_source(function: str, arguments: list[str], keywords: Mapping[str, Any]) -> str:
    return f"{function}({', '.join(call_arguments(arguments, keywords))})"
