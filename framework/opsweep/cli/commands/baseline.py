from pathlib import Path
from typing import Any

import click

import opsweep
from opsweep.cli import options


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
@click.option("--replace", is_flag=True, help="Keep nothing of what the file holds.")
def command(sweeps: str | None, **given: Any) -> None:
    """Accept results as the baseline that `diff` checks.

    SOURCE is a run, a commit or a backend, and `last` by default. Vectors that it doesn't cover keep their
    lines in the file.
    """
    from opsweep.cli.output import say

    path, done = opsweep.baseline(**given)
    dropped = f"; {done.dropped:,} dropped" if done.dropped else ""
    failures = f"{done.failures:,} fail ({done.new_failures:,} newly accepted)"
    say(f"{path} has {done.source}: {done.passes:,} pass, {failures}{dropped}")
    if done.unconfirmed:
        say(f"not accepted: {done.unconfirmed:,} that failed in other code; try `opsweep run --failed`")
