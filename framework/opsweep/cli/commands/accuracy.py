from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

import opsweep
from opsweep.cli import options, subject_options


@click.command(
    "accuracy",
    epilog="""\b
Examples:
  opsweep accuracy exp
  opsweep accuracy gelu --dtype bfloat16,float16 --plot gelu.png
  opsweep accuracy pow --set scalar=3 --backend tensix
  opsweep accuracy --module-name my_kernel --ulp 1""",
)
@subject_options.subject
@subject_options.dtypes("bfloat16")
@click.option("--ulp", type=click.FloatRange(0), metavar="X", help="Exit with 1 if any error is larger.")
@click.option(
    "-o", "--plot", type=click.Path(path_type=Path), metavar="FILE", help="Plot to a PNG, SVG or PDF."
)
@options.output_format
def command(
    op: str | None,
    op_argument: str | None,
    ulp: float | None,
    store: str | None,
    output_format: str,
    **given: Any,
) -> None:
    """Measure a unary op's error on every 16-bit input.

    Runs it on all 65,536 values of bfloat16 or float16, and gives the error in ULP by input range and on
    special values. Correct rounding is within 0.5 ULP.
    """
    found = opsweep.accuracy(subject_options.named_op(op, op_argument), **given)

    from opsweep.cli.output import emit, say

    records = [each.record() for each in found]
    if output_format == "csv":
        names = ("op", "backend", "dtype")
        records = [{name: each[name] for name in names} | band for each in records for band in each["bands"]]
    emit(records, output_format, _show)
    if given["plot"]:
        say(f"wrote {given['plot']}")
    if ulp is not None and (worst := max(each.worst_ulp for each in found)) > ulp:
        say(f"the worst error, {worst:.3g} ULP, is past the limit of {ulp:g}")
        raise click.exceptions.Exit(1)


def _show(records: Iterable[Any]) -> None:
    from opsweep.cli.output import print_table, print_text

    def short(record: dict[str, Any]) -> dict[str, Any]:
        return {
            name: float(f"{value:.4g}") if isinstance(value, float) else value
            for name, value in record.items()
        }

    for at, each in enumerate(records):
        if at:
            click.echo()
        print_text(
            f"{each['op']} in {each['dtype']} on {each['backend']}: at worst {each['worst_ulp']:.3g} ULP"
        )
        bands = [short(band | {"rounded": int(1000 * band["rounded"]) / 10}) for band in each["bands"]]
        headings = {"low": "from", "high": "to", "values": "values", "worst_ulp": "worst ULP"}
        print_table(bands, headings | {"mean_ulp": "mean", "rounded": "% rounded", "note": "note"})
        click.echo()
        print_table(
            map(short, each["specials"]),
            {"name": "input", "got": "got", "expected": "expected", "ulp": "ULP"},
        )
