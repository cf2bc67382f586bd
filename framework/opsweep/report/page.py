"""The HTML report: one file, with its style, script, plots and data inside."""

import base64
from collections.abc import Callable, Iterator
from hashlib import sha256
from importlib.resources import files

from markupsafe import Markup

import opsweep
from opsweep.model import Result
from opsweep.report.dataset import Dataset, dataset
from opsweep.report.findings import Findings
from opsweep.report.news import CAPTIONS
from opsweep.report.plots import accuracy_plots, op_plot, trend_plots
from opsweep.report.renderer import render
from opsweep.report.replays import Replays

_SCRIPTS = ("data.js", "table.js", "heatmap.js", "page.js")


def html(found: Findings, replays: Replays, repro: Callable[[Result], str]) -> str:
    sample, data = found.sample, dataset(found, repro)
    ops = [op_plot(module, each) for module, each in replays.ops(sample.results)]
    script = "\n".join(map(_asset, _SCRIPTS))
    return render(
        "page.html.jinja",
        found=found,
        repro=repro,
        data=Markup(data.encoded),
        accuracy_plots=accuracy_plots(sample.results, sample.weights) + ops,
        trend_plots=trend_plots(found.runs),
        left_out=[*_left_out(found, data), *replays.notes],
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
        version=opsweep.__version__,
        CAPTIONS=CAPTIONS,
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text("utf-8")


def _left_out(found: Findings, data: Dataset) -> Iterator[str]:
    failures = found.totals["failed"] + found.totals["xfailed"]
    others = found.totals["total"] - failures
    if data.failures < failures or data.others < others:
        yield (
            "The table, the heatmaps and the accuracy plots rest on a random sample: "
            f"{data.failures:,} of the {failures:,} failures and {data.others:,} of the {others:,} others. "
            "Estimates are marked ~. The totals and trends are exact, and `opsweep query` has every result."
        )
    if data.shortened:
        yield f"{data.shortened:,} results lack their traceback or the end of their message."
    if found.triage.sampled:
        yield "The failure groups rest on a sample; `opsweep triage` reads every result."
    if found.triage.left_out:
        about = "~" if found.triage.sampled else ""
        yield f"{about}{found.triage.left_out:,} failures are in smaller groups."
    if found.news.compared and not found.sample.whole:
        yield "What is new covers verdicts only; `opsweep diff` also finds drift."
    if found.older_runs:
        yield f"The trends leave out {found.older_runs:,} earlier runs."
