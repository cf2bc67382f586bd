from typing import Any

import click

import opsweep
from opsweep.cli import options


@click.command(
    "explain",
    epilog="""\b
Examples:
  opsweep explain --vector-id 3f2a
  opsweep explain --module-name eltwise.unary.exp --where dtype=bfloat8_b
  opsweep explain --data-seed 11079580 --format json""",
)
@options.places
@options.select_results
@click.option("--device", metavar="NAME", help="The device to replay on.  [default: the run's]")
@options.seconds("--timeout", "How long the replay may take.  [default: 120]", default=120)
@options.output_format
def command(output_format: str, **given: Any) -> None:
    """Say where one failure's error comes from.

    Replays the vector, and splits its error into rounding the inputs, rounding the output, tile padding,
    arithmetic and the kernel. Without evidence for a cause it says `unknown`, and what is known. Of several
    selected failures it takes the first, and unexpected ones before XFAIL.
    """
    record = opsweep.explain(**given).record()

    from opsweep.cli.output import print_csv, print_json

    if output_format == "csv":
        print_csv([record])
    else:
        (print_json if output_format == "json" else _show)(record)


def _show(record: Any) -> None:
    from opsweep.cli.output import print_fields, print_table, print_text

    print_fields(
        {name: record[name] for name in ("vector_id", "module", "params", "data_seed", "output", "cause")}
    )
    click.echo()
    print_text("\n".join([record["summary"], *record["notes"]]))
    if record["sequence"]:
        click.echo("\nWhat must run before it")
        print_table(record["sequence"], ["vector_id", "data_seed", "params"])
    if record["stages"]:
        click.echo()
        verdicts = {True: "pass", False: "fail", None: None}
        rows = [
            each
            | {"passed": verdicts[each["passed"]]}
            | ({} if each["error"] is None else {"error": f"{100 * each['error']:.3g}%"})
            for each in record["stages"]
        ]
        headings = {"name": "source", "error": "error added", "non_finite": "NaN or inf changed"}
        print_table(rows, headings | {"pcc": "PCC so far", "passed": "verdict"})
    if record["patterns"]:
        click.echo("\nPattern")
        print_text("\n".join(record["patterns"]), "  ")
    if record["worst"]:
        _show_elements("Worst elements", record["worst"])
    if block := record["block"]:
        padding = f", with {block['padding']} places of padding" if block["padding"] else ""
        _show_elements(f"The block of the worst element{padding}", block["elements"])


def _show_elements(title: str, elements: list[dict[str, Any]]) -> None:
    from opsweep.cli.output import print_table

    click.echo(f"\n{title}")
    # An input may have the name of another column.
    names = {f"input {name}": name for each in elements for name in (*each["inputs"], *each["regions"])}
    rows = [
        each
        | {"index": str(list(each["index"]))}
        | {f"input {name}": value for name, value in each["inputs"].items()}
        | {f"input {name}": _region(**region) for name, region in each["regions"].items()}
        for each in elements
    ]
    print_table(rows, {"index": "index"} | names | {name: name for name in ("expected", "perfect", "got")})


def _region(index: str, size: int, low: float, high: float) -> str:
    return f"{index} {low:.6g}" if size == 1 else f"{index} {low:.3g} to {high:.3g}"
