"""How a user picks vectors and results."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any, Literal, get_args

from msgspec import Struct

from opsweep.errors import InputError, unknown
from opsweep.model.outcome import FAILURES, KINDS, STATUSES, Kind, Status

Metric = Literal["pcc", "atol", "rtol", "ulp", "floor_pcc", "duration_ms", "e2e_ms"]
METRICS: tuple[Metric, ...] = get_args(Metric)


class Threshold(Struct, frozen=True):
    """A bound on a figure. Neither a missing figure nor NaN meets any bound."""

    metric: Metric
    op: Literal["<", "<=", ">", ">="]
    value: float


class Selection(Struct, frozen=True):
    """Every field that is set narrows the choice. Within one field, any entry may match."""

    modules: tuple[str, ...] = ()
    """Names, dotted prefixes or globs."""
    skip_modules: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    vector_ids: tuple[str, ...] = ()
    """Unique prefixes."""
    run_id: str | None = None
    """A unique prefix, or `last`."""
    data_seed: int | None = None
    tag: str | None = None
    where: tuple[str, ...] = ()
    """`PARAM=VALUE` conditions: alternatives for one parameter, all required across parameters."""
    backend: str | None = None
    statuses: tuple[Status, ...] = ()
    kinds: tuple[Kind, ...] = ()
    thresholds: tuple[Threshold, ...] = ()
    all: bool = False
    """Every result on record, not only each vector's latest."""

    def __post_init__(self) -> None:
        check_seed(self.data_seed)

    def pick_modules(self, names: Iterable[str], where: str = "") -> list[str]:
        """The chosen names, sorted. A pattern that matches none is an error."""
        known = sorted(names)
        for pattern in (*self.modules, *self.skip_modules):
            if not any(_matches(name, pattern) for name in known):
                prefixes = {name.rsplit(".", cut)[0] for name in known for cut in range(name.count(".") + 1)}
                by_leaf = [name for name in known if name.endswith(f".{pattern}")]
                if by_leaf:
                    raise InputError(f"unknown module {pattern!r} {where}; did you mean {by_leaf[0]!r}?")
                raise unknown("module", pattern, prefixes, where)
        return [name for name in known if self.has_module(name)]

    def has(self, module: str, suite: str) -> bool:
        return self.has_module(module) and (not self.suites or suite in self.suites)

    def has_module(self, name: str) -> bool:
        wanted = not self.modules or any(_matches(name, pattern) for pattern in self.modules)
        return wanted and not any(_matches(name, pattern) for pattern in self.skip_modules)

    def check_suites(self, names: Iterable[str], where: str = "") -> None:
        known = set(names)
        for suite in self.suites:
            if suite not in known:
                raise unknown("suite", suite, known, where)


def check_seed(seed: int | None) -> None:
    if not 0 <= (seed or 0) < 2**63:
        raise InputError(f"a seed must be from 0 to 2**63 - 1, not {seed}")


def read_selection(**typed: Any) -> Selection:
    """A selection from fields as users type them: lists of text, in any letter case, with bounds as text."""
    for name, read in _READERS.items():
        if name in typed:
            typed[name] = tuple(each for text in typed[name] for each in read(text))
    return Selection(**typed)


def _one_of(what: str, name: str, valid: tuple[Any, ...]) -> Any:
    if name not in valid:
        raise unknown(what, name, valid)
    return name


def _threshold(text: str) -> Threshold:
    found = re.fullmatch(
        r"(\w+) *(<=|>=|<|>) *([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf))", text.strip().lower()
    )
    if not found:
        raise InputError(f"a bound on a metric looks like 'pcc<0.99', not {text!r}")
    op: Any = found[2]
    return Threshold(_one_of("metric", found[1], METRICS), op, float(found[3]))


_READERS: dict[str, Callable[[str], Iterable[Any]]] = {
    **dict.fromkeys(("modules", "skip_modules", "suites", "where"), lambda text: [text]),
    "vector_ids": lambda text: [text.lower()],
    "statuses": lambda text: (
        FAILURES if text.upper() == "FAIL" else [_one_of("status", text.upper(), STATUSES)]
    ),
    "kinds": lambda text: [_one_of("kind", text.lower(), KINDS)],
    "thresholds": lambda text: [_threshold(text)],
}


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or name.startswith(pattern.rstrip(".") + ".") or fnmatchcase(name, pattern)
