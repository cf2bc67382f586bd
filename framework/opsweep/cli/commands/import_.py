from pathlib import Path

import click

from opsweep.cli import options


@click.command(
    "import",
    epilog="""\b
Examples:
  opsweep import tests/sweep_framework/vectors_export tests/sweep_framework/results_export
  opsweep import eltwise_add_sweep.csv --tag nightly""",
)
@click.argument("paths", nargs=-1, required=True, metavar="FILE_OR_DIR...", type=click.Path(path_type=Path))
@options.places
@click.option("--tag", help="Store under this tag.  [default: the vectors' own, else you]")
@options.output_format
def command(
    paths: tuple[Path, ...], store: str | None, sweeps: str | None, tag: str | None, output_format: str
) -> None:
    """Store tt-metal's vectors, results and CSV files.

    Importing a file again changes nothing, and neither does an import that is refused.
    """
    from opsweep.cli.output import emit, print_table, say
    from opsweep.store import open_store
    from opsweep.tenstorrent.ttmetal.importer import import_files

    reports = import_files(paths, lambda: open_store(store, create=True), tag)
    emit(map(vars, reports), output_format, lambda rows: print_table(rows, ["file", "holds", "read", "new"]))
    if unknown := sum(each.unknown for each in reports):
        say(
            f"warning: {unknown:,} results have only an input_hash; no file or stored suite has their vectors"
        )
