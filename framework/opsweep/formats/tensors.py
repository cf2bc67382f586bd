"""Any library's arrays as torch tensors on the host."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsweep.errors import InputError


def is_array(value: object) -> bool:
    """Whether it is a torch tensor, a NumPy array or scalar, or another library's DLPack array."""
    return isinstance(value, np.generic) or hasattr(type(value), "__dlpack__")


def as_tensor(values: Any) -> Tensor:
    """A plain dense tensor on the host, from an array, a number or nested lists. It may share memory."""
    if isinstance(values, Tensor):
        if not values.is_cpu or values.layout is not torch.strided or values.requires_grad:
            values = values.detach().to_dense().cpu()
        # The compiled loops read memory, and autograd's tensors of zeros have none.
        if not values.data_ptr() and values.numel() and not (values := values.clone()).data_ptr():
            raise InputError(f"a {type(values).__name__} holds no values to read")
        return values.resolve_neg()
    if is_array(values) and not isinstance(values, np.ndarray | np.generic):
        return as_tensor(_from_library(values))
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"expected a tensor or an array of numbers, got {type(values).__name__}") from error
    try:
        return _from_numpy(array)
    except TypeError as error:
        found = f"an array of {array.dtype}" if array is values else type(values).__name__
        raise InputError(
            f"expected a tensor or an array of numbers that torch can hold, got {found}"
        ) from error


def _from_library(values: Any) -> Tensor | np.ndarray:
    """Each way reads arrays that the others can't.

    Only its own library can gather an array that is spread over devices. Only NumPy takes negative strides
    through DLPack, and only torch takes a device's memory, bfloat16 and float8.
    """
    ways: list[Callable[[Any], Any]] = [np.from_dlpack, _torch_from_dlpack]
    if hasattr(values, "__array__"):
        ways.insert(0, np.asarray)
    reasons = []
    for read in ways:
        try:
            return read(values)
        # A build of torch without the array's device raises AssertionError.
        except (AssertionError, BufferError, RuntimeError, TypeError, ValueError) as error:
            reasons.append(str(error))
    raise InputError(f"can't read this {type(values).__name__}: {'; '.join(dict.fromkeys(reasons))}")


def _torch_from_dlpack(values: Any) -> Tensor:
    # A negative stride, as in a reversed CuPy array, makes torch abort the process.
    if any(step < 0 for step in getattr(values, "strides", None) or ()):
        values = values.copy()
    return torch.from_dlpack(values)


def _from_numpy(array: np.ndarray) -> Tensor:
    # torch takes neither negative strides, a foreign byte order nor read-only memory.
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W"])
    if (
        array.dtype.type.__module__ == "ml_dtypes"
        and "float" in array.dtype.name
        and hasattr(torch, array.dtype.name)
    ):
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def dense(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The tensor as the compiled loops read it: in row-major order, with no gaps."""
    return (tensor if tensor.dtype is dtype else tensor.to(dtype)).contiguous()


def bits(tensor: Tensor) -> Tensor:
    """The same memory as integers, in which a NaN equals itself."""
    return tensor.detach().view(
        {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.itemsize]
    )


def copies(tensors: Sequence[Tensor], device: Any = "cpu") -> list[Tensor]:
    """Copies for a kernel, with the same strides and offsets, which share memory where the tensors do."""
    storages: dict[int, Any] = {}
    found = []
    for each in tensors:
        storage = each.untyped_storage()
        if storage.data_ptr() not in storages:
            whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
            storages[storage.data_ptr()] = whole.to(device, copy=True).untyped_storage()
        copy = torch.empty(0, dtype=each.dtype, device=device)
        copy.set_(storages[storage.data_ptr()], each.storage_offset(), each.shape, each.stride())
        found.append(copy.requires_grad_(each.requires_grad))
    return found
