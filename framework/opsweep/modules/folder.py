"""The folder of sweep modules. Nothing here runs a module's code."""

import os
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

from msgspec import Struct

from opsweep.errors import InputError, unknown
from opsweep.settings import enclosing, is_public, settings

_STANDALONE = {
    "yaml": "opsweep.tenstorrent.ttmetal.standalone",
    "every_input": "opsweep.modules.catalog_only",
}
"""By the first part of a name, the module of vectors that state everything themselves and have no file."""
_ROOT_MARKS = ("pyproject.toml", "setup.py", ".git")


class Checkout(Struct, frozen=True):
    """What a project's modules need in order to import. An `opsweep.checkouts` entry point supplies it.

    The entry point is a module with `recognise(folder: Path) -> Checkout | None`.
    """

    sweeps: str
    """The folder that holds the modules."""
    paths: tuple[str, ...] = ()
    """For the front of `sys.path`, so that the project's files win over an installed copy."""
    root: str | None = None
    """The working directory while a module is imported, for those that read files by a relative path."""
    backend: str | None = None
    """For modules that name none."""
    preload: tuple[str, ...] = ()
    """Slow imports that nearly all of the modules make."""
    prepare: str | None = None
    """`module:function`, called in a worker before each import of a module."""
    repro_source: str = ""
    """Statements that do in a repro, once it has seeded, what `prepare` does to a module's `run`.

    They see `random`, `monkeypatch` and `data_seed`.
    """
    arguments: str | None = None
    """`module:function` that takes a module's `run` and a vector's values, and returns what to pass to it.

    A repro carries it as text.
    """
    may_be_empty: bool = False
    """Whether an empty axis, or empty `parameters`, means no vectors. Otherwise it is a mistake."""


class SweepFolder(Struct, frozen=True):
    checkout: Checkout

    @property
    def path(self) -> Path:
        return Path(self.checkout.sweeps)

    @property
    def root(self) -> Path:
        """The folder of the whole project."""
        return Path(self.checkout.root or next(iter(self.checkout.paths), self.path))

    def names(self) -> list[str]:
        """The dotted name of each Python file, but for those under a name that starts with `_` or `.`.

        A link that leads nowhere may have held sweeps, so it is listed, for `file` to refuse.
        """
        names = set()
        for file in files_under(self.path, "_."):
            parts = file.relative_to(self.path).parts
            if not file.exists() or (file.suffix == ".py" and not _is_dotted_helper(file, parts[:-1])):
                names.add(".".join(parts).removesuffix(".py"))
        return sorted(names)

    def file(self, module: str) -> Path:
        parts = module.split(".")
        # A name from a store or a file must not lead out of the folder.
        found = list(_named(self.path, parts)) if all(parts) and os.sep not in module else []
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} have the same dotted name; rename one")
        for file in found:
            if not file.exists():
                raise InputError(f"{file} is a link that leads nowhere")
            if dotted := [part for part in file.parent.relative_to(self.path).parts if "." in part]:
                raise InputError(f"Python can't import from the folder {dotted[0]}; rename it without a dot")
            return file
        if standalone := standalone_module(module):
            return Path(str(standalone.__file__))
        raise unknown("module", module, self.names(), f"in {self.path}")


def files_under(folder: Path, skipped: str, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Through links too, but not round in circles, and without names whose first letter is in `skipped`."""
    if (real := folder.resolve()) not in above:
        for entry in sorted(os.scandir(folder), key=lambda each: each.name):
            if entry.name[0] in skipped or entry.name == "__pycache__":
                continue
            if os.path.isdir(entry):
                yield from files_under(Path(entry), skipped, (*above, real))
            else:
                yield Path(entry)


def _is_dotted_helper(file: Path, folders: tuple[str, ...]) -> bool:
    return "." in "".join(folders) and not re.search(rb"\bparameters\b", file.read_bytes())


def _named(folder: Path, parts: list[str]) -> Iterator[Path]:
    """What a dotted name may stand for, given that the names of files and folders may hold dots too."""
    name = ".".join(parts)
    if os.path.isfile(file := folder / f"{name}.py"):
        yield file
    yield from (path for path in (file, folder / name) if os.path.islink(path) and not os.path.exists(path))
    for cut in range(1, len(parts)):
        if os.path.isdir(inner := folder / ".".join(parts[:cut])):
            yield from _named(inner, parts[cut:])


def standalone_module(name: str) -> ModuleType | None:
    prefix, dot, _ = name.partition(".")
    return import_module(_STANDALONE[prefix]) if dot and prefix in _STANDALONE else None


def bundled_folder() -> Path:
    package = Path(__file__).parent.parent
    in_wheel = package / "bundled"
    return in_wheel if in_wheel.is_dir() else package.parent.parent / "sweeps"


def find_folder(sweeps: str | os.PathLike[str] | None = None) -> SweepFolder:
    """The given folder, else the configured one, else the nearest `sweeps`, else the bundled suites."""
    from importlib.metadata import entry_points

    path = Path(sweeps or settings().sweeps or bundled_folder())
    if not path.is_dir():
        raise InputError(f"the sweeps folder {path} " + ("is a file" if path.exists() else "doesn't exist"))
    path = path.resolve()
    for point in entry_points(group="opsweep.checkouts"):
        if checkout := point.load().recognise(path):
            return SweepFolder(checkout)
    return SweepFolder(Checkout(str(path), () if path == bundled_folder().resolve() else _import_paths(path)))


def _import_paths(sweeps: Path) -> tuple[str, ...]:
    """Where the project's own code lies: its root, its `src`, and the folder that holds the sweeps."""
    marked = (each for each in enclosing(sweeps) if any((each / name).exists() for name in _ROOT_MARKS))
    root = next(marked, sweeps.parent)
    # Were it in front, a sweep named `copy` or `torch` would hide that library.
    paths = [each for each in (root, root / "src", sweeps.parent) if each.is_dir() and each != sweeps]
    paths = [each for each in paths if not is_public(each)]
    return tuple(dict.fromkeys(map(str, paths)))
