import gc
from pathlib import Path

import click

from opsweep.cli import options
from opsweep.errors import InputError
from opsweep.model import Selection

_DEFAULT_FILES = {
    "html": "results/report.html",
    "markdown": "results/summary.md",
    "junit": "results/junit.xml",
}
_BY_SUFFIX = {".html": "html", ".htm": "html", ".md": "markdown", ".markdown": "markdown", ".xml": "junit"}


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
    "files",
    multiple=True,
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Where to write; - is stdout. May be repeated.  [default: results/report.html]",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(list(_DEFAULT_FILES), case_sensitive=False),
    help="What to write.  [default: by the file's ending, .html, .md or .xml]",
)
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Show what is new against it.  [default: the project's, if it has one]",
)
@click.option("--no-baseline", is_flag=True, help="Show what is new since the run before.")
@click.option(
    "--no-replay", is_flag=True, help="Run no kernel, and so give no causes or plots of single ops."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=30,
    metavar="SECONDS",
    help="For finding the causes, and again for those plots.  [default: 30]",
)
@options.places
@options.select_results
def command(
    files: tuple[Path, ...],
    form: str | None,
    baseline: Path | None,
    no_baseline: bool,
    no_replay: bool,
    timeout: float,
    store: str | None,
    sweeps: str | None,
    selection: Selection,
) -> None:
    """Write an HTML report, a Markdown summary or JUnit XML.

    It covers each vector's latest result, unless told otherwise. Failures don't change the exit status.
    """
    if baseline and no_baseline:
        raise InputError("choose one of --baseline and --no-baseline")
    forms = {file: form or _form_of(file) for file in files or [Path(_DEFAULT_FILES[form or "html"])]}

    gc.set_threshold(1_000_000)  # the many records that are read hold no cycles to collect

    from opsweep.analysis.baseline import find_baseline
    from opsweep.cli.output import command_line, say
    from opsweep.report import write_reports

    write_reports(
        store,
        forms,
        selection,
        baseline=None if no_baseline else baseline or find_baseline(),
        sweeps=sweeps,
        replay_seconds=None if no_replay else timeout,
        command_line=command_line,
    )
    for file in forms:
        if file != Path("-"):
            say(f"wrote {file}")


def _form_of(file: Path) -> str:
    if (form := _BY_SUFFIX.get(file.suffix.lower())) is None:
        raise InputError(
            f"can't tell what to write to {file}; end its name in .html, .md or .xml, or add --format"
        )
    return form
