"""Tensors from a file. Nothing is unpickled, so a file can't run code."""

from __future__ import annotations

import math
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING
from zipfile import ZipFile

from opsweep import formats
from opsweep.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

_PICKLES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle")


def load_tensors(path: str | PathLike[str]) -> dict[str, Tensor]:
    """The tensors in a `.safetensors`, `.npz` or `.npy` file, by name. A `.npy` file's stem is its name."""
    file = Path(path).expanduser().absolute()
    try:
        tensors = _reader_for(file)(file)
    # A damaged file makes NumPy's parser and the decompressors raise errors of a dozen types.
    except Exception as error:
        raise InputError(f"can't load tensors from {file}: {str(error) or 'it is damaged'}") from error
    if not tensors:
        raise InputError(f"{file} holds no tensors")
    return tensors


def _reader_for(file: Path) -> Callable[[Path], dict[str, Tensor]]:
    suffix = file.suffix.lower()
    if not file.is_file():
        raise InputError("it is not a file" if file.exists() else "there is no such file")
    if suffix in _PICKLES:
        raise InputError(
            "it is a pickle, which can run code. If you trust it, load it yourself and save a dict of its "
            "tensors with safetensors.torch.save_file(tensors, 'tensors.safetensors')"
        )
    readers = {".safetensors": _read_safetensors, ".npz": _read_npz, ".npy": _read_npy}
    if suffix not in readers:
        raise InputError(f"its name must end in one of {', '.join(readers)}")
    if not file.stat().st_size:
        raise InputError("it is empty")
    return readers[suffix]


def _read_safetensors(file: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    return load_file(file)


def _read_npz(file: Path) -> dict[str, Tensor]:
    tensors = {}
    with ZipFile(file) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as stream:
                tensors[name] = _read_array(name, stream, member.file_size)
    return tensors


def _read_npy(file: Path) -> dict[str, Tensor]:
    with file.open("rb") as stream:
        return {file.stem: _read_array(file.stem, stream, file.stat().st_size)}


def _read_array(name: str, stream: IO[bytes], size: int) -> Tensor:
    """The header is checked first, because NumPy allocates whatever it claims."""
    from numpy.lib import format as npy

    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{name!r} is an array of pickled objects, which can run code. If you trust it, load it yourself "
            "and save it as numbers, such as array.astype('float32')"
        )
    if dtype.kind == "V" and not dtype.names:
        raise InputError(
            f"{name!r} has lost its dtype. NumPy can't save bfloat16 or float8: use .safetensors"
        )
    if dtype.kind not in "biufc":
        raise InputError(f"{name!r} holds {dtype}, not numbers")
    present = size - stream.tell()
    if not 0 <= math.prod(shape) * dtype.itemsize <= present:
        raise InputError(f"{name!r} claims {dtype} of shape {list(shape)}, but has {present:,} bytes of data")
    stream.seek(0)
    return formats.as_tensor(npy.read_array(stream, allow_pickle=False))
