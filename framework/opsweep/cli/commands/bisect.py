from typing import Any

import click

import opsweep
from opsweep.cli import options


@click.command(
    "bisect",
    epilog="""\b
Examples:
  opsweep bisect --vector-id 3f2a
  opsweep bisect --vector-id 3f2a --good v1.2 --build "make -j8"
  opsweep bisect --vector-id 3f2a --repo ../kernels""",
)
@options.places
@options.select_results
@click.option("--good", metavar="COMMIT", help="One at which the vector passes.  [default: it is sought]")
@click.option("--bad", metavar="COMMIT", default="HEAD", help="One at which it fails.  [default: HEAD]")
@click.option("--build", metavar="COMMAND", help="Runs in the root of each checkout, before the vector.")
@click.option("--repo", metavar="DIR", help="The repository to search.  [default: that of the sweeps]")
@options.output_format
def command(output_format: str, **given: Any) -> None:
    """Find the commit at which a vector began to fail.

    Works in a scratch clone, so the work tree and the store stay as they are. Commits that don't build are
    skipped. If they hide the answer, it lists the suspects and exits with 1.
    """
    found = opsweep.bisect(**given)

    from opsweep.cli.output import print_csv, print_json

    record = found.record()
    if output_format == "json":
        print_json(record)
    elif output_format == "csv":
        print_csv(record["suspects"])
    else:
        click.echo("It began to fail at:" if found.first_bad else "It began to fail at one of these:")
        for each in record["suspects"]:
            click.echo(f"{each['commit'][:10]} {each['subject']}")
    if not found.first_bad:
        raise SystemExit(1)
