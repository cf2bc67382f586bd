"""What the flags of tt-metal's generator, runner and YAML runner do: the `flags` of `generate` and `run`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from opsweep.api.arguments import Place, listed, text
from opsweep.errors import InputError, unknown

if TYPE_CHECKING:
    from opsweep.generation import Expansion
    from opsweep.model import Selection
    from opsweep.modules import SweepFolder
    from opsweep.runner import RunReport
    from opsweep.store import Store

VECTOR_SOURCES = ("elastic", "file", "vectors_export")
RESULT_DESTS = ("elastic", "postgres", "results_export", "superset")
_SCHEMES = {"elastic": ("http", "--elastic URL"), "postgres": ("postgres", "--store postgresql://...")}


class GeneratorFlags(NamedTuple):
    clean: bool = False
    dump_file: bool = False

    @contextmanager
    def around(
        self, store: Store, folder: SweepFolder, selection: Selection
    ) -> Iterator[Callable[[Expansion], None] | None]:
        from opsweep.settings import settings

        tag = selection.tag or settings().tag
        if self.clean:
            if not selection.modules:
                raise InputError("--clean needs --module-name")
            selection.pick_modules(folder.names(), f"in {folder.path}")
            for suite in store.suites():
                if suite.tag == tag and not suite.archived and selection.has(suite.module, suite.name):
                    store.archive(suite)
        dumped: list[Expansion] = []
        yield dumped.append if self.dump_file else None
        if dumped:
            import logging

            from opsweep.tenstorrent.ttmetal.checkout import export_folder
            from opsweep.tenstorrent.ttmetal.vectors_export import write_vectors

            path = export_folder(folder, "vectors_export")
            write_vectors(path, (vector for each in dumped for vector in each.vectors()), tag)
            logging.getLogger("opsweep").info(f"wrote {path}")


class RunnerFlags(NamedTuple):
    yaml: Place | Sequence[Place] = ()
    csv_folder: Place = None
    env: str = ""
    read_file: Place = None
    vector_source: str | None = None
    file_path: Place = None
    result_dest: str | None = None
    summary: bool = False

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
        if self.vector_source not in (None, *VECTOR_SOURCES):
            raise unknown("vector source", self.vector_source, VECTOR_SOURCES)
        if self.result_dest not in (None, *RESULT_DESTS):
            raise unknown("result destination", self.result_dest, RESULT_DESTS)
        file = text(self.read_file or self.file_path)
        if self.vector_source == "file" and not file:
            raise InputError("--vector-source file needs --file-path")
        sources = [self.yaml, self.read_file, self.file_path, self.vector_source not in (None, "file")]
        if sum(map(bool, sources)) > 1:
            raise InputError("give one of -i, --read-file, --file-path and --vector-source")
        if (self.csv_folder or self.env) and not self.yaml:
            raise InputError("-o and -e go with -i FILE.yaml")
        exports = (self.result_dest or (self.read_file and "results_export")) in (
            "results_export",
            "superset",
        )
        from_folder = self.vector_source == "vectors_export"
        if not (self.yaml or file or exports or from_folder):
            return ""
        from opsweep.modules import find_folder
        from opsweep.tenstorrent.ttmetal.checkout import export_folder
        from opsweep.tenstorrent.ttmetal.origin import Origin

        assignments = [word.partition("=") for word in self.env.split()]
        return Origin(
            listed(self.yaml),
            {name: value if equals else "1" for name, equals, value in assignments},
            (text(self.csv_folder) or "pytorch_test_folder") if self.yaml else "",
            str(export_folder(find_folder(sweeps), "vectors_export")) if from_folder else file or "",
            str(export_folder(find_folder(sweeps), "results_export")) if exports else "",
        ).text(absolute)

    def remarks(self, report: RunReport) -> Iterator[str]:
        """What the command line says after a run."""
        if self.result_dest == "superset":
            yield "warning: nothing was uploaded; the oprun file in results_export is the one for Superset"
        if self.summary:
            yield from (f"{status}: {count}" for status, count in report.totals["statuses"].items())
