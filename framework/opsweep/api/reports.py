"""Reports, and the commands that they suggest."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from opsweep.api.arguments import Place, ResultFilter, check_above, listed, select, text
from opsweep.errors import InputError, unknown

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_FILES = {
    "html": "results/report.html",
    "markdown": "results/summary.md",
    "junit": "results/junit.xml",
}
_BY_SUFFIX = {".html": "html", ".htm": "html", ".md": "markdown", ".markdown": "markdown", ".xml": "junit"}


def write_report(
    output: Place | Sequence[Place] = (),
    *,
    format: str | None = None,
    baseline: Place = None,
    no_baseline: bool = False,
    replay: bool = True,
    timeout: float = 30,
    sweeps: Place = None,
    store: Place = None,
    **selected: Unpack[ResultFilter],
) -> list[Path]:
    """Write HTML, Markdown or JUnit XML, by `format` or by each file's ending, and return the files."""
    from opsweep.analysis.baseline import find_baseline
    from opsweep.report import write_reports

    check_above(0, timeout=timeout)
    if baseline and no_baseline:
        raise InputError("choose one of --baseline and --no-baseline")
    if format and format not in DEFAULT_FILES:
        raise unknown("format", format, DEFAULT_FILES)
    files = map(Path, listed(output) or [DEFAULT_FILES[format or "html"]])
    forms = {file: format or _format_of(file) for file in files}
    against = Path(baseline) if baseline else None
    write_reports(
        text(store),
        forms,
        select(selected, ResultFilter),
        baseline=None if no_baseline else against or find_baseline(),
        sweeps=text(sweeps),
        replay_seconds=timeout if replay else None,
        command_line=partial(suggested_command, text(store), text(sweeps)),
    )
    return list(forms)


def suggested_command(store: str | None, sweeps: str | None, *words: str) -> str:
    """With the `--store` and `--sweeps` that the user gave, but never a password."""
    from opsweep.store.addresses import without_secrets

    places = {"--store": without_secrets(store or ""), "--sweeps": sweeps}
    given = [word for flag, value in places.items() if value for word in (flag, value)]
    return shlex.join(["opsweep", *words, *given])


def _format_of(file: Path) -> str:
    if (form := _BY_SUFFIX.get(file.suffix.lower())) is None:
        raise InputError(
            f"can't tell what to write to {file}; end its name in .html, .md or .xml, or add --format"
        )
    return form
