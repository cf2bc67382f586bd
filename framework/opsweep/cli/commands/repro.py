from pathlib import Path
from typing import Any

import click

import opsweep
from opsweep.cli import options

_LIMIT = 100


@click.command(
    "repro",
    epilog="""\b
Examples:
  opsweep repro -o test_repro.py
  opsweep repro --vector-id 3fa9 -o test_bug.py
  opsweep repro --module-name eltwise --where dtype=bfloat16 --limit 5
  opsweep repro --data-seed 11079580 --issue -o bug.md""",
)
@options.places
@options.select_results
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write.  [default: stdout]",
)
@options.limit(f"0 for no limit.  [default: {_LIMIT}]", default=_LIMIT)
@click.option(
    "--issue", is_flag=True, help="Write a Markdown bug report on the first failure, test included."
)
def command(output: Path | None, issue: bool, **given: Any) -> None:
    """Write a pytest file for the selected failures.

    Each test holds its parameters and seed, needs no store, and passes once its bug is fixed. Expected
    failures count where the selection has no others.
    """
    text, results = opsweep.reproduce(output, issue=issue, **given)

    import shlex

    from opsweep.cli.output import say

    if output is None:
        click.echo(text, nl=False)
    elif issue:
        say(f"wrote a bug report to {output}")
    else:
        say(f"wrote {len(results)} {'test' if len(results) == 1 else 'tests'} to {output}")
        say(f"next: {shlex.join(['pytest', str(output)])}")
