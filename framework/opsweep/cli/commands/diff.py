from collections.abc import Iterable
from itertools import groupby
from typing import Any

import click

import opsweep
from opsweep.cli import completion, options

_PAGE = 10


@click.command(
    "diff",
    epilog="""\b
Examples:
  opsweep diff
  opsweep diff baseline
  opsweep diff main HEAD --module-name eltwise
  opsweep diff torch torch-compile --fail-on less_accurate""",
)
@click.argument("before", required=False)
@click.argument("after", default="last")
@options.places
@options.select_vectors
@click.option("--backend", metavar="NAME", shell_complete=completion.backends, help="Only that backend.")
@options.listed(
    "--fail-on", "fail_on", "CHANGE", "Exit with 1 on these too, such as less_accurate or slower."
)
@click.option(
    "--drift",
    type=click.FloatRange(1, min_open=True),
    default=2.0,
    metavar="FACTOR",
    help="By how much an error or a time must change.  [default: 2]",
)
@options.limit(f"Vectors for each change in a table; 0 for all.  [default: {_PAGE}]", default=_PAGE)
@options.output_format
def command(
    sweeps: str | None, fail_on: tuple[str, ...], limit: int, output_format: str, **given: Any
) -> None:
    """Show what changed between runs, commits or backends.

    BEFORE and AFTER are each a run, a commit, a backend, a baseline file, or `baseline` for the project's.
    AFTER is `last` by default, and BEFORE the run before it. The exit status is 1 if a vector newly fails,
    fails differently, stopped running or is missing, or if the run is incomplete or `last` is of other code.
    """
    from opsweep.analysis.diff import CHANGES, REGRESSIONS
    from opsweep.cli.output import emit, say
    from opsweep.errors import unknown

    gating = {*REGRESSIONS, *(name.lower().replace("-", "_") for name in fail_on)}
    for name in gating - set(CHANGES):
        raise unknown("change", name, CHANGES)
    found = opsweep.diff(**given)
    emit((each.record() for each in found.changes), output_format, lambda rows: _show(rows, limit))
    counts = found.counts()
    told = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
    say(f"From {found.before} to {found.after}, {found.compared:,} compared: {told or 'no change'}.")
    raise click.exceptions.Exit(int(not gating.isdisjoint(counts)))


def _show(records: Iterable[Any], limit: int) -> None:
    from opsweep.cli.output import cell, print_text, styled

    for change, members in groupby(records, lambda each: each["change"]):
        rows = list(members)
        click.echo(styled(f"{change.replace('_', ' ')} ({len(rows):,})", bold=True))
        for each in rows[: limit or None]:
            statuses = " -> ".join(dict.fromkeys(filter(None, (each["before"], each["after"]))))
            if not each["vector_id"]:
                print_text(each["detail"], "  ")
                continue
            print_text(f"{each['vector_id']}  {each['module']} / {each['suite']}  {statuses}", "  ")
            print_text(f"{cell(each['params'])}\n{each['detail']}".strip(), "      ")
        if limit and len(rows) > limit:
            click.echo(f"  and {len(rows) - limit:,} more")
        click.echo()
