"""`--where PARAM=VALUE`: matching what a user types against stored values."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from opsweep.errors import InputError, unknown
from opsweep.values.display import plain, show

_WORDS = {"none": None, "null": None, "true": True, "false": False}
_DIMENSIONS = re.compile(r"[1-9]\d*(x\d+)+")


class Where:
    """Conditions on parameters. It notes the names that it meets, to explain an empty match."""

    def __init__(self, conditions: Iterable[str]) -> None:
        self._wanted: dict[str, set[str]] = {}
        self._met: set[str] = set()
        for condition in conditions:
            name, equals, text = condition.partition("=")
            if not equals or not name.strip():
                raise InputError(f"--where takes PARAM=VALUE, not {condition!r}")
            self._wanted.setdefault(name.strip(), set()).update({_key(text), _key(typed(text.strip()))})

    def __bool__(self) -> bool:
        return bool(self._wanted)

    def matches(self, params: str) -> bool:
        values = plain(params)
        self._met.update(values)
        return all(
            name in values and not wanted.isdisjoint(_spellings(values[name]))
            for name, wanted in self._wanted.items()
        )

    def check_names(self) -> None:
        """After a search: raise if a parameter stood in none of the vectors that it went through."""
        for name in self._wanted:
            if self._met and name not in self._met:
                raise unknown("parameter", name, self._met)


def typed(text: str) -> Any:
    if _DIMENSIONS.fullmatch(text):
        return [int(size) for size in text.split("x")]
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return _WORDS.get(text.lower(), text)


def _key(value: Any) -> str:
    """Equal for what a user means alike: list and tuple, 1 and 1.0, any letter case and spacing."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_key, value))}]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return show(value).lower().replace(" ", "")


def _spellings(value: Any) -> tuple[str, ...]:
    return _label_spellings(value) if isinstance(value, str) else (_key(value),)


@lru_cache(maxsize=4096)
def _label_spellings(label: str) -> tuple[str, ...]:
    """`bfloat16` finds `ttnn.bfloat16` too."""
    key = _key(label)
    return (key, key.rpartition(".")[2]) if all(map(str.isidentifier, key.split("."))) else (key,)
