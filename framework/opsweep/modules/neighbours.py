"""Letting the files in the sweeps folder that are no sweeps win over installed packages of their names."""

import re
import sys
import traceback
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from opsweep.errors import InputError
from opsweep.modules.folder import Checkout, files_under
from opsweep.modules.sources import IMPORTERS, imported_names, locate, places

_DEFINES_A_SWEEP = re.compile(rb"^(?:\s*parameters\s*[=:|]|from .*\bparameters\b)", re.MULTILINE)


class NeighbourFinder:
    """Answers only imports made in that folder, so that it hides no library from another."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None:
            return None
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        files = (each.f_code.co_filename for each in frames if not _is_importer(each.f_globals))
        importer = Path(next(files, ""))
        return (
            _neighbour(self._checkout, name, importer)
            if importer.is_relative_to(self._checkout.sweeps)
            else None
        )


def _is_importer(names: dict[str, object]) -> bool:
    return str(names.get("__name__")).startswith(IMPORTERS)


def _neighbour(checkout: Checkout, name: str, importer: Path) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, [checkout.sweeps])
    if not spec or ((first := PathFinder.find_spec(name, list(checkout.paths))) and first.has_location):
        return None
    place = Path(places(spec)[0])
    files = [each for each in files_under(place, ".") if each.suffix == ".py"] if place.is_dir() else [place]
    if not files or importer in files or any(_DEFINES_A_SWEEP.search(each.read_bytes()) for each in files):
        return None
    if not spec.has_location:  # Python would look for a namespace's folders again, on the whole path
        spec.submodule_search_locations = [str(place)]
    return spec


def imported_neighbours(checkout: Checkout, file: Path) -> Iterator[tuple[str, Path]]:
    """The name and place of each that a module imports, directly or through another."""
    unread, seen = [file], set[str]()
    while unread:
        importer = unread.pop()
        for name in sorted(imported_names(importer.read_bytes()) - seen):
            if spec := _neighbour(checkout, name, importer):
                seen.add(name)
                place = Path(places(spec)[0])
                unread += place.rglob("*.py") if place.is_dir() else [place]
                yield name, place


def refuse_hidden_neighbours(checkout: Checkout, file: Path) -> None:
    """For a name that the process has imported already, so that Python would not look for it."""
    for name, place in imported_neighbours(checkout, file):
        if name in sys.modules and str(place) not in locate(name):
            raise InputError(
                f"`import {name}` would give the library of that name, which is in use already, "
                f"and not {place}; rename that"
            )


def hides_a_library(checkout: Checkout, file: Path) -> bool:
    """Whether plain Python, with the sweeps folder last on its path, would import other code."""
    found = imported_neighbours(checkout, file)
    return any(str(place) not in places(PathFinder.find_spec(name)) for name, place in found)
