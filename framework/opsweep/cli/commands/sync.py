from pathlib import Path

import click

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
@click.option("--run-id", "run_ids", multiple=True, metavar="ID", help="Copy only this run, and no suites.")
@click.option(
    "--spool",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Deliver this spool, such as one from another machine.  [default: the store's own]",
)
@options.output_format
def command(
    stores: tuple[str, ...],
    store: str | None,
    sweeps: str | None,
    run_ids: tuple[str, ...],
    spool: Path | None,
    output_format: str,
) -> None:
    """Copy one store into another, or deliver spooled results.

    SOURCE and TARGET are URLs, SQLite files or names in [tool.opsweep.elastic]. The target gets the suites,
    runs and results that it lacks, so it is safe to repeat. Without them, the store gets the results that
    runs spooled while it was away.
    """
    from opsweep.cli.output import emit, print_table, say
    from opsweep.query import find_run
    from opsweep.settings import settings
    from opsweep.store import open_store
    from opsweep.store.spool import deliver
    from opsweep.store.sync import sync

    if len(stores) not in (0, 2) or not all(stores):
        raise click.UsageError("give both SOURCE and TARGET, or neither")
    if (stores and (store or spool)) or (run_ids and not stores):
        raise click.UsageError(
            "--run-id goes with SOURCE and TARGET; --store, --elastic and --spool go without"
        )
    if not stores:
        with open_store(store, deliver=False) as opened:
            count = deliver(opened, spool or opened.spool)
        emit(
            [{"store": opened.url, "delivered": count}],
            output_format,
            lambda rows: print_table(rows, ["store", "delivered"]),
        )
        return
    source_url, target_url = (settings().elastic.get(each, each) for each in stores)
    with open_store(source_url) as source:
        chosen = [find_run(source, each).id for each in run_ids]
        with open_store(target_url, create=True) as target:
            if source.spool == target.spool:
                raise click.UsageError("SOURCE and TARGET are the same store")
            copied = []
            for each in sync(source, target, chosen):
                copied.append(each)
                if each.what == "run":
                    say(f"run {each.name}: {each.size:,} result{'s' * (each.size != 1)}")
    suites, runs = ([each.size for each in copied if each.what == what] for what in ("suite", "run"))
    totals = {"suites": len(suites), "vectors": sum(suites), "runs": len(runs), "results": sum(runs)}
    emit([totals], output_format, lambda rows: print_table(rows, list(totals)))
