from collections.abc import Iterable
from functools import partial
from typing import Any

import click

import opsweep
from opsweep.cli import options, subject_options

_LIMIT = click.FloatRange(0)


@click.command(
    "range",
    epilog="""\b
Examples:
  opsweep range exp
  opsweep range exp --backend tensix --pcc 0.99 --reference source
  opsweep range div --operand input_b --ulp 2 --format markdown
  opsweep range --module-name my_kernel""",
)
@subject_options.subject
@options.seconds("--timeout", "For each dtype.  [default: 300]", default=300)
@subject_options.dtypes("each float format of the backend")
@click.option("--pcc", type=click.FloatRange(-1, 1), metavar="X", help="The least PCC.")
@click.option("--atol", type=_LIMIT, metavar="X", help="The largest absolute error.")
@click.option("--rtol", type=_LIMIT, metavar="X", help="The largest relative error.")
@click.option("--ulp", type=_LIMIT, metavar="X", help="The largest error in ULP.")
@click.option(
    "--reference",
    type=click.Choice(["stored", "source"], case_sensitive=False),
    help="Whether the reference sees the inputs as stored or as drawn.  [default: stored]",
)
@click.option("--operand", metavar="NAME", help="Vary only this one, such as input_b.  [default: all inputs]")
@click.option(
    "--repeat", type=click.IntRange(1), default=3, metavar="N", help="Seeds per range.  [default: 3]"
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "markdown", "json", "csv"], case_sensitive=False),
    default="table",
    help="How to print the data.  [default: table]",
)
def command(
    op: str | None, op_argument: str | None, store: str | None, output_format: str, **given: Any
) -> None:
    """Find the input range in which an op works.

    For each dtype, the widest ranges in which it meets the thresholds, or with none, the default verdict.
    """
    found = opsweep.working_ranges(subject_options.named_op(op, op_argument), **given)

    from msgspec.structs import asdict

    from opsweep.cli.output import emit

    markdown = output_format == "markdown"
    show = partial(_show, operand=given["operand"], markdown=markdown)
    emit(map(asdict, found), "table" if markdown else output_format, show)


def _show(records: Iterable[Any], operand: str | None, markdown: bool) -> None:
    from opsweep.analysis.markdown import table, text
    from opsweep.cli.output import cell, print_table, print_text

    rows = [
        each
        | {
            "range": "none" if each["low"] is None else f"[{each['low']:g}, {each['high']:g}]",
            "below": each["below"] or None,
            "above": each["above"] or None,
            "ulp": None if each["ulp"] is None else float(f"{each['ulp']:.3g}"),
        }
        for each in records
    ]
    title = f"{rows[0]['op']} on {rows[0]['backend']}: where it meets {rows[0]['threshold']}"
    headings = {
        "dtype": "dtype",
        "range": f"{operand or 'input'} range",
        "pcc": "worst PCC",
        "ulp": "worst ULP",
    }
    headings |= {"below": "below it", "above": "above it"}
    if markdown:
        cells = [[text(cell(row[name])) for name in headings] for row in rows]
        click.echo(f"{text(title)}\n\n{table(list(headings.values()), cells)}")
    else:
        print_text(title)
        print_table(rows, headings)
