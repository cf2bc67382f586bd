from typing import Any

import click

import opsweep
from opsweep.cli import options
from opsweep.extensions import extension


@click.command(
    "generate",
    cls=options.Sectioned,
    epilog="""\b
Examples:
  opsweep generate --dry-run
  opsweep generate --module-name eltwise.unary --pairwise
  opsweep generate --module-name 'matmul*' --sample 1000 --tag nightly""",
)
@options.places
@options.select_suites
@options.thinning
@click.option(
    "--seed", type=options.SEED, default=0, metavar="N", help="Varies which vectors thinning keeps."
)
@click.option("--dry-run", is_flag=True, help="Count the vectors, and store nothing.")
@options.output_format
@extension("generate options")
def command(output_format: str, **given: Any) -> None:
    """Expand suites into the store.

    `run` does this by itself. Thinning that is given here stays until the suite is generated again.
    """
    thinned = given["sample"] or given["pairwise"] or given["strength"]
    try:
        suites = opsweep.generate(**given)
    except opsweep.BrokenModules as error:
        _show(error.done, output_format, thinned, given["dry_run"])
        raise
    _show(suites, output_format, thinned, given["dry_run"])


def _show(suites: list[Any], output_format: str, thinned: bool, dry_run: bool) -> None:
    from opsweep.cli.output import emit, say

    records = [
        {
            "module": each.suite.module,
            "suite": each.suite.name,
            "tag": each.suite.tag,
            "product": each.product_size,
            "vectors": each.suite.size,
            "invalid": each.suite.invalid,
            "change": each.change,
        }
        for each in suites
    ]
    columns = ["module", "suite", "product", "vectors", "invalid", "change"]
    if not thinned:
        columns.remove("product")
    if suites or output_format != "table":
        emit(records, output_format, columns)
    for each in suites:
        if each.warning:
            say(f"warning: module {each.suite.module}, suite {each.suite.name!r}: {each.warning}")
    if suites:
        total = f"{sum(each.suite.size for each in suites):,} vectors in {len(suites):,} suite(s)"
        say(f"{total}; nothing was stored" if dry_run else total)
