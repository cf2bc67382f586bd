"""Which code a sweep module stands on, and a digest of it."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from types import ModuleType

from opsweep.errors import InputError
from opsweep.modules.folder import SweepFolder, files_under

PACKAGE = "sweeps"
IMPORTERS = ("importlib", "_frozen_importlib", "opsweep.modules.process_state")
"""The Python modules whose frames stand between an `import` and the file that it runs."""
SOURCE_SUFFIXES = (
    *(".py", ".pyx", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".s", ".S"),
    *(".cu", ".cuh", ".hip", ".cl", ".metal", ".ptx", ".rs", ".f90", ".ll", ".mlir", ".jinja", ".j2"),
)
CODE_SUFFIXES = (*SOURCE_SUFFIXES, ".so", ".dylib", ".cubin")
_MAX_ENTRIES = 20_000
_QUOTED_FILE = re.compile(
    rb"""([\w./-]*\w(?:%s))["']""" % "|".join(CODE_SUFFIXES).replace(".", r"\.").encode()
)
_QUOTED_NAME = re.compile(rb"""["']([A-Za-z_]\w*)[\w.:]*["']""")
_COMPUTED_IMPORT = re.compile(rb"\b(?:import_module|__import__|resolve_name|run_module)\b")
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


def places(spec: ModuleSpec | None) -> list[str]:
    if spec is None:
        return []
    return list(spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else []))


def locate(name: str, first: Sequence[str] = ()) -> list[str]:
    """The file or the folders of a top-level name, without importing it."""
    if (spec := PathFinder.find_spec(name, list(first))) and spec.has_location:
        return places(spec)
    return places(getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name))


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
    quoted: set[str] = set()
    while unread:
        for path in unread:
            source = Path(path).read_bytes() if path.endswith(".py") else b""
            names |= imported_names(source)
            if Path(path).is_relative_to(folder.path) and _LATE_SIBLING.search(source):
                code[PACKAGE] = [str(folder.path)]
            if Path(path).is_relative_to(folder.path) and _COMPUTED_IMPORT.search(source):
                names.update(map(bytes.decode, _QUOTED_NAME.findall(source)))
            quoted.update(map(bytes.decode, _QUOTED_FILE.findall(source)))
        found = {name: locate(name) for name in names - _NO_LIBRARIES - code.keys()}
        code |= found
        unread = {path for paths in found.values() for path in paths if not is_installed(path)}
    return {name: paths for name, paths in code.items() if paths} | _named_files(folder, quoted)


def _named_files(folder: SweepFolder, quoted: set[str]) -> dict[str, list[str]]:
    """This finds what was built, which git ignores, and what lies outside the project."""
    bases = (*folder.checkout.paths, folder.checkout.sweeps)
    paths = {os.path.normpath(os.path.join(base, each)) for base in bases for each in quoted}
    if built := {os.path.basename(each) for each in quoted if not each.endswith(SOURCE_SUFFIXES)}:
        paths.update(each for each in nearest_files(folder.root) if os.path.basename(each) in built)
    found: dict[str, list[str]] = {}
    for path in sorted(filter(os.path.isfile, paths)):
        found.setdefault(os.path.basename(path), []).append(path)
    return found


def nearest_files(root: Path) -> Iterator[str]:
    """Without hidden files and installed packages. It stops early, since `root` may be a whole home."""

    def entries() -> Iterator[os.DirEntry[str]]:
        folders = [str(root)]
        for folder in folders:
            with suppress(OSError):  # no kernel can read it either
                for entry in sorted(os.scandir(folder), key=lambda each: each.name):
                    if entry.name[0] != "." and entry.name not in ("__pycache__", "site-packages"):
                        yield entry
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)

    return (entry.path for entry in islice(entries(), _MAX_ENTRIES))


def _code_files(path: Path) -> Iterator[Path]:
    files = files_under(path, ".") if path.is_dir() else [path]
    return (file for file in files if file.suffix in CODE_SUFFIXES and file.is_file())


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
            ours, other = Path(places(spec)[0]), Path(theirs[0])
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
