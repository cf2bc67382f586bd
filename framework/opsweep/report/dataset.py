"""The results that the page carries, for its table and heatmaps: dictionary-coded, compressed and bounded."""

import base64
import gzip
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from opsweep.model import Result
from opsweep.query.records import axis_column
from opsweep.report.findings import Findings
from opsweep.report.news import CAPTIONS
from opsweep.report.renderer import clipped
from opsweep.report.states import STATES, state_of
from opsweep.values import plain, show

MAX_BYTES = 7_000_000
MAX_TEXT = 3_000_000
"""Characters of messages and tracebacks. Past that, only the start of each message is kept."""
_SHORT_MESSAGE = 160
_LONGEST_VALUE = 300
_MAX_CHANGED = 2000
_FACTS = ("module", "suite", "backend", "arch", "status", "kind", "run_id", "tag")

Command = Callable[[Result], str]


class _Row(msgspec.Struct, gc=False):
    state: str
    weight: float
    id: str
    seed: str | None
    """As text, since JavaScript's numbers can't hold every seed."""
    facts: list[int]
    params: list[int]
    pcc: float | str | None
    floor_pcc: float | str | None
    ulp: str | None
    atol: str | None
    rtol: str | None
    ms: str | None
    message: int
    trace: int
    groups: list[int]
    change: str
    command: str


@dataclass(frozen=True)
class Dataset:
    encoded: str
    """JSON, gzipped, in base64: nothing in it can be taken for markup."""
    failures: int
    others: int
    shortened: int
    """How many results lost part of their message or traceback."""


def dataset(findings: Findings, repro: Command) -> Dataset:
    entries = _entries(findings)
    while True:
        coder = _Coder(findings, repro)
        rows = [coder.row(result, weight) for result, weight in entries]
        content = {
            "states": STATES,
            "rows": rows,
            "pairs": list(coder.pairs),
            "texts": list(coder.texts),
            "ruleAxes": [name for group in findings.groups for name in group.params],
        }
        encoded = base64.b64encode(gzip.compress(msgspec.json.encode(content), 3, mtime=0)).decode()
        if len(encoded) <= MAX_BYTES:
            failures = sum(result.failed for result, _ in entries)
            return Dataset(encoded, failures, len(rows) - failures, coder.shortened)
        # By id, as every second row would be every second value of some axis.
        step = len(encoded) // MAX_BYTES + 1
        entries.sort(key=lambda entry: (not entry[0].failed, entry[0].module, entry[0].vector_id))
        entries = [(result, weight * step) for result, weight in entries[step - 1 :: step]]


def _entries(findings: Findings) -> list[tuple[Result, float]]:
    """The sample, and the results that the page points to, which weigh nothing unless they are in it."""
    named = [group.example for group in findings.groups]
    for changes in findings.news.changes.values():
        named += [each.result for each in changes[:: len(changes) // _MAX_CHANGED + 1] if each.result]
    entries = {(each.run_id, each.vector_id, each.repeat): (each, 0.0) for each in named}
    for each, weight in zip(findings.sample.results, findings.sample.weights, strict=True):
        entries[each.run_id, each.vector_id, each.repeat] = (each, weight)
    return list(entries.values())


class _Coder:
    def __init__(self, findings: Findings, repro: Command) -> None:
        self.pairs: dict[tuple[str, str], int] = {}
        self.texts = {"": 0}
        self.shortened = 0
        self._room, self._repro, self._groups = MAX_TEXT, repro, findings.groups
        self._facts: dict[tuple, list[int]] = {}
        self._changes = {
            (each.vector_id, each.backend): CAPTIONS[name].badge
            for name, changes in findings.news.changes.items()
            for each in changes
        }

    def row(self, result: Result, weight: float) -> _Row:
        message, trace = self._texts(result)
        facts = tuple(getattr(result, name) for name in _FACTS)
        if facts not in self._facts:
            self._facts[facts] = self._codes(pair for pair in zip(_FACTS, facts, strict=True) if pair[1])
        groups = self._groups if result.failed else ()
        return _Row(
            state_of(result.status, result.limited),
            round(weight, 4),
            result.vector_id,
            None if result.data_seed is None else str(result.data_seed),
            self._facts[facts],
            self._codes((axis_column(name, _FACTS), value) for name, value in plain(result.params).items()),
            _pcc(result.pcc),
            _pcc(result.floor_pcc),
            _figure(result.ulp),
            _figure(result.atol),
            _figure(result.rtol),
            _figure(result.e2e_ms),
            message,
            trace,
            [
                at
                for at, each in enumerate(groups)
                if result.vector_id in each.vector_ids and result.kind == each.kind
            ],
            self._changes.get((result.vector_id, result.backend), ""),
            self._repro(result) if result.failed else "",
        )

    def _codes(self, pairs: Iterable[tuple[str, Any]]) -> list[int]:
        known = self.pairs
        return [
            known.setdefault((name, clipped(show(value), _LONGEST_VALUE)), len(known))
            for name, value in pairs
        ]

    def _texts(self, result: Result) -> list[int]:
        texts = [result.message, result.trace]
        if (size := sum(len(text) for text in texts if text not in self.texts)) <= self._room:
            self._room -= size
        elif texts != (texts := [clipped(result.message, _SHORT_MESSAGE), ""]):
            self.shortened += 1
        return [self.texts.setdefault(text, len(self.texts)) for text in texts]


def _figure(value: float | None) -> str | None:
    return None if value is None else f"{value:.0f}" if 1000 <= value < 1e6 else f"{value:.3g}"


def _pcc(value: float | None) -> float | str | None:
    return value if value is None else round(value, 12) if abs(value) < 2 else str(value)
