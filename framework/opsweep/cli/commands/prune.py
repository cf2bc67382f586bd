import sys

import click

from opsweep.cli import options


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
@click.option(
    "--run-id", "run_ids", multiple=True, metavar="ID", help="That run, by unique prefix or `last`."
)
@click.option("--tag", help="Only runs with that tag.  [default: everyone's]")
@click.option("--dry-run", is_flag=True, help="List the runs, and delete nothing.")
@click.option("--yes", is_flag=True, help="Don't ask first.")
@options.output_format
def command(
    store: str | None,
    sweeps: str | None,
    older_than: str | None,
    keep: int | None,
    run_ids: tuple[str, ...],
    tag: str | None,
    dry_run: bool,
    yes: bool,
    output_format: str,
) -> None:
    """Delete old runs and their results.

    A run goes only if it meets every option. The list shows how many of its results are still their vector's
    latest.
    """
    from opsweep.cli.output import emit, print_table, say
    from opsweep.errors import InputError, unknown
    from opsweep.query import find_run, run_record
    from opsweep.store import Filter, open_store
    from opsweep.store.retention import old_runs, parse_age

    if older_than is None and keep is None and not run_ids:
        raise click.UsageError("say which runs: --older-than, --keep or --run-id")
    age = None if older_than is None else parse_age(older_than)
    with open_store(store) as opened:
        runs, named = opened.runs(), {find_run(opened, each).id for each in run_ids}
        if tag is not None and tag not in (tags := {run.tag for run in runs}):
            raise unknown("tag", tag, tags, f"in {opened.url}")
        doomed = [run for run in old_runs(runs, age, keep or 0) if tag in (None, run.tag)]
        doomed = [run for run in doomed if not named or run.id in named]

        def size(run_id: str, latest: bool) -> int:
            return sum(each.results for each in opened.counts(Filter(run_ids=(run_id,), latest=latest)))

        records = [
            run_record(run) | {"results": size(run.id, False), "latest": size(run.id, True)} for run in doomed
        ]
        emit(
            records,
            output_format,
            lambda rows: print_table(rows, ["run_id", "started", "tag", "results", "latest"]),
        )
        what = f"{len(doomed):,} run(s) and {sum(each['results'] for each in records):,} result(s)"
        if dry_run or not doomed:
            say(f"would delete {what}" if doomed else "no run matches")
            return
        if not yes and not sys.stdin.isatty():
            raise InputError(f"nothing was deleted; add --yes to delete {what}")
        if yes or click.confirm(f"Delete {what} from {opened.url}?", err=True, abort=True):
            for run in doomed:
                opened.remove_run(run.id)
            say(f"deleted {what}")
