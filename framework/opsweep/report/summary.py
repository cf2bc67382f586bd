"""The Markdown summary. It stays far below the 1 MiB that GitHub allows a step's summary."""

from collections.abc import Callable

from opsweep import query
from opsweep.model import Result
from opsweep.report.findings import Findings
from opsweep.report.news import CAPTIONS
from opsweep.report.renderer import render

MAX_GROUPS = 10
MAX_SUITES = 50


def markdown(found: Findings, repro: Callable[[Result], str]) -> str:
    return render(
        "summary.md.jinja",
        found=found,
        repro=repro,
        suites=sorted(query.summary(found.counts), key=lambda each: (-each["failed"], -each["xfailed"])),
        unlisted=found.triage.left_out + sum(group.count for group in found.groups[MAX_GROUPS:]),
        CAPTIONS=CAPTIONS,
        MAX_GROUPS=MAX_GROUPS,
        MAX_SUITES=MAX_SUITES,
    )
