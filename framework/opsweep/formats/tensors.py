"""Any library's arrays as torch tensors on the host."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsweep.errors import InputError


def is_array(value: object) -> bool:
    """Whether it is a torch tensor, a NumPy array or scalar, or another library's DLPack array."""
    return isinstance(value, np.generic) or hasattr(type(value), "__dlpack__")


def as_tensor(values: Any) -> Tensor:
    """A plain dense tensor on the host, from a tensor, an array, a number or nested lists of numbers."""
    if isinstance(values, Tensor):
        if not values.is_cpu or values.layout is not torch.strided or values.requires_grad:
            values = values.detach().to_dense().cpu()
        # The compiled loops read memory, and autograd's tensors of zeros have none.
        if not values.data_ptr() and values.numel() and not (values := values.clone()).data_ptr():
            raise InputError(f"a {type(values).__name__} holds no values to read")
        return values.resolve_neg()
    try:
        array = np.asarray(values)
        # torch takes neither negative strides, a foreign byte order nor read-only memory.
        return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"expected a tensor or an array of numbers, got {type(values).__name__}") from error


def dense(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The tensor as the compiled loops read it: in row-major order, with no gaps."""
    return (tensor if tensor.dtype is dtype else tensor.to(dtype)).contiguous()
