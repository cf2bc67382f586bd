import sys
from typing import Any

import click

import opsweep
from opsweep.cli import options
from opsweep.errors import InputError


@click.command(
    "prune",
    epilog="""\b
Examples:
  opsweep prune --older-than 90d --dry-run
  opsweep prune --older-than 30d --keep 5 --tag ci --yes
  opsweep prune --run-id last""",
)
@options.places
@click.option("--older-than", metavar="AGE", help="Runs that ended that long ago: 36h, 30d, 8w.")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Spare each tag's N newest runs.")
@click.option("--run-id", multiple=True, metavar="ID", help="That run, by unique prefix or `last`.")
@click.option("--tag", help="Only runs with that tag.  [default: everyone's]")
@click.option("--dry-run", is_flag=True, help="List the runs, and delete nothing.")
@click.option("--yes", is_flag=True, help="Don't ask first.")
@options.output_format
def command(sweeps: str | None, yes: bool, output_format: str, **given: Any) -> None:
    """Delete old runs and their results.

    A run goes only if it meets every option. The list shows how many of its results are still their vector's
    latest.
    """
    from opsweep.cli.output import emit, say

    def show(runs: list[dict[str, Any]]) -> None:
        emit(runs, output_format, ["run_id", "started", "tag", "results", "latest"])

    def confirm(runs: list[dict[str, Any]], url: str) -> bool:
        show(runs)
        if not yes and not sys.stdin.isatty():
            raise InputError(f"nothing was deleted; add --yes to delete {_counted(runs)}")
        return yes or click.confirm(f"Delete {_counted(runs)} from {url}?", err=True, abort=True)

    runs = opsweep.prune(confirm=confirm, **given)
    if runs and not given["dry_run"]:
        say(f"deleted {_counted(runs)}")
    else:
        show(runs)
        say(f"would delete {_counted(runs)}" if runs else "no run matches")


def _counted(runs: list[dict[str, Any]]) -> str:
    return f"{len(runs):,} run(s) and {sum(each['results'] for each in runs):,} result(s)"
