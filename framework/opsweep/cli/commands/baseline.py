from pathlib import Path

import click

from opsweep.cli import options
from opsweep.errors import InputError
from opsweep.model import Selection


@click.command(
    "baseline",
    epilog="""\b
Examples:
  opsweep baseline
  opsweep baseline --run-id nightly-412 --module-name eltwise
  opsweep baseline tensix -o results/baseline-tensix.jsonl --replace""",
)
@click.argument("source", required=False)
@options.places
@options.select_vectors
@click.option("--run-id", metavar="ID", help="The run to accept, in place of SOURCE.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="[default: the `baseline` setting, else results/baseline.jsonl]",
)
@click.option("--replace", "afresh", is_flag=True, help="Keep nothing of what the file holds.")
def command(
    source: str | None,
    store: str | None,
    sweeps: str | None,
    selection: Selection,
    run_id: str | None,
    output: Path | None,
    afresh: bool,
) -> None:
    """Accept results as the baseline that `diff` checks.

    SOURCE is a run, a commit or a backend, and `last` by default. Vectors that it doesn't cover keep their
    lines in the file.
    """
    from opsweep.analysis.baseline import baseline_path
    from opsweep.analysis.diff import accept
    from opsweep.cli.output import say
    from opsweep.store import open_store

    if source and run_id:
        raise InputError("give SOURCE or --run-id, not both")
    path = output or baseline_path()
    with open_store(store) as opened:
        done = accept(opened, path, f"run:{run_id}" if run_id else source or "last", selection, afresh=afresh)
    dropped = f"; {done.dropped:,} dropped" * bool(done.dropped)
    failures = f"{done.failures:,} fail ({done.new_failures:,} newly accepted)"
    say(f"{path} has {done.source}: {done.passes:,} pass, {failures}{dropped}")
