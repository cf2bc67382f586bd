"""How the kernels of these cases load and store a tensor."""

import ctypes

import torch


def load(x):
    """A 16-bit float as float32, and anything else as it is."""
    return x.float() if x.dtype in (torch.bfloat16, torch.float16) else x


def load_with(x, strides):
    """What a kernel that assumes these strides reads. It stays within the storage."""
    memory = x.as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
    offsets = torch.tensor(x.storage_offset())
    for size, stride in zip(x.shape, strides, strict=True):
        offsets = offsets[..., None] + stride * torch.arange(size)
    return memory[offsets % max(len(memory), 1)]


def store(out, values):
    """Copies all the values to the address of `out`, whether they fit or not."""
    values = values.to(out.dtype).contiguous()
    ctypes.memmove(out.data_ptr(), values.data_ptr(), values.nbytes)
    return out


def round_up(size, step):
    return -(-size // step) * step
