"""The flags of tt-metal's generator, runner and YAML runner, for `generate`, `run` and `query`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import wraps
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from opsweep.cli import options
from opsweep.errors import InputError

if TYPE_CHECKING:
    from opsweep.generation import Expansion
    from opsweep.model import Selection
    from opsweep.runner import Request
    from opsweep.store import Store
    from opsweep.tenstorrent.ttmetal.origin import FileRun

_SCHEMES = {"elastic": ("http", "--elastic URL"), "postgres": ("postgres", "--store postgresql://...")}


class _Flag(click.Option):
    pass


class Command(click.Command):
    """Lists tt-metal's flags under a heading of their own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, theirs in [("Options", False), ("tt-metal's options", True)]:
            chosen = [each for each in self.get_params(ctx) if isinstance(each, _Flag) == theirs]
            with formatter.section(heading):
                formatter.write_dl([row for each in chosen if (row := each.get_help_record(ctx))])


def _flag(*names: str, **settings: Any) -> options.Decorator:
    return click.option(*names, cls=_Flag, **settings)


def _choice(*names: str) -> dict[str, Any]:
    return {"type": click.Choice(names, case_sensitive=False), "metavar": "NAME"}


generator = options.combined(
    _flag("--clean", is_flag=True, help="First archive the named modules' vectors under the tag."),
    _flag("--dump-file", is_flag=True, help="Also write vectors_export/MODULE.json."),
    _flag("--explicit", is_flag=True, expose_value=False, help="Has no effect: no tag is reserved."),
)


def clean(store: Store, selection: Selection) -> None:
    from opsweep.settings import settings

    tag = selection.tag or settings().tag
    for suite in store.suites():
        if suite.tag == tag and not suite.archived and selection.has(suite.module, suite.name):
            store.archive(suite)


def dump(expansions: list[Expansion], sweeps: str | None) -> None:
    from opsweep.cli.output import say
    from opsweep.tenstorrent.ttmetal.origin import export_folder
    from opsweep.tenstorrent.ttmetal.vectors_export import write_vectors

    folder = export_folder(sweeps, "vectors_export")
    write_vectors(
        folder, (vector for each in expansions for vector in each.vectors()), expansions[0].suite.tag
    )
    say(f"wrote {folder}")


def with_input_hashes(store: Store | None, selection: Selection) -> Selection:
    """Lets `--vector-id` be tt-metal's input_hash, which is longer than any id of ours."""
    if store is None or all(len(each) <= 16 for each in selection.vector_ids):
        return selection
    from opsweep.tenstorrent.ttmetal.hashes import with_our_ids

    return with_our_ids(store, selection)


@dataclass(frozen=True)
class RunnerFlags:
    yaml: tuple[str, ...]
    csv_folder: str | None
    env: str
    read_file: str | None
    vector_source: str | None
    file_path: str | None
    result_dest: str | None
    summary: bool

    def store(self, url: str | None) -> str | None:
        """Results that are meant for a server must not end up in a local file unnoticed."""
        from opsweep.settings import settings

        for kind in [each for each in _SCHEMES if each in (self.vector_source, self.result_dest)]:
            scheme, flag = _SCHEMES[kind]
            if kind == "elastic" and not url and not settings().store and "corp" in settings().elastic:
                from opsweep.store.addresses import elastic_url

                url = elastic_url("corp")  # which tt-metal's runner always uses
            if not (url or settings().store or "").lower().startswith(scheme):
                raise InputError(f"the store is not on {kind}; name the server with {flag}")
        return url

    def origin(self, sweeps: str | None, absolute: bool) -> str:
        """The text for `Request.origin`."""
        file = self.read_file or self.file_path
        if self.vector_source == "file" and not file:
            raise click.UsageError("--vector-source file needs --file-path")
        sources = [self.yaml, self.read_file, self.file_path, self.vector_source not in (None, "file")]
        if sum(map(bool, sources)) > 1:
            raise click.UsageError("give one of -i, --read-file, --file-path and --vector-source")
        if (self.csv_folder or self.env) and not self.yaml:
            raise click.UsageError("-o and -e go with -i FILE.yaml")
        exports = (self.result_dest or (self.read_file and "results_export")) in (
            "results_export",
            "superset",
        )
        from_folder = self.vector_source == "vectors_export"
        if not (self.yaml or file or exports or from_folder):
            return ""
        from opsweep.tenstorrent.ttmetal.origin import Origin, export_folder

        assignments = [word.partition("=") for word in self.env.split()]
        return Origin(
            self.yaml,
            {name: value if equals else "1" for name, equals, value in assignments},
            (self.csv_folder or "pytorch_test_folder") if self.yaml else "",
            str(export_folder(sweeps, "vectors_export")) if from_folder else file or "",
            str(export_folder(sweeps, "results_export")) if exports else "",
        ).text(absolute)

    def report(self, written: Iterable[object], statuses: dict[str, int]) -> None:
        from opsweep.cli.output import say

        for path in written:
            say(f"wrote {path}")
        if self.result_dest == "superset":
            say("warning: nothing was uploaded; the oprun file in results_export is the one for Superset")
        for status, count in statuses.items() if self.summary else ():
            say(f"{status}: {count}")


def runner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command one argument, `flags`."""

    @wraps(function)
    def with_flags(**arguments: Any) -> Any:
        given = {each.name: arguments.pop(each.name) for each in fields(RunnerFlags)}
        return function(flags=RunnerFlags(**given), **arguments)

    return options.combined(
        _flag("-i", "--input-test-config", "yaml", multiple=True, metavar="PATH", help="YAML sweeps to run."),
        _flag(
            "-o",
            "--output-folder-path",
            "csv_folder",
            metavar="DIR",
            help="For their CSV.  [default: pytorch_test_folder]",
        ),
        _flag("-e", "--env", default="", metavar="'A=1 B=2'", help="For YAML tests that set no env."),
        _flag("--read-file", metavar="FILE", help="Run a vectors_export file, and write results_export."),
        _flag(
            "--vector-source",
            **_choice("elastic", "file", "vectors_export"),
            help="elastic, file or vectors_export.  [default: the modules]",
        ),
        _flag("--file-path", metavar="FILE", help="The vectors_export file to run."),
        _flag(
            "--result-dest",
            **_choice("elastic", "postgres", "results_export", "superset"),
            help="elastic, postgres, results_export or superset. The store gets the results too.",
        ),
        _flag("--summary", is_flag=True, help="Count the results by status at the end."),
    )(with_flags)


def from_files(
    store: Store | None, request: Request, run_id: str | None, resume: bool
) -> tuple[Request, FileRun | None]:
    """The request with input hashes resolved, and the files that it, or the run that it resumes, involves."""
    from opsweep.runner import earlier_run
    from opsweep.runner.continuation import continued

    stated = request
    if (
        store
        and resume
        and not request.origin
        and (run := earlier_run(store, request.absolute(), run_id, True))
    ):
        stated = continued(request, run)
    files = None
    if stated.origin:
        from opsweep.tenstorrent.ttmetal.origin import FileRun

        files = FileRun(stated)
    selection = files.selection if files and request.origin else request.selection
    return replace(request, selection=with_input_hashes(store, selection)), files
