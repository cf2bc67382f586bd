import gc
from pathlib import Path
from typing import Any

import click

import opsweep
from opsweep.api.reports import DEFAULT_FILES
from opsweep.cli import options


@click.command(
    "report",
    epilog="""\b
Examples:
  opsweep report
  opsweep report --run-id last -o nightly.html -o junit.xml
  opsweep report --module-name eltwise --backend tensix --no-replay
  opsweep report --format markdown -o "$GITHUB_STEP_SUMMARY\"""",
)
@click.option(
    "-o",
    "--output",
    multiple=True,
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Where to write; - is stdout. May be repeated.  [default: results/report.html]",
)
@click.option(
    "--format",
    type=click.Choice(list(DEFAULT_FILES), case_sensitive=False),
    help="What to write.  [default: by the file's ending, .html, .md or .xml]",
)
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Show what is new against it.  [default: the project's, if it has one]",
)
@click.option("--no-baseline", is_flag=True, help="Show what is new since the run before.")
@options.turns_off("--no-replay", "replay", "Run no kernel, and so give no causes or plots of single ops.")
@options.seconds("--timeout", "For finding the causes, and again for those plots.  [default: 30]", default=30)
@options.places
@options.select_results
def command(**given: Any) -> None:
    """Write an HTML report, a Markdown summary or JUnit XML.

    It covers each vector's latest result, unless told otherwise. Failures don't change the exit status.
    """
    from opsweep.cli.output import say

    gc.set_threshold(1_000_000)  # the many records that are read hold no cycles to collect
    for file in opsweep.write_report(**given):
        if file != Path("-"):
            say(f"wrote {file}")
