"""How the kernels of these cases load a tensor."""

import torch


def widen(x):
    """Floats in at least float32, and integers as they are."""
    return x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x


def read_flat(x):
    """What a kernel that ignores strides reads. Past the end of the storage, it starts again."""
    if x.is_contiguous():
        return x
    memory = x.as_strided([x.untyped_storage().nbytes() // x.element_size()], [1], 0)
    return memory[(x.storage_offset() + torch.arange(x.numel())) % len(memory)].view(x.shape)
