from pathlib import Path

import click

from opsweep.cli import options
from opsweep.model import Selection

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
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=_LIMIT,
    metavar="N",
    help=f"0 for no limit.  [default: {_LIMIT}]",
)
@click.option(
    "--issue", is_flag=True, help="Write a Markdown bug report on the first failure, test included."
)
def command(
    store: str | None, sweeps: str | None, selection: Selection, output: Path | None, limit: int, issue: bool
) -> None:
    """Write a pytest file for the selected failures.

    Each test holds its parameters and seed, needs no store, and passes once its bug is fixed. Expected
    failures count where the selection has no others.
    """
    import shlex

    from opsweep.cli.output import say
    from opsweep.isolation import Template
    from opsweep.modules import find_folder
    from opsweep.repro import write_repro
    from opsweep.repro.choosing import choose, save
    from opsweep.store import open_store

    with Template() as template, open_store(store) as opened:
        chosen = choose(opened, selection, 1 if issue else limit)
        folder = find_folder(sweeps)
        beside = output.parent if output and not issue else None
        repro = write_repro(
            chosen.results, folder, requests=chosen.requests, beside=beside, template=template
        )
        text = repro.source
        if issue:
            from opsweep.analysis.issue import write_issue

            text = write_issue(opened, template, folder, chosen.results[0], text)
    for warning in repro.warnings:
        say(f"warning: {warning}")
    if chosen.more and not issue:
        say(f"There are more than these {limit} failures; --limit 0 takes them all.")
    if output is None:
        click.echo(text, nl=False)
        return
    save(output, text)
    count = len(chosen.results)
    say(f"wrote {'a bug report' if issue else f'{count} test' + 's' * (count > 1)} to {output}")
    if not issue:
        say(f"next: {shlex.join(['pytest', str(output)])}")
