"""An allocator that stands in front of torch's own for the CPU, and puts guard bands around each buffer.

There it sees every tensor, whether Python, C++ or compiled code makes it, and no op takes another path than
it would for a user.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
import torch
from llvmlite import binding
from numba import types

from opsweep.formats.machine import c_function
from opsweep.memory import host_hooks as hooks
from opsweep.memory.bands import AFTER, BEFORE, Breach, breach
from opsweep.memory.poison import band_count

_ALLOCATE, _IS_SIMPLE, _RAW_DELETER, _METHODS = 2, 3, 4, 6
"""Places in the virtual table of `c10::Allocator`."""


class HostAllocator:
    """Once made, it stays for the life of the process. Outside `guarding` it only passes requests on."""

    def __init__(self, c10: ctypes.CDLL, original: int) -> None:
        methods = _methods(original)
        self._table = np.zeros(hooks.SETTINGS + hooks.SLOT * hooks.SLOTS, np.int64)
        self._slots = self._table[hooks.SETTINGS :].reshape(-1, hooks.SLOT)
        binding.add_symbol(hooks.TABLE, self._table.ctypes.data)
        binding.add_symbol(hooks.TORCH_ALLOCATE, methods[_ALLOCATE])
        binding.add_symbol(
            hooks.TORCH_RELEASE, CFUNCTYPE(c_void_p, c_void_p)(methods[_RAW_DELETER])(original)
        )
        self._replaced = {_ALLOCATE: c_function(hooks.allocate), _RAW_DELETER: c_function(hooks.raw_deleter)}
        self._release, self._is_intact = c_function(hooks.release, types.void), c_function(hooks.is_intact)
        self._table[hooks.POISON], self._table[hooks.RELEASE] = -1, self._release.address

        # Two words about the class stand before its methods.
        self._methods = (c_void_p * (2 + _METHODS))(*methods[-2:_METHODS])
        for place, function in self._replaced.items():
            self._methods[2 + place] = function.address
        self._object = c_void_p(ctypes.addressof(self._methods) + 2 * ctypes.sizeof(c_void_p))
        # Tensors are still freed after Python has dropped its modules.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        c10["_ZN3c1015SetCPUAllocatorEPNS_9AllocatorEh"](ctypes.byref(self._object), 0)

    @contextmanager
    def guarding(self, poison: int, found: list[Breach]) -> Iterator[None]:
        self._table[hooks.BAND_COUNT], self._table[hooks.SERIAL] = band_count(poison), 0
        self._table[hooks.POISON] = poison
        try:
            yield
        finally:
            self._table[hooks.POISON] = -1
            first = self._slots.ctypes.data
            for index in self._slots[:, 0].nonzero()[0].tolist():
                if self._slots[index, 0] and not self._is_intact.ctypes(first + 8 * hooks.SLOT * index):
                    data, size, band = self._slots[index].tolist()
                    bands = [_bytes_at(data - BEFORE, BEFORE), _bytes_at(data + size, AFTER)]
                    found.append(breach(data, size, bands, band))


def _bytes_at(address: int, size: int) -> torch.Tensor:
    return torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)


def _methods(allocator: int) -> "ctypes._Pointer[c_void_p]":
    return ctypes.POINTER(c_void_p).from_address(allocator)


@cache
def host_allocator() -> HostAllocator | None:
    """None where torch's allocator is not the usual one, or is not laid out as this code expects."""
    if platform.machine() != "x86_64":
        return None
    library = next(Path(torch.__file__).with_name("lib").glob("libc10.*"), None)
    c10 = ctypes.CDLL(str(library) if library else "libc10.so")
    current, default, is_simple = (
        c10[name]
        for name in (
            "_ZN3c1015GetCPUAllocatorEv",
            "_ZN3c1022GetDefaultCPUAllocatorEv",
            "_ZNK3c109Allocator18is_simple_data_ptrERKNS_7DataPtrE",
        )
    )
    current.restype = default.restype = c_void_p
    if current() != default() or _methods(default())[_IS_SIMPLE] != ctypes.cast(is_simple, c_void_p).value:
        return None
    return HostAllocator(c10, default())
