"""A run whose vectors come from tt-metal's files, or whose results go to them."""

import json
import os
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from random import Random

import msgspec
from msgspec.structs import replace

from opsweep.disk import find_files
from opsweep.errors import InputError
from opsweep.model import Run
from opsweep.runner import Request
from opsweep.runner.pinned import Pinned
from opsweep.settings import settings
from opsweep.store import Filter, Store
from opsweep.tenstorrent.ttmetal.results_csv import write_csv
from opsweep.tenstorrent.ttmetal.results_export import write_results
from opsweep.tenstorrent.ttmetal.vectors_export import by_module, read_parts, read_suites
from opsweep.tenstorrent.ttmetal.yaml_sweeps import Case, read_cases

_CARDS = Path("/dev/tenstorrent")


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """It is stored with the run, as `Request.origin`."""

    yaml: tuple[str, ...] = ()
    env: dict[str, str] = {}
    csv_folder: str = ""
    vectors: str = ""
    """A vectors_export file, or the folder of them."""
    results_folder: str = ""

    @classmethod
    def of(cls, request: Request) -> "Origin":
        return msgspec.json.decode(request.origin, type=cls)

    def text(self, absolute: bool) -> str:
        paths = {name: getattr(self, name) for name in ("csv_folder", "vectors", "results_folder")}
        whole = {name: path and os.path.abspath(path) for name, path in paths.items()}
        stated = replace(self, yaml=tuple(map(os.path.abspath, self.yaml)), **whole) if absolute else self
        return json.dumps(msgspec.to_builtins(stated)) if self != Origin() else ""


class FileRun:
    """Supplies a request's vectors before the run, and writes its files after."""

    def __init__(self, request: Request) -> None:
        self._origin, self._request = Origin.of(request), request
        self._cases: list[Case] = []
        self.pinned: list[Pinned] | None = None
        self.errors: list[str] = []
        """A line for each YAML file that is refused, where others can run."""
        self.selection = request.selection
        if not (self._origin.yaml or self._origin.vectors):
            return
        if request.failed or request.vector_files or request.thinning.strength:
            raise InputError("--failed, --vectors and --pairwise don't go with vectors from tt-metal's files")
        self.pinned = self._sampled(self._from_yaml() if self._origin.yaml else self._from_json())

    def _from_yaml(self) -> list[Pinned]:
        on_card = any(_CARDS.glob("[0-9]*")) and find_spec("ttnn")
        backend = self._request.backend or settings().backend or ("ttnn" if on_card else "tensix")
        for path in find_files(map(Path, self._origin.yaml), (".yaml", ".yml")):
            try:
                self._cases += read_cases(path, self._origin.env, placed=not backend.startswith("torch"))
            except InputError as error:
                self.errors.append(str(error))
        if not self._cases:
            raise InputError("\n".join(self.errors))
        # A seed from the CSV picks its row. Any other seed is for every row, as with any vectors.
        cases = [case for case in self._cases if case.data_seed == self.selection.data_seed] or self._cases
        return [Pinned(case.vector, case.data_seed, backend) for case in cases]

    def _from_json(self) -> list[Pinned]:
        place, selection = Path(self._origin.vectors), self.selection
        files = by_module(find_files([place], (".json",)))
        if place.is_dir():
            chosen = set(selection.pick_modules([each.stem for each in files], f"in {place}"))
            files = {whole: parts for whole, parts in files.items() if whole.stem in chosen}
        module = selection.modules[0] if len(selection.modules) == 1 and not place.is_dir() else None
        pinned: list[Pinned] = []
        ids: dict[str, str] = {}
        suites = (read_suites(parts[0], read_parts(parts), module) for parts in files.values())
        for exported in chain.from_iterable(suites):
            pinned += map(Pinned, exported.vectors)
            for wanted in selection.vector_ids:
                if wanted in exported.by_hash:
                    ids[wanted] = exported.vectors[exported.by_hash[wanted]].id
        self.selection = replace(
            selection,
            vector_ids=tuple(ids.get(each, each) for each in selection.vector_ids),
            skip_modules=() if place.is_dir() else selection.skip_modules,
        )
        return pinned

    def _sampled(self, pinned: list[Pinned]) -> list[Pinned]:
        if not (size := self._request.thinning.sample):
            return pinned
        suites: dict[tuple[str, str], list[Pinned]] = {}
        for each in pinned:
            if each.vector.invalid is None:
                suites.setdefault((each.vector.module, each.vector.suite), []).append(each)
        random = Random(self._request.thinning.seed)
        return [each for listed in suites.values() for each in random.sample(listed, min(size, len(listed)))]

    def write(self, store: Store, run: Run, resumed: bool) -> Sequence[Path]:
        written, chosen = [], Filter(run_ids=(run.id,))
        if self._cases:
            written += write_csv(Path(self._origin.csv_folder), self._cases, store.results(chosen), resumed)
        if self._origin.results_folder:
            write_results(Path(self._origin.results_folder), store.results(chosen), [run])
            written.append(Path(self._origin.results_folder))
        return written
