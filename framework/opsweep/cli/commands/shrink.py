from typing import Any

import click

import opsweep
from opsweep.cli import options

_STOPPED = {
    "minimal": "nothing simpler fails in the same way",
    "tries": "--budget is used up, and shrinking the result goes on from here",
    "time": "--max-time is used up, and shrinking the result goes on from here",
}


@click.command(
    "shrink",
    epilog="""\b
Examples:
  opsweep shrink --vector-id 3f2a
  opsweep shrink --module-name eltwise.unary.exp --kind crash
  opsweep shrink --kind timeout --timeout 5 --max-time 600""",
)
@options.places
@options.select_results
@click.option(
    "--budget", type=click.IntRange(1), default=1000, metavar="N", help="Vectors to try.  [default: 1000]"
)
@options.seconds("--max-time", "In all.  [default: 300]", default=300)
@options.seconds("--timeout", "For each try.  [default: the run's]")
@click.option("--device", metavar="NAME", help="The device to try on.  [default: the run's]")
@options.output_format
def command(output_format: str, **given: Any) -> None:
    """Find the smallest vector that fails in the same way.

    Tries smaller shapes and plainer values, and stores the result under an id that `repro`, `explain` and
    `run` take. Of several selected failures it takes the first, and unexpected ones before XFAIL.
    """
    found = opsweep.shrink(**given)

    from opsweep.cli.output import command_line, print_csv, print_json, say

    record = found.record()
    {"csv": lambda each: print_csv([each]), "json": print_json, "table": _show}[output_format](record)
    say(f"Stopped after {found.tries:,} {'try' if found.tries == 1 else 'tries'}: {_STOPPED[found.stopped]}.")
    say(f"next: {command_line('repro', '--vector-id', found.result.vector_id, '-o', 'test_bug.py')}")


def _show(record: Any) -> None:
    from opsweep.cli.output import print_fields, print_table
    from opsweep.values import show

    print_fields({name: record[name] for name in ("vector_id", "module", "data_seed", "cause", "message")})
    click.echo()
    was = record["original_params"]
    rows = [
        {"param": name, "now": show(value), "was": "" if value == was[name] else show(was[name])}
        for name, value in record["params"].items()
    ]
    print_table(rows, ["param", "now", "was"])
    if record["sequence"]:
        click.echo("\nWhat must run before it")
        print_table(record["sequence"], ["vector_id", "data_seed", "params"])
