from pathlib import Path
from typing import Any

import click

import opsweep
from opsweep.cli import options


@click.command(
    "sync",
    epilog="""\b
Examples:
  opsweep sync results/opsweep.db postgresql://me@db.example.com/sweeps
  opsweep sync cloud results/opsweep.db --run-id last
  opsweep sync --elastic cloud""",
)
@click.argument("stores", nargs=-1, metavar="[SOURCE TARGET]")
@options.places
@click.option("--run-id", multiple=True, metavar="ID", help="Copy only this run, and no suites.")
@click.option(
    "--spool",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Deliver this spool, such as one from another machine.  [default: the store's own]",
)
@options.output_format
def command(stores: tuple[str, ...], sweeps: str | None, output_format: str, **given: Any) -> None:
    """Copy one store into another, or deliver spooled results.

    SOURCE and TARGET are URLs, SQLite files or names in [tool.opsweep.elastic]. The target gets the suites,
    runs and results that it lacks, so it is safe to repeat. Without them, the store gets the results that
    runs spooled while it was away.
    """
    from opsweep.cli.output import emit

    if len(stores) > 2:
        raise click.UsageError("give both SOURCE and TARGET, or neither")
    totals = opsweep.sync(*stores, **given)
    emit([totals], output_format, list(totals))
