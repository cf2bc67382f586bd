"""From a selection to the files of its reports."""

import shutil
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import IO

import click

from opsweep import query
from opsweep.errors import InputError, OpsweepError
from opsweep.model import Result, Selection
from opsweep.report.judged import find_gaps, outdated_by_id
from opsweep.report.junit import write_junit, write_junit_error
from opsweep.report.replays import Replays
from opsweep.store import open_store
from opsweep.values import Where


def write_reports(
    url: str | None,
    forms: Mapping[Path, str],
    selection: Selection,
    *,
    baseline: Path | None,
    sweeps: str | None,
    replay_seconds: float | None,
    command_line: Callable[..., str],
) -> None:
    """Write each file in its form: `html`, `markdown` or `junit`. The file `-` is stdout.

    `command_line(*words)` gives an opsweep command, quoted, that reaches the store without its secrets.
    With `replay_seconds` None, no kernel is run.
    """

    def repro(result: Result) -> str:
        seed = [] if result.data_seed is None else ["--data-seed", str(result.data_seed)]
        ids = ["--run-id", result.run_id, "--vector-id", result.vector_id]
        return command_line("repro", *ids, *seed, "-o", "test_repro.py")

    with _replacing_with_errors(forms), open_store(url) as store:
        chosen, counted = query.resolve(store, selection), query.counts(store, selection)
        if not chosen or not counted:
            why = "".join(f"\n{each.text}" for each in find_gaps(store, selection))
            raise InputError(f"nothing to report: no result matches in {store.url}{why}")
        where, wanted, texts = Where(selection.where), set(forms.values()), {}

        if wanted - {"junit"}:
            # Its worker starts up while the results are read and the slow libraries below are imported.
            with closing(Replays(store, sweeps, counted, replay_seconds)) as replays:
                from opsweep.report.findings import gather
                from opsweep.report.summary import markdown

                found = gather(store, url, selection, chosen, counted, baseline)
                if "html" in wanted:
                    from opsweep.report.page import html
                found = replace(found, triage=replays.causes(found.triage))
                texts["markdown"] = markdown(found, repro)
                if "html" in wanted:
                    texts["html"] = html(found, replays, repro)
        for file, form in forms.items():
            with _replacing(file) as out:
                if form == "junit":
                    gaps = find_gaps(store, selection)
                    if baseline:
                        from opsweep.report.news import gate_gaps

                        gaps += gate_gaps(store, selection, baseline, gaps)
                    outdated = outdated_by_id(store, selection)
                    write_junit(out, store, chosen, where, counted, repro, gaps, outdated)
                else:
                    out.write(texts[form])


@contextmanager
def _replacing_with_errors(forms: Mapping[Path, str]) -> Iterator[None]:
    """Where no report can be made, its files say why. CI would publish the older ones that they held."""
    try:
        yield
    except OpsweepError as error:
        for file, form in forms.items():
            if file == Path("-"):
                continue
            with _replacing(file) as out:
                if form == "junit":
                    write_junit_error(out, str(error))
                elif form == "markdown":
                    out.write(f"## ⚠️ opsweep: No report\n\n{textwrap.indent(str(error), '    ')}\n")
                else:
                    out.write('<!doctype html>\n<meta charset="utf-8">\n<title>opsweep: No report</title>\n')
                    out.write(f"<h1>No report</h1>\n<pre>{escape(str(error))}</pre>\n")
        raise


@contextmanager
def _replacing(file: Path) -> Iterator[IO[str]]:
    """The file is touched only once its text is complete. It is written in place, as it may be a pipe."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as draft:
        yield draft
        draft.seek(0)
        file.parent.mkdir(parents=True, exist_ok=True)
        with click.open_file(file, "w", encoding="utf-8") as out:
            shutil.copyfileobj(draft, out)
