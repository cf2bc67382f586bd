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
@options.turns_off("--no-check", "check", "Don't run the tests first.")
@options.seconds("--timeout", "How long running them may take.  [default: 120]", default=120)
def command(output: Path | None, issue: bool, **given: Any) -> None:
    """Write a pytest file for the selected failures.

    Each test holds its parameters and seed, needs no store, and passes once its bug is fixed. Expected
    failures count where the selection has no others. The tests are run first, where their backend is at hand.
    If one doesn't end as its result did, the exit status is 1.
    """
    done = opsweep.reproduce(output, issue=issue, **given)

    import shlex
    from collections import Counter

    from opsweep.cli.output import say

    def tests(count: int) -> str:
        return f"{count} {'test' if count == 1 else 'tests'}"

    if output is None:
        click.echo(done.text, nl=False)
    else:
        say(f"wrote {'a bug report' if issue else tests(len(done.results))} to {output}")
    if ran := Counter(each.outcome for each in done.checked if each.agrees is not None):
        words = {"fails": "failed", "passes": "passed", "fails otherwise": "failed in another way"}
        say(f"ran {tests(ran.total())}: " + ", ".join(f"{count} {words[how]}" for how, count in ran.items()))
    for why, count in Counter(each.message for each in done.checked if each.agrees is None).items():
        say(f"did not run {tests(count)}: {why}")
    if output and not issue:
        say(f"next: {shlex.join(['pytest', str(output)])}")
    raise click.exceptions.Exit(done.exit_status)
