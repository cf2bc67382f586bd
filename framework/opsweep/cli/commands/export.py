from pathlib import Path
from typing import Any

import click

import opsweep
from opsweep.cli import options
from opsweep.extensions import EXPORTS

_KINDS = {
    "pinned": "results' vectors and seeds, added to vectors/pinned.jsonl",
    "parquet": "results, in results/results.parquet",
    **EXPORTS,
}


@click.command(
    "export",
    help="Write selected vectors or results to files.\n\n\b\n"
    + "\n".join(f"{kind:<16}{line}" for kind, line in _KINDS.items()),
    epilog="""\b
Examples:
  opsweep export pinned --status FAIL -o vectors/known.jsonl
  opsweep export parquet --all
  opsweep export vectors_export --module-name eltwise
  opsweep export results_export --run-id last""",
)
@click.argument("what", type=click.Choice(list(_KINDS), case_sensitive=False))
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The file, or the folder, to write.")
@options.places
@options.select_results
def command(**given: Any) -> None:
    from opsweep.cli.output import say

    path, count = opsweep.export(**given)
    say(f"wrote {count:,} to {path}")
