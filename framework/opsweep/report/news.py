"""What is new in the selected results: against the baseline, or else since the runs before."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from opsweep.analysis.diff import NOT_SELECTED, REGRESSIONS, Change, NothingInCommon, diff, previous_run
from opsweep.errors import InputError
from opsweep.isolation import Template, call
from opsweep.model import FAILURES, Run, Selection
from opsweep.query import Gap
from opsweep.report.judged import find_gaps, judged_runs
from opsweep.report.sample import fits
from opsweep.report.trend import RunTotals
from opsweep.store import Count, Store, open_store

MAX_RUNS = 6


class Caption(NamedTuple):
    label: str
    badge: str
    state: str


CAPTIONS = {
    "newly_failing": Caption("newly failing", "new", "failed"),
    "unmatched": Caption("failing, and not in the earlier run", "unmatched", "failed"),
    "fails_differently": Caption("failing differently", "different", "failed"),
    "stopped_running": Caption("no longer running", "stopped", "not_run"),
    "missing": Caption("without a result", "", "not_run"),
    "unselected": Caption("left out of the run", "", "not_run"),
    "removed": Caption("no longer in their suites", "", "not_run"),
    "less_accurate": Caption("less accurate", "drifted", "limited"),
    "fixed": Caption("fixed", "fixed", "passed"),
}


@dataclass
class News:
    changes: dict[str, list[Change]] = field(default_factory=dict)
    """By the names of `CAPTIONS`, in their order; only those that occur."""
    compared: list[str] = field(default_factory=list)
    """A phrase for each comparison that was made."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each that wasn't."""
    gaps: list[str] = field(default_factory=list)
    """A sentence for each thing that was to be tested or compared, and wasn't."""

    @property
    def regressed(self) -> bool:
        return any(name in self.changes for name in (*REGRESSIONS, "unmatched"))

    @property
    def sentence(self) -> str:
        made = [f"Compared {'; '.join(self.compared)}."] if self.compared else []
        if self.compared and not (self.changes or self.gaps):
            made.append("Nothing has changed.")
        return " ".join(made + self.notes)

    def add(self, phrase: str, changes: Iterable[Change], *, gate: bool) -> None:
        self.compared.append(phrase)
        for each in changes:
            # After a run of a few vectors, every old failure would look new. A baseline is meant to be whole.
            unmatched = each.change == "newly_failing" and each.before is None and not gate
            name = "unmatched" if unmatched else "unselected" if each.detail == NOT_SELECTED else each.change
            self.changes.setdefault(name, []).append(each)
        self.changes = {name: self.changes[name] for name in CAPTIONS if name in self.changes}


@contextmanager
def finding_news(
    store: Store,
    url: str | None,
    selection: Selection,
    counted: Sequence[Count],
    runs: Sequence[RunTotals],
    baseline: Path | None,
) -> Iterator[Callable[[], News]]:
    """Gives a function that waits for the news. For many results, another process is already looking."""
    question = (selection, runs, baseline)
    if fits(counted):
        yield lambda: _find(store, *question, verdicts_only=False)
        return
    with ThreadPoolExecutor(1) as waiter, Template() as template:
        yield waiter.submit(lambda: call(template, _find_apart, url, *question, timeout=math.inf)).result


def _find_apart(url: str | None, *question: Any) -> News:
    with open_store(url) as store:
        return _find(store, *question, verdicts_only=True)


def _find(
    store: Store,
    selection: Selection,
    runs: Sequence[RunTotals],
    baseline: Path | None,
    *,
    verdicts_only: bool,
) -> News:
    own = judged_runs(store, selection)
    news = News(gaps=[_sentence(each.text) for each in find_gaps(store, selection)])
    if baseline:
        _against_the_baseline(store, selection, own, baseline, news, verdicts_only)
    if not news.compared:
        ids = {run.id for run in own}
        _since_earlier_runs(
            store, selection, [each for each in runs if each.run.id in ids], news, verdicts_only
        )
    return news


def gate_gaps(store: Store, selection: Selection, baseline: Path, known: Sequence[Gap]) -> list[Gap]:
    """Why `diff baseline` fails, where neither a failing result nor a known gap shows it."""
    news = News(gaps=[_sentence(each.text) for each in known])
    _against_the_baseline(store, selection, judged_runs(store, selection), baseline, news, True)
    texts = news.gaps[len(known) :]
    for name in REGRESSIONS:
        modules = Counter(each.module for each in news.changes.get(name, ()) if each.after not in FAILURES)
        for module, count in modules.items():
            texts.append(f"{module}: {count:,} vector(s) {CAPTIONS[name].label}, against the baseline")
    return [Gap("", "", text) for text in texts]


def _against_the_baseline(
    store: Store,
    selection: Selection,
    own: Sequence[Run],
    baseline: Path,
    news: News,
    verdicts_only: bool,
) -> None:
    """What `diff baseline` says of the last run."""
    on_it = (run for run in reversed(own) if selection.backend in (None, *run.backend.split(",")))
    if not (run := next(on_it, None)):
        return
    try:
        found = diff(store, str(baseline), f"run:{run.id}", selection, verdicts_only=verdicts_only)
    except InputError as error:
        if not (selection.where or isinstance(error, NothingInCommon)):
            raise
        said = news.notes if selection.where else news.gaps
        said.append(f"Not compared with the baseline: {error}.")
    else:
        news.add(f"{found.after} with the baseline {baseline.name}", found.changes, gate=True)
        gaps = [_sentence(each.detail) for each in found.changes if each.change == "incomplete"]
        news.gaps += [each for each in gaps if each not in news.gaps]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _since_earlier_runs(
    store: Store, selection: Selection, runs: Sequence[RunTotals], news: News, verdicts_only: bool
) -> None:
    """Each suite and backend has its own newest run, so a run on one backend hides no news of another."""
    seen: set[tuple[str, str, str]] = set()
    newest = []
    for each in reversed(runs):
        if suites := {(count.module, count.suite, count.backend) for count in each.counts} - seen:
            newest.append((each.run, suites))
            seen |= suites
    first = []
    for run, suites in newest[:MAX_RUNS]:
        if (earlier := previous_run(store, run)) is None:
            first.append(run.id)
            continue
        try:
            found = diff(store, f"run:{earlier.id}", f"run:{run.id}", selection, verdicts_only=verdicts_only)
        except InputError as error:
            news.gaps.append(f"Not compared: {error}.")
        else:
            whole = run is newest[0][0] and not selection.backend
            changes = (
                each for each in found.changes if whole or (each.module, each.suite, each.backend) in suites
            )
            news.add(f"run {run.id} with {earlier.id}", changes, gate=False)
    if first:
        news.notes.append(f"No earlier run has the suites of run {' or '.join(first)}.")
    if newest[MAX_RUNS:]:
        news.notes.append(
            f"Only the {MAX_RUNS} newest of the {len(newest)} runs behind these results were compared."
        )
