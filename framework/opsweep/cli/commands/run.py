from contextlib import ExitStack, closing, suppress
from typing import Any

import click
from msgspec.structs import replace

from opsweep.cli import completion, options, ttmetal_flags
from opsweep.model import Selection


def _shard(_ctx: click.Context, _option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.strip().isdecimal() and count.strip().isdecimal()):
        raise click.BadParameter(f"it takes I/N, such as 1/4, not {text!r}")
    return int(index), int(count)


@click.command(
    "run",
    cls=ttmetal_flags.Command,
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
@click.option("--vectors", "vector_files", multiple=True, metavar="FILE", help="Replay pinned vectors.")
@options.thinning
@click.option(
    "--backend",
    metavar="NAME",
    shell_complete=completion.backends,
    help="The op library under test.  [default: the module's, else torch]",
)
@click.option("--device", metavar="NAME", help="The backend's device, such as cpu or cuda.")
@click.option(
    "--workers", type=click.IntRange(1, 4096), metavar="N", help="[default: one a core, or a device]"
)
@click.option("--in-process", is_flag=True, help="Run here, for a debugger. No timeout, no isolation.")
@click.option("--seed", type=options.SEED, metavar="N", help="Varies every vector's data.  [default: 0]")
@click.option(
    "--data-seed", type=options.SEED, metavar="N", help="Give every vector this seed, as in a report."
)
@click.option(
    "--repeat", type=click.IntRange(1), default=1, metavar="N", help="Run each vector with N seeds."
)
@click.option(
    "--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Replaces TIMEOUT."
)
@click.option("--skip-on-timeout", is_flag=True, help="After a timeout, skip the rest of that suite.")
@click.option("--resume", is_flag=True, help="Finish an interrupted run.")
@click.option("--run-id", metavar="ID", help="Names the new run, or the one for --resume or --failed.")
@click.option("--shard", callback=_shard, metavar="I/N", help="Run part I of N, counted from 1.")
@click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster.")
@click.option("--perf", is_flag=True, help="Warm each vector up before it is timed.")
@click.option("--device-perf", is_flag=True, help="Record the device profiler's timings (ttnn).")
@click.option("--watcher", is_flag=True, help="Turn the device watcher on (ttnn).")
@click.option("--dry-run", is_flag=True, help="Count what would run, and store nothing.")
@options.output_format
@ttmetal_flags.runner
def command(
    store: str | None,
    selection: Selection,
    sample: int | None,
    pairwise: bool,
    strength: int | None,
    workers: int | None,
    in_process: bool,
    data_seed: int | None,
    resume: bool,
    run_id: str | None,
    ray: str | None,
    dry_run: bool,
    output_format: str,
    flags: ttmetal_flags.RunnerFlags,
    **asked: Any,
) -> None:
    """Generate what is missing or stale, run it, and store the results."""
    from opsweep.isolation import Template

    with ExitStack() as stack:
        template = stack.enter_context(Template())  # first, so that it starts up beside the imports below
        template.preload(["opsweep.runner.worker"])

        from opsweep import query
        from opsweep.cli import views
        from opsweep.cli.output import emit, say
        from opsweep.cli.progress import ShownProgress
        from opsweep.generation import Thinning
        from opsweep.runner import Request, run_sweeps
        from opsweep.store import NoStore, open_store

        selection = replace(selection, data_seed=data_seed)
        if asked["failed"] and not resume:
            selection, run_id = replace(selection, run_id=run_id), None
        thinning = Thinning.of(sample, strength, asked["seed"], pairwise)
        origin = flags.origin(asked["sweeps"], absolute=not asked["shard"])
        request, opened = Request(selection, thinning=thinning, origin=origin, **asked), None
        with suppress(NoStore):
            opened = stack.enter_context(open_store(flags.store(store), create=not dry_run))
        request, files = ttmetal_flags.from_files(opened, request, run_id, resume)
        pinned, refused = (files.pinned, files.errors) if files else (None, [])
        if dry_run or not opened:
            _print_plan(opened, template, request, pinned, refused, output_format)
            return
        for error in refused:
            say(f"error: {error}")
        with closing(ShownProgress(bar=not in_process)) as progress:
            report = run_sweeps(
                opened,
                template,
                request,
                run_id=run_id,
                resume=resume,
                pinned=pinned,
                workers=workers,
                in_process=in_process,
                ray=ray,
                progress=progress,
            )
        report.errors.extend(refused)
        written = files.write(opened, report.run, resume or bool(request.shard)) if files else ()
    emit(
        [{"run_id": report.run.id, **each} for each in query.summary(report.counts)],
        output_format,
        views.summary,
    )
    flags.report(written, query.tally(report.counts)["statuses"])
    progress.sum_up(report)
    raise click.exceptions.Exit(report.exit_status)


def _print_plan(
    store: Any, template: Any, request: Any, pinned: Any, refused: list[str], output_format: str
) -> None:
    from opsweep.cli.output import emit, print_table, say
    from opsweep.errors import InputError
    from opsweep.modules import find_folder
    from opsweep.runner.schedule import make_schedule

    schedule = make_schedule(store, find_folder(request.sweeps), template, request, pinned, dry_run=True)
    records = [
        {"module": part.module.name, "suite": part.suite, "backend": part.backend, "vectors": part.size}
        for part in schedule.parts
    ]
    emit(records, output_format, lambda rows: print_table(rows, ["module", "suite", "backend", "vectors"]))
    say(f"{schedule.size:,} vectors would run")
    if errors := [*refused, *schedule.errors]:
        raise InputError("\n".join(errors))
