from pathlib import Path

import click

from opsweep.cli import options, ttmetal_flags
from opsweep.model import Selection


@click.command(
    "export",
    epilog="""\b
Examples:
  opsweep export pinned --status FAIL -o vectors/known.jsonl
  opsweep export parquet --all
  opsweep export vectors_export --module-name eltwise
  opsweep export results_export --run-id last""",
)
@click.argument(
    "kind", type=click.Choice(["pinned", "parquet", "vectors_export", "results_export"], case_sensitive=False)
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The file, or the folder, to write.")
@options.places
@options.select_results
def command(
    kind: str, output: Path | None, store: str | None, sweeps: str | None, selection: Selection
) -> None:
    """Write selected vectors or results to files.

    \b
    pinned          results' vectors and seeds, added to vectors/pinned.jsonl
    parquet         results, in results/results.parquet
    vectors_export  vectors for tt-metal's runner, a file a module
    results_export  results as tt-metal's runner writes them
    """
    from opsweep.cli import exports
    from opsweep.cli.output import say
    from opsweep.store import open_store
    from opsweep.tenstorrent.ttmetal.origin import export_folder

    write, default = exports.KINDS[kind]
    output = output or (Path(default) if default else export_folder(sweeps, kind))
    with open_store(store) as opened:
        count = write(opened, ttmetal_flags.with_input_hashes(opened, selection), output)
    say(f"wrote {count:,} to {output}")
