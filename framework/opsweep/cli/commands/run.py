from contextlib import closing
from functools import cached_property
from typing import Any

import click

import opsweep
from opsweep.cli import completion, options
from opsweep.extensions import extension


class _LateProgress:
    """A `ShownProgress` from its first use, since it imports the runner and the template must start first."""

    def __init__(self, bar: bool) -> None:
        self._bar = bar

    @cached_property
    def _shown(self) -> Any:
        from opsweep.cli.progress import ShownProgress

        return ShownProgress(self._bar)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shown, name)


def _shard(_ctx: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.strip().isdecimal() and count.strip().isdecimal()):
        raise click.BadParameter(f"it takes I/N, such as 1/4, not {text!r}")
    return int(index), int(count)


@click.command(
    "run",
    cls=options.Sectioned,
    epilog="""\b
Examples:
  opsweep run --module-name quickstart
  opsweep run --module-name eltwise --backend tensix --sample 50
  opsweep run --resume
  opsweep run --vector-id 3fa2 --in-process
  opsweep run -i pytorch_eltwise_add_test.yaml -o add_results""",
)
@options.places
@options.select_vectors
@click.option("--failed", is_flag=True, help="Run the failures on record again, with the data they had.")
@click.option("--vectors", multiple=True, metavar="FILE", help="Replay pinned vectors.")
@options.thinning
@click.option(
    "--backend",
    metavar="NAME",
    shell_complete=completion.backends,
    help="The op library under test.  [default: the module's, else torch]",
)
@click.option("--device", metavar="NAME", help="The backend's device, such as cpu or cuda.")
@click.option(
    "--workers", type=click.IntRange(1, 4096), metavar="N", help="[default: one per core, or per device]"
)
@click.option("--in-process", is_flag=True, help="Run here, for a debugger. No timeout, no isolation.")
@click.option("--seed", type=options.SEED, metavar="N", help="Varies every vector's data.  [default: 0]")
@click.option(
    "--data-seed", type=options.SEED, metavar="N", help="Give every vector this seed, as in a report."
)
@click.option(
    "--repeat", type=click.IntRange(1), default=1, metavar="N", help="Run each vector with N seeds."
)
@options.seconds("--timeout", "Replaces TIMEOUT.")
@click.option("--skip-on-timeout", is_flag=True, help="After a timeout, skip the rest of that suite.")
@click.option("--allow-unsupported", is_flag=True, help="Succeed even if most vectors are unsupported.")
@click.option("--resume", is_flag=True, help="Finish an interrupted run.")
@click.option("--run-id", metavar="ID", help="Names the new run, or the one for --resume or --failed.")
@click.option("--shard", callback=_shard, metavar="I/N", help="Run part I of N, counted from 1.")
@click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster.")
@click.option("--perf", is_flag=True, help="Warm each vector up before it is timed.")
@click.option("--device-perf", is_flag=True, help="Record the device profiler's timings (ttnn).")
@click.option("--watcher", is_flag=True, help="Turn the device watcher on (ttnn).")
@click.option("--dry-run", is_flag=True, help="Count what would run, and store nothing.")
@options.output_format
@extension("run options")
def command(output_format: str, **given: Any) -> None:
    """Generate what is missing or stale, run it, and store the results."""
    progress: Any = _LateProgress(bar=not given["in_process"])
    with closing(progress):
        try:
            report = opsweep.run(progress=progress, **given)
        except opsweep.Interrupted as stopped:
            report = stopped.report

    from opsweep import query
    from opsweep.cli import views
    from opsweep.cli.output import emit, say

    if report.planned is not None:
        emit(report.planned, output_format, ["module", "suite", "backend", "vectors"])
        say(f"{sum(each['vectors'] for each in report.planned):,} vectors would run")
        for error in report.errors:
            say(f"error: {error}")
    else:
        summary = [{"run_id": report.run.id, **each} for each in query.summary(report.counts)]
        emit(summary, output_format, views.summary)
        for line in [*(f"wrote {path}" for path in report.written), *given["flags"].remarks(report)]:
            say(line)
        progress.sum_up(report)
    raise click.exceptions.Exit(report.exit_status)
