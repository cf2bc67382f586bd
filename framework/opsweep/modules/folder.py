"""The folder of sweep modules. Nothing here runs a module's code."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

from msgspec import Struct

from opsweep.errors import InputError, unknown
from opsweep.settings import settings

_STANDALONE = {"yaml": "opsweep.tenstorrent.ttmetal.standalone"}
"""By the first part of a name, the module of vectors that state everything themselves and have no file."""


class Checkout(Struct, frozen=True):
    """What a project's modules need in order to import. An `opsweep.checkouts` entry point supplies it.

    The entry point is a module with `recognise(folder: Path) -> Checkout | None`.
    """

    sweeps: str
    """The folder that holds the modules."""
    paths: tuple[str, ...] = ()
    """For the front of `sys.path`."""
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


class SweepFolder(Struct, frozen=True):
    checkout: Checkout

    @property
    def path(self) -> Path:
        return Path(self.checkout.sweeps)

    def names(self) -> list[str]:
        """The dotted name of each Python file, but for those under a name that starts with `_` or `.`."""
        names = []
        for folder, subfolders, files in os.walk(self.path):
            subfolders[:] = [name for name in subfolders if name[0] not in "_." and "." not in name]
            parts = Path(folder).relative_to(self.path).parts
            stems = [name[:-3] for name in files if name.endswith(".py") and name[0] not in "_."]
            names += [".".join((*parts, stem)) for stem in stems]
        return sorted(names)

    def file(self, module: str) -> Path:
        parts = module.split(".")
        # A file's own name may hold dots. A name from a store or a file must not lead out of the folder.
        for cut in range(len(parts) - 1, -1, -1) if all(parts) and os.sep not in module else ():
            if (file := self.path.joinpath(*parts[:cut], ".".join(parts[cut:]) + ".py")).is_file():
                return file
        if standalone := standalone_module(module):
            return Path(str(standalone.__file__))
        raise unknown("module", module, self.names(), f"in {self.path}")


def standalone_module(name: str) -> ModuleType | None:
    prefix, dot, _ = name.partition(".")
    return import_module(_STANDALONE[prefix]) if dot and prefix in _STANDALONE else None


def bundled_folder() -> Path:
    package = Path(__file__).parent.parent
    in_wheel = package / "bundled"
    return in_wheel if in_wheel.is_dir() else package.parent.parent / "sweeps"


def find_folder(sweeps: str | os.PathLike[str] | None = None) -> SweepFolder:
    """The given folder, else the configured one, else `./sweeps`, else the bundled suites."""
    from importlib.metadata import entry_points

    path = Path(sweeps or settings().sweeps or ("sweeps" if Path("sweeps").is_dir() else bundled_folder()))
    if not path.is_dir():
        raise InputError(f"the sweeps folder {path} " + ("is a file" if path.exists() else "doesn't exist"))
    path = path.resolve()
    for point in entry_points(group="opsweep.checkouts"):
        if checkout := point.load().recognise(path):
            return SweepFolder(checkout)
    return SweepFolder(Checkout(str(path)))
