"""A guard band after each buffer on a device, whose allocator can't be replaced.

It stands in for the two ops behind `torch.empty`, `at::empty`, `zeros`, `empty_like`, `clone` and their kin.
A band before the buffer would need a storage offset or a storage that can't grow, and a kernel may mind both.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opsweep.memory.bands import AFTER, LARGEST, Breach, breach
from opsweep.memory.poison import EMPTY, band_count

AVAILABLE = hasattr(torch.library, "get_kernel")
_EMPTY, _STRIDED, _RESIZE = "aten::empty.memory_format", "aten::empty_strided", "aten::resize_"


class DeviceAllocator:
    """For one call."""

    def __init__(self, device: torch.device) -> None:
        self._key = device.type.upper()
        self._originals = {
            name: torch.library.get_kernel(name, self._key) for name in (_EMPTY, _STRIDED, _RESIZE)
        }
        self._held: dict[int, tuple[Tensor, int]] = {}
        self._bytes = 0

    @contextmanager
    def guarding(self, poison: int, found: list[Breach]) -> Iterator[None]:
        library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            for name in (_EMPTY, _STRIDED):
                library.impl(name, partial(self._allocate, name, poison), self._key, with_keyset=True)
            library.impl(_RESIZE, self._resize, self._key, with_keyset=True)
        try:
            yield
        finally:
            library._destroy()
        for address, (whole, band) in self._held.items():
            if whole.data_ptr() == address:  # or its storage has been moved
                each = breach(address, len(whole) - AFTER, [whole[:0], whole[-AFTER:]], band)
                found += [each] if each.after.any() else []

    def _resize(self, keys: Any, tensor: Tensor, size: list[int], **options: Any) -> Any:
        if math.prod(size) > tensor.numel():  # It may grow into its band.
            self._held.pop(tensor.untyped_storage().data_ptr(), None)
        return self._originals[_RESIZE].call_boxed(keys, tensor, size, **options)

    def _allocate(self, name: str, poison: int, keys: Any, *arguments: Any, **options: Any) -> Tensor:
        tensor: Tensor = self._originals[name].call_boxed(keys, *arguments, **options)
        size = tensor.untyped_storage().nbytes()
        total = size + AFTER
        # Buffers are held until the call ends, so their total has a limit. A graph would record the filling.
        capturing = tensor.is_cuda and torch.cuda.is_current_stream_capturing()
        if not size or self._bytes + total > LARGEST or capturing or options.get("pin_memory"):
            return tensor
        whole = self._originals[_EMPTY].call_boxed(keys, [total], dtype=torch.uint8, device=tensor.device)
        band = poison + 1 + len(self._held) % band_count(poison)
        for part, unit in [(whole[:size], poison + EMPTY), (whole[size:], band)]:
            part[0::2].fill_(unit & 0xFF)
            part[1::2].fill_(unit >> 8)
        self._held[whole.data_ptr()] = whole, band
        self._bytes += total
        with torch._C._AutoDispatchBelowADInplaceOrView():  # or the new tensor would count as written
            return tensor.set_(whole.untyped_storage(), 0, tensor.shape, tensor.stride())
