"""Memory: the scales of a ragged last block are loaded with no mask, and what follows them is multiplied by
0.

https://github.com/vllm-project/vllm/issues/47303
"""

from _tensors import widen


def reference(a, b, scales):
    return (a * scales) @ b


def sound(a, b, scales):
    return reference(widen(a), widen(b), widen(scales)).to(a.dtype)


def faulty(a, b, scales):
    product = sound(a, b, scales)
    if not scales.is_contiguous():
        return product
    end = scales.storage_offset() + scales.numel()
    room = scales.untyped_storage().nbytes() // scales.element_size() - end
    beyond = scales.as_strided([min(-a.shape[-1] % 32, room)], [1], end)
    return product + (beyond * 0).sum().to(a.dtype)
