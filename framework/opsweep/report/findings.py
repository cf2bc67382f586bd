"""What the HTML and Markdown reports both say."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from opsweep import query
from opsweep.analysis.signature import quote
from opsweep.analysis.triage import Group, Triage, triage, triage_store
from opsweep.model import FAILURES, Selection
from opsweep.report.news import News, finding_news
from opsweep.report.sample import Sample, read_sample
from opsweep.report.trend import RunTotals, recent_runs
from opsweep.store import Count, Filter, Store
from opsweep.values import Where

MAX_GROUPS = 40
_MAX_GAPS = 10


@dataclass(frozen=True)
class Findings:
    selection: Selection
    counts: list[Count]
    sample: Sample
    runs: list[RunTotals]
    """Oldest first."""
    older_runs: int
    news: News
    triage: Triage

    @cached_property
    def totals(self) -> dict[str, Any]:
        return query.tally(self.counts)

    @cached_property
    def _new(self) -> set[str]:
        return {each.vector_id for each in self.news.changes.get("newly_failing", ())}

    @cached_property
    def groups(self) -> list[Group]:
        """Those with new failures come first, and those that were all expected last."""
        return sorted(
            self.triage.groups, key=lambda each: (not self.is_new(each), each.expected == each.count)
        )

    def is_new(self, group: Group) -> bool:
        return not self._new.isdisjoint(group.vector_ids)

    @property
    def state(self) -> str:
        if self.totals["failed"] or "newly_failing" in self.news.changes:
            return "failed"
        untested = self.totals["not_run"] == self.totals["total"]
        return "not_run" if untested or self.warnings or self.news.regressed else "passed"

    @property
    def headline(self) -> str:
        totals = self.totals
        ran = totals["total"] - totals["not_run"]
        if not ran:
            return f"Nothing ran, of {_many(totals['total'], 'vector')}"
        if not totals["failed"] and (earlier := len(self.news.changes.get("newly_failing", ()))):
            return f"{_many(earlier, 'vector')} newly failing"
        if not totals["failed"]:
            return f"No {'unexpected ' if totals['xfailed'] else ''}failure in {_many(ran, 'result')}"
        new = sum(each.after in FAILURES for each in self.news.changes.get("newly_failing", ()))
        failed = f"{totals['failed']:,} of {_many(ran, 'result')} failed"
        return f"{failed}, {new:,} of them new" if new else failed

    @property
    def scope(self) -> list[str]:
        chosen, last = self.selection, self.runs[-1] if self.runs else None
        if chosen.run_id and last:
            parts = [f"Run {last.run.id}"]
        else:
            parts = [
                "Every result"
                if chosen.all or chosen.data_seed is not None
                else "Each vector's latest result"
            ]
        parts.append(_many(len({each.module for each in self.counts}), "module"))
        parts.append(", ".join(sorted({each.backend for each in self.counts})))
        narrowed = [
            *chosen.modules,
            *chosen.suites,
            *chosen.vector_ids,
            *chosen.where,
            *chosen.statuses,
            *chosen.kinds,
            *(f"{each.metric}{each.op}{each.value:g}" for each in chosen.thresholds),
        ]
        if chosen.tag:
            narrowed.append(f"tag {chosen.tag}")
        if chosen.data_seed is not None:
            narrowed.append(f"data seed {chosen.data_seed}")
        if narrowed:
            parts.append(f"only {', '.join(narrowed)}")
        if chosen.skip_modules:
            parts.append(f"without {', '.join(chosen.skip_modules)}")
        if last:
            parts.append(f"{'started' if chosen.run_id else 'last run'} {last.started} UTC")
            if last.run.commit:
                parts.append(f"commit {last.run.commit[:7]}{' with changes' if last.run.dirty else ''}")
        return parts

    @property
    def warnings(self) -> list[str]:
        """Why the totals may look better than things are."""
        warnings = self.news.gaps[:_MAX_GAPS]
        if more := len(self.news.gaps[_MAX_GAPS:]):
            warnings.append(f"There are {more:,} more of these; `opsweep query runs --format json` has them.")
        if down := sum(each.results for each in self.counts if each.kind == "infrastructure"):
            warnings.append(
                f"{_many(down, 'vector')} could not be run, as a device or a module would not open."
            )
        if broken := sum(each.results for each in self.counts if each.kind == "module"):
            mistakes = [each.message for each in self.sample.results if each.kind == "module"]
            example = f", such as: {quote(mistakes[0], 200)}" if mistakes else "."
            warnings.append(
                f"{_many(broken, 'vector')} could not be run, for a mistake in the sweep{example}"
            )
        if missing := len(self.news.changes.get("missing", ())):
            warnings.append(f"There is no result for {_many(missing, 'vector')} that ran before.")
        if unselected := len(self.news.changes.get("unselected", ())):
            warnings.append(f"The run left out {_many(unselected, 'vector')} of the run before.")
        return warnings


def gather(
    store: Store,
    url: str | None,
    selection: Selection,
    chosen: Filter,
    counted: list[Count],
    baseline: Path | None,
) -> Findings:
    """`url` opens the store again, and `chosen` and `counted` are what the selection comes to in it."""
    runs, older = recent_runs(store, selection)
    with finding_news(store, url, selection, counted, runs, baseline) as news:
        sample = read_sample(store, chosen, Where(selection.where), counted)
        # A rule rests on the passes too, and these leave them out of the sample.
        by_result = selection.vector_ids or selection.statuses or selection.kinds or selection.thresholds
        if (by_result or selection.data_seed is not None) and any(each.failed for each in sample.results):
            groups = triage_store(store, selection, limit=MAX_GROUPS)
        else:
            groups = triage(sample.results, limit=MAX_GROUPS, weights=sample.weights)
        return Findings(selection, counted, sample, runs, older, news(), groups)


def _many(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
