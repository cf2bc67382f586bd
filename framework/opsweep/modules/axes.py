"""A module's `parameters`, checked and read into axes."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from opsweep.errors import InputError
from opsweep.values import Objects, dumps, fragment, fragment_hash
from opsweep.values.codec import has_twin

MAX_AXIS_VALUES = 10_000_000


class EmptyAxis(InputError):
    """The suite has no vectors."""


@dataclass(frozen=True)
class Axis:
    """One name, or several that move together, and the values to choose from, without repeats."""

    names: tuple[str, ...]
    values: Sequence[Any]
    """With several names, each value has an entry for each."""
    _fragments: Sequence[tuple[str, ...]] | None
    """None for a `range`, which may be too long to write out."""

    def items(self, index: int) -> tuple[tuple[str, Any], ...]:
        value = self.values[index]
        return tuple(zip(self.names, value if len(self.names) > 1 else (value,), strict=True))

    def choice(self, index: int) -> tuple[str, int]:
        """What a value adds to a vector's `params` text, and to its id."""
        if self._fragments is None:
            text = fragment(self.names[0], str(self.values[index]))
            return text, fragment_hash(text)
        return ",".join(self._fragments[index]), sum(map(fragment_hash, self._fragments[index]))


def read_suites(parameters: Any, objects: Objects) -> dict[str, list[Axis] | InputError]:
    """Each suite's axes, or what is wrong with it: one bad suite doesn't spoil its neighbours."""
    if not isinstance(parameters, Mapping) or not parameters:
        raise InputError(f"`parameters` must map suite names to axes, but is {_brief(parameters)}")
    drained: dict[int, list[Any]] = {}
    suites: dict[str, list[Axis] | InputError] = {}
    for suite, axes in parameters.items():
        try:
            suites[str(suite)] = _read_axes(axes, objects, drained)
        except InputError as error:
            suites[str(suite)] = error
    return suites


def _read_axes(axes: Any, objects: Objects, drained: dict[int, list[Any]]) -> list[Axis]:
    if not isinstance(axes, Mapping) or not axes:
        raise InputError(
            f'a suite must map axis names to lists, as in {{"shape": [...]}}, not be {_brief(axes)}'
        )
    found = [_read_axis(key, values, objects, drained) for key, values in axes.items()]
    names = [name for axis in found for name in axis.names]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"the parameter {twice!r} is on two axes")
    return found


def _read_axis(key: Any, values: Any, objects: Objects, drained: dict[int, list[Any]]) -> Axis:
    names = tuple(name.strip() for name in key.split(",")) if isinstance(key, str) else ("",)
    if not all(names) or key.startswith("$"):
        raise InputError(f"{key!r} is not a name for an axis")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"axis {key!r} must be a list of values; write [{_brief(values)}]")
    if isinstance(values, range) and values and len(names) == 1 and not values[sys.maxsize :]:
        return Axis(names, values, None)
    # A generator that two suites share must serve both.
    listed = drained.get(id(values)) or list(islice(values, MAX_AXIS_VALUES + 1))
    if isinstance(values, Iterator):
        drained[id(values)] = listed
    if not listed:
        raise EmptyAxis(f"axis {key!r} is empty")
    if len(listed) > MAX_AXIS_VALUES:
        raise InputError(f"axis {key!r} has more than {MAX_AXIS_VALUES:,} values")
    by_fragments: dict[tuple[str, ...], Any] = {}
    for value in listed:
        parts = value if len(names) > 1 else (value,)
        if not isinstance(parts, list | tuple) or len(parts) != len(names):
            raise InputError(f"axis {key!r} needs {len(names)} values in each entry, not {_brief(value)}")
        if used_up := next((part for part in parts if isinstance(part, Iterator)), None):
            raise InputError(
                f"axis {key!r} holds the iterator {_brief(used_up)}, which the first vector would use up; "
                "make a list of it"
            )
        texts = [fragment(name, dumps(part, objects)) for name, part in zip(names, parts, strict=True)]
        by_fragments.setdefault(tuple(texts), value)
    order = list(by_fragments)
    if isinstance(values, set | frozenset):
        order.sort()
        if any(has_twin(text) for texts in order for text in texts):
            raise InputError(
                f"only their order tells the values of axis {key!r} apart; use a list, not a set"
            )
    return Axis(names, [by_fragments[texts] for texts in order], order)


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
