"""The sweep modules and the project code that they import, packed for nodes that lack the checkout."""

import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from opsweep.errors import InputError
from opsweep.modules import SweepFolder
from opsweep.modules.folder import files_under

MAX_BYTES = 500 * 2**20
_CODE = (".py", ".so")


class CodeArchive(Struct, frozen=True):
    folder: SweepFolder
    archive: bytes

    def unpack(self, into: Path) -> SweepFolder:
        """Files keep their whole paths under `into`, so that they stand to each other as they did."""
        with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
            archive.extractall(into)

        def moved(path: str) -> str:
            (into / path.lstrip(os.sep)).mkdir(parents=True, exist_ok=True)
            return str(into / path.lstrip(os.sep))

        checkout = self.folder.checkout
        root = checkout.root and moved(checkout.root)
        paths = tuple(map(moved, checkout.paths))
        return SweepFolder(replace(checkout, sweeps=moved(checkout.sweeps), paths=paths, root=root))


def pack(folder: SweepFolder, packages: Iterable[str]) -> CodeArchive:
    """All of the sweeps folder, the code beside it, and the code in the project's `packages`."""
    files = {*_files(folder.path), *(file for file in folder.path.parent.iterdir() if file.suffix in _CODE)}
    files |= {file for package in packages for file in _files(Path(package)) if file.suffix in _CODE}
    files = {file for file in files if file.is_file()}
    if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
        raise InputError(
            f"the sweeps and their code are {size >> 20} MB; --ray sends at most {MAX_BYTES >> 20}"
        )
    packed = io.BytesIO()
    with zipfile.ZipFile(
        packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for file in sorted(files):
            archive.write(file)
    return CodeArchive(folder, packed.getvalue())


def _files(path: Path) -> Iterator[Path]:
    """Hidden files stay at home: `.env` and its like hold secrets."""
    return files_under(path, ".") if path.is_dir() else iter([path])
