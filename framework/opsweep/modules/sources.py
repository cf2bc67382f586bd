"""Which code a sweep module stands on, and a digest of it."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from opsweep.errors import InputError
from opsweep.modules.folder import SweepFolder, files_under

PACKAGE = "sweeps"
NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".hip", ".cl", ".metal", ".ptx", ".rs")
_CODE = (".py", ".so", ".dylib", *NATIVE_SUFFIXES)
_IMPORT = re.compile(
    rb"(?:^|[:;])[ \t]*(?:import +([\w., ]+)|from +(\w+)[\w.]* +import\b)|import_module\([\"'](\w+)", re.M
)
_LATE_SIBLING = re.compile(rb"(?:^[ \t]+|: *)(?:from +\.|(?:from|import) +sweeps\b)", re.MULTILINE)
_BUILT_IN = (f"{Path(os.__file__).parent}/", f"{Path(__file__).parent.parent}/")
_NO_LIBRARIES = {*sys.stdlib_module_names, PACKAGE, "opsweep", "conftest", "__main__"}
_imported: dict[str, tuple[ModuleSpec, int]] = {}
"""By Python module: its spec, which a reload replaces, and the time that its file had."""


def is_installed(path: str) -> bool:
    """Whether a file is Python's, opsweep's or an installed package's, and so none of the project's."""
    return path.startswith(_BUILT_IN) or "/site-packages/" in path or "/dist-packages/" in path


def imported_names(source: bytes) -> set[str]:
    """The top-level names that a file imports anywhere, as far as its text tells."""
    lists = (b"".join(groups) for groups in _IMPORT.findall(source))
    return {name.decode() for names in lists for name in re.findall(rb"(?:^|,) *(\w+)", names)}


def _places(spec: ModuleSpec | None) -> list[str]:
    if spec is None:
        return []
    return list(spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else []))


def locate(name: str, first: Sequence[str] = ()) -> list[str]:
    """The file or the folders of a top-level name, without importing it."""
    if (spec := PathFinder.find_spec(name, list(first))) and spec.has_location:
        return _places(spec)
    return _places(getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name))


def code_of(folder: SweepFolder, file: Path, loaded: Iterable[str]) -> dict[str, list[str]]:
    """By name, the files and folders that a module uses, given the Python modules that its import `loaded`.

    A package counts whole, since a kernel may import any part of it later.
    """
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in loaded}
    own = {name: path for name, path in files.items() if isinstance(path, str) and not is_installed(path)}
    own = {name: path for name, path in own.items() if os.path.isfile(path)}
    code = {name: [path] for name, path in own.items() if name.startswith(f"{PACKAGE}.")}
    code[PACKAGE] = [str(file)]
    unread, names = {str(file), *own.values()}, {name.partition(".")[0] for name in own}
    while unread:
        for path in unread:
            source = Path(path).read_bytes() if path.endswith(".py") else b""
            names |= imported_names(source)
            if Path(path).is_relative_to(folder.path) and _LATE_SIBLING.search(source):
                code[PACKAGE] = [str(folder.path)]
        found = {name: locate(name) for name in names - _NO_LIBRARIES - code.keys()}
        code |= found
        unread = {path for paths in found.values() for path in paths if not is_installed(path)}
    return {name: paths for name, paths in code.items() if paths}


def _code_files(path: Path) -> Iterator[Path]:
    files = files_under(path, ".") if path.is_dir() else [path]
    return (file for file in files if file.suffix in _CODE and file.is_file())


def digest_of(path: str) -> str:
    """Of the code in a file or a folder, wherever that lies."""
    digest = hashlib.sha256()
    for file in _code_files(Path(path)):
        digest.update(os.fsencode(file.relative_to(path)) + b"\0")
        with file.open("rb") as opened:
            while block := opened.read(2**20):
                digest.update(block)
    return digest.hexdigest()


def refuse_other_copies(paths: Sequence[str]) -> None:
    """For a process that imported a library before the project's `paths` could come first."""
    for name in {each.partition(".")[0] for path in paths for each in os.listdir(path)} - _NO_LIBRARIES:
        spec = PathFinder.find_spec(name, list(paths)) if name in sys.modules else None
        if spec and spec.has_location and (theirs := locate(name)):
            ours, other = Path(_places(spec)[0]), Path(theirs[0])
            if ours.resolve() != other.resolve() and not _same_python(ours, other):
                raise InputError(
                    f"{name} was already imported from {other}, which differs from the project's {ours}; "
                    "install the project with `pip install -e`"
                )


def note_imported_files() -> None:
    for name, module in list(sys.modules.items()):
        spec = vars(module).get("__spec__") if type(module) is ModuleType else None
        is_new = name not in _imported or _imported[name][0] is not spec
        if is_new and spec and spec.origin and not is_installed(spec.origin) and os.path.isfile(spec.origin):
            _imported[name] = spec, os.stat(spec.origin).st_mtime_ns


def refuse_edited_files(sweep: Path) -> None:
    """For a process that outlives a run: Python would go on with the code that it imported then."""
    used = imported_names(sweep.read_bytes()) if _imported else set()
    for name, (spec, written) in _imported.items():
        if name.partition(".")[0] in used and getattr(sys.modules.get(name), "__spec__", None) is spec:
            file = Path(str(spec.origin))
            if file != sweep and file.is_file() and file.stat().st_mtime_ns != written:
                raise InputError(f"{file} has changed since this process imported it; reload it, or restart")


def _same_python(ours: Path, other: Path) -> bool:
    pairs = ((file, other / file.relative_to(ours)) for file in _code_files(ours) if file.suffix == ".py")
    return all(copy.is_file() and copy.read_bytes() == file.read_bytes() for file, copy in pairs)
