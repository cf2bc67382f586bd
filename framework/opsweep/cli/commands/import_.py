from pathlib import Path
from typing import Any

import click

import opsweep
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
def command(sweeps: str | None, output_format: str, **given: Any) -> None:
    """Store tt-metal's vectors, results and CSV files.

    Importing a file again changes nothing, and neither does an import that is refused.
    """
    from opsweep.cli.output import emit, say

    files = opsweep.import_files(**given)
    emit(files, output_format, ["file", "holds", "read", "new"])
    if unknown := sum(each["unknown"] for each in files):
        say(
            f"warning: {unknown:,} results have only an input_hash; no file or stored suite has their vectors"
        )
