"""What a kernel refuses throughout the default sweep, and how its module can say so."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from opsweep.model import Result

_SUITES = ("shapes", "broadcast", "mixed", "layouts", "values", "keywords")
_MOST_RESULTS = 5000
"""A module with more is not one that `default_suites` made."""


class _Seen(NamedTuple):
    suite: str
    params: dict[str, Any]
    raised: bool

    def of_operands(self, field: str) -> list[Any]:
        return [value for axis, value in self.params.items() if axis.rpartition("_")[2] == field]

    @property
    def shape(self) -> list[int]:
        shape = self.params.get("shape")
        return shape if isinstance(shape, list) else []


class Refusal(NamedTuple):
    what: str
    keyword: str
    """What to give `default_suites`."""
    covers: Callable[[_Seen], bool]


class Refusals:
    def __init__(self) -> None:
        self._results: dict[str, list[tuple[str, str, bool]]] = defaultdict(list)

    def add(self, results: Iterable[Result]) -> None:
        for each in results:
            if each.suite in _SUITES and each.status != "NOT_RUN":
                kept = self._results[each.module]
                if len(kept) < _MOST_RESULTS:
                    kept.append((each.suite, each.params, each.kind == "exception"))

    def advice(self) -> Iterator[str]:
        """A line for each module whose kernel refuses something."""
        for module, results in self._results.items():
            if len({raised for *_, raised in results}) < 2:
                continue
            left, found = [_Seen(suite, json.loads(params), raised) for suite, params, raised in results], []
            for finder in (_dtypes, _sizes, _ranks, _empty, _broadcast, _mixed, _layouts):
                if refusal := finder(left):
                    found.append(refusal)
                    left = [each for each in left if not refusal.covers(each)]
            if found:
                yield (
                    f"{module} raises on {' and on '.join(each.what for each in found)}; if that is meant, "
                    f"give default_suites {', '.join(each.keyword for each in found)}"
                )


def _by_value(seen: list[_Seen], noun: str, value_of: Callable[[_Seen], Any]) -> Refusal | None:
    taken = list(dict.fromkeys(value_of(each) for each in seen if not each.raised))
    refused = sorted({value_of(each) for each in seen} - {*taken}, key=str)
    if not refused:
        return None
    what = f"{noun} {', '.join(map(str, refused))}"
    return Refusal(
        what, f"{noun}s={json.dumps(sorted(taken, key=str))}", lambda each: value_of(each) in refused
    )


def _dtypes(seen: list[_Seen]) -> Refusal | None:
    return _by_value(seen, "dtype", lambda each: str(each.params.get("dtype")))


def _ranks(seen: list[_Seen]) -> Refusal | None:
    # A vector that broadcasts says nothing of its rank if the kernel refuses to broadcast.
    plain = [each for each in seen if not _broadcasts(each)]
    return _by_value(plain, "rank", lambda each: len(each.shape))


def _sizes(seen: list[_Seen]) -> Refusal | None:
    widths = {each.shape[-1] for each in seen if each.shape} - {0}
    taken = widths & {each.shape[-1] for each in seen if each.shape and not each.raised}
    if not taken:
        return None
    step = next(n for n in (256, 128, 64, 32, 16, 8, 4, 2, 1) if not any(width % n for width in taken))
    allowed: Sequence[int] = range(step, max(widths) + 1, step)
    kind = f"no multiple of {step}"
    if len(taken) > 3 and not any(width & (width - 1) for width in taken):
        # The usual size goes first.
        allowed, kind = sorted(taken, key=lambda width: (width != 64, width)), "no power of two"
    reasons = [kind] if any(width not in allowed for width in widths if width < max(taken)) else []
    # Only a size that is of the right kind shows a limit on the length.
    longer = [width for width in widths if width > max(taken)]
    if any(width in allowed or (isinstance(allowed, list) and not width & (width - 1)) for width in longer):
        reasons.append(f"longer than {max(taken):,}")
        allowed = allowed if isinstance(allowed, list) else range(step, max(taken) + 1, step)
    if not reasons:
        return None
    return Refusal(
        f"rows that are {' or '.join(reasons)}",
        f"sizes={allowed}",
        lambda each: bool(each.shape) and each.shape[-1] not in allowed,
    )


def _empty(seen: list[_Seen]) -> Refusal | None:
    refusal = Refusal("empty tensors", "empty=False", lambda each: 0 in each.shape)
    return refusal if {each.raised for each in seen if refusal.covers(each)} == {True} else None


def _broadcasts(each: _Seen) -> bool:
    return each.suite == "broadcast"


def _broadcast(seen: list[_Seen]) -> Refusal | None:
    raised = [each.raised for each in seen if _broadcasts(each)]
    # A leading size of 1, say, may pass for no broadcast at all.
    return Refusal("broadcasts", "broadcast=False", _broadcasts) if 2 * sum(raised) > len(raised) else None


def _mixed(seen: list[_Seen]) -> Refusal | None:
    refusal = Refusal("mixed dtypes", "mixed=[]", lambda each: each.suite == "mixed")
    return refusal if any(each.raised for each in seen if refusal.covers(each)) else None


def _layouts(seen: list[_Seen]) -> Refusal | None:
    """On some shapes a layout is the plain one, so it counts as refused if it ever is."""
    plain = {str(each.params.get("layout")) for each in seen if each.suite != "layouts"}
    layouts = {True: set[str](), False: set[str]()}
    for each in seen:
        layouts[each.raised].update(map(str, each.of_operands("layout")))
    refused = layouts[True] - plain
    if not refused or any(each.raised for each in seen if each.suite == "shapes"):
        return None
    taken = json.dumps([*plain, *sorted(layouts[False] - refused - plain)])
    return Refusal(f"layout {', '.join(sorted(refused))}", f"layouts={taken}", lambda _each: False)
