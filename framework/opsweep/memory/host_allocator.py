"""An allocator that stands in front of torch's own for the CPU, and puts guard bands around each buffer.

There it sees every tensor, whether Python, C++ or compiled code makes it, and no op takes another path than
it would for a user. It is machine code because any thread may allocate, even while another holds the GIL.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_bool, c_int64, c_void_p
from functools import cache
from pathlib import Path

import torch

from opsweep.memory.bands import AFTER, BEFORE, LARGEST, Breach, breach
from opsweep.memory.poison import EMPTY, band_count

_SLOTS = 8192
"""Further buffers that are alive at one time get no bands."""
_ALLOCATE, _IS_SIMPLE, _RAW_DELETER, _METHODS = 2, 3, 4, 6
"""Places in the virtual table of `c10::Allocator`."""

# A `c10::DataPtr` is the address, then the deleter and its argument in either order, then the device.
_SOURCE = f"""
%Pointer = type {{i64, i64, i64, i64}}
%Slot = type {{i64, i64, i64}}  ; a buffer's address (0 if the slot is free), its size, and its bands' poison
@slots = global [{_SLOTS} x %Slot] zeroinitializer
@poison = global i64 -1  ; negative while the guards are down
@band_count = global i64 1
@serial = global i64 0
declare i32 @memcmp(i8*, i8*, i64)
declare void @torch_allocate(%Pointer* sret(%Pointer), i8*, i64)
declare void @torch_release(i64)

define void @fill(i64 %start, i64 %size, i64 %poison) {{  ; in steps of 64 bytes
entry:
  %unit = trunc i64 %poison to i16
  %one = insertelement <32 x i16> undef, i16 %unit, i32 0
  %all = shufflevector <32 x i16> %one, <32 x i16> undef, <32 x i32> zeroinitializer
  %end = add i64 %start, %size
  br label %loop
loop:
  %at = phi i64 [%start, %entry], [%next, %loop]
  %place = inttoptr i64 %at to <32 x i16>*
  store <32 x i16> %all, <32 x i16>* %place, align 1
  %next = add i64 %at, 64
  %more = icmp ult i64 %next, %end
  br i1 %more, label %loop, label %done
done:
  ret void
}}

define i1 @holds(i64 %start, i64 %size, i64 %poison) {{
  %place = inttoptr i64 %start to i16*
  %first = load i16, i16* %place, align 1
  %unit = trunc i64 %poison to i16
  %starts = icmp eq i16 %first, %unit
  %left = bitcast i16* %place to i8*
  %right = getelementptr i8, i8* %left, i64 2
  %rest = sub i64 %size, 2
  %order = call i32 @memcmp(i8* %left, i8* %right, i64 %rest)
  %repeats = icmp eq i32 %order, 0
  %both = and i1 %starts, %repeats
  ret i1 %both
}}

define zeroext i1 @intact(%Slot* %slot) {{
  %buffer = load %Slot, %Slot* %slot
  %data = extractvalue %Slot %buffer, 0
  %size = extractvalue %Slot %buffer, 1
  %poison = extractvalue %Slot %buffer, 2
  %base = sub i64 %data, {BEFORE}
  %end = add i64 %data, %size
  %before = call i1 @holds(i64 %base, i64 {BEFORE}, i64 %poison)
  %after = call i1 @holds(i64 %end, i64 {AFTER}, i64 %poison)
  %both = and i1 %before, %after
  ret i1 %both
}}

define i64 @exchange(i64 %old, i64 %new) {{  ; in the first slot that has the address; its index, or -1
entry:
  br label %look
look:
  %index = phi i64 [0, %entry], [%next, %skip]
  %address = getelementptr [{_SLOTS} x %Slot], [{_SLOTS} x %Slot]* @slots, i64 0, i64 %index, i32 0
  %found = load atomic i64, i64* %address acquire, align 8
  %same = icmp eq i64 %found, %old
  br i1 %same, label %take, label %skip
take:
  %swap = cmpxchg i64* %address, i64 %old, i64 %new seq_cst seq_cst
  %taken = extractvalue {{i64, i1}} %swap, 1
  br i1 %taken, label %done, label %skip
skip:
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, {_SLOTS}
  br i1 %more, label %look, label %done
done:
  %answer = phi i64 [%index, %take], [-1, %skip]
  ret i64 %answer
}}

define void @allocate(%Pointer* sret(%Pointer) %result, i8* %this, i64 %size) uwtable {{
  %poison = load i64, i64* @poison
  %on = icmp sge i64 %poison, 0
  %last = sub i64 %size, 1
  %fits = icmp ult i64 %last, {LARGEST}
  %wanted = and i1 %on, %fits
  %bands = select i1 %wanted, i64 {BEFORE + AFTER}, i64 0
  %total = add i64 %size, %bands
  call void @torch_allocate(%Pointer* sret(%Pointer) %result, i8* %this, i64 %total)
  br i1 %wanted, label %claim, label %done
claim:
  %given = load %Pointer, %Pointer* %result
  %base = extractvalue %Pointer %given, 0
  %data = add i64 %base, {BEFORE}
  %index = call i64 @exchange(i64 0, i64 %data)
  %claimed = icmp sge i64 %index, 0
  br i1 %claimed, label %guard, label %done
guard:
  %serial = atomicrmw add i64* @serial, i64 1 monotonic
  %band_count = load i64, i64* @band_count
  %turn = urem i64 %serial, %band_count
  %lowest = add i64 %poison, 1
  %band = add i64 %lowest, %turn
  %empty = add i64 %poison, {EMPTY}
  %end = add i64 %data, %size
  call void @fill(i64 %base, i64 {BEFORE}, i64 %band)
  call void @fill(i64 %data, i64 %size, i64 %empty)
  call void @fill(i64 %end, i64 {AFTER}, i64 %band)
  %its_size = getelementptr [{_SLOTS} x %Slot], [{_SLOTS} x %Slot]* @slots, i64 0, i64 %index, i32 1
  %its_poison = getelementptr i64, i64* %its_size, i64 1
  store i64 %size, i64* %its_size
  store i64 %band, i64* %its_poison
  %second = extractvalue %Pointer %given, 1
  %argument_first = icmp eq i64 %second, %base
  %release = call i64 @raw_deleter()
  %new_second = select i1 %argument_first, i64 %data, i64 %release
  %new_third = select i1 %argument_first, i64 %release, i64 %data
  %one = insertvalue %Pointer %given, i64 %data, 0
  %two = insertvalue %Pointer %one, i64 %new_second, 1
  %three = insertvalue %Pointer %two, i64 %new_third, 2
  store %Pointer %three, %Pointer* %result
  br label %done
done:
  ret void
}}

define void @release(i64 %data) {{  ; a buffer whose bands are damaged stays, to be found after the call
  %null = icmp eq i64 %data, 0
  br i1 %null, label %done, label %find
find:
  %index = call i64 @exchange(i64 %data, i64 %data)
  %ours = icmp sge i64 %index, 0
  br i1 %ours, label %check, label %foreign
foreign:
  call void @torch_release(i64 %data)
  ret void
check:
  %slot = getelementptr [{_SLOTS} x %Slot], [{_SLOTS} x %Slot]* @slots, i64 0, i64 %index
  %intact = call zeroext i1 @intact(%Slot* %slot)
  br i1 %intact, label %free, label %done
free:
  call i64 @exchange(i64 %data, i64 0)
  %base = sub i64 %data, {BEFORE}
  call void @torch_release(i64 %base)
  ret void
done:
  ret void
}}

define i64 @raw_deleter() {{
  ret i64 ptrtoint (void (i64)* @release to i64)
}}
"""


class HostAllocator:
    """Once made, it stays for the life of the process. Outside `guarding` it only passes requests on."""

    def __init__(self, c10: ctypes.CDLL, original: int) -> None:
        from llvmlite import binding

        methods = _methods(original)
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.add_symbol("torch_allocate", methods[_ALLOCATE])
        binding.add_symbol("torch_release", CFUNCTYPE(c_void_p, c_void_p)(methods[_RAW_DELETER])(original))
        machine = binding.Target.from_default_triple().create_target_machine(opt=1, jit=True)
        engine = binding.create_mcjit_compiler(binding.parse_assembly(_SOURCE), machine)
        engine.finalize_object()
        self._poison, self._band_count, self._serial = (
            c_int64.from_address(engine.get_global_value_address(name))
            for name in ("poison", "band_count", "serial")
        )
        slots = (c_int64 * (3 * _SLOTS)).from_address(engine.get_global_value_address("slots"))
        self._slots = torch.frombuffer(slots, dtype=torch.int64).view(_SLOTS, 3).numpy()
        self._intact = CFUNCTYPE(c_bool, c_void_p)(engine.get_function_address("intact"))
        self._table_address = ctypes.addressof(slots)

        # Two words about the class stand before its methods.
        self._table = (c_void_p * (2 + _METHODS))(*methods[-2:_METHODS])
        self._table[2 + _ALLOCATE] = engine.get_function_address("allocate")
        self._table[2 + _RAW_DELETER] = engine.get_function_address("raw_deleter")
        self._object = c_void_p(ctypes.addressof(self._table) + 2 * ctypes.sizeof(c_void_p))
        self._engine = engine
        # Tensors are still freed after Python has dropped its modules.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        c10["_ZN3c1015SetCPUAllocatorEPNS_9AllocatorEh"](ctypes.byref(self._object), 0)

    @contextmanager
    def guarding(self, poison: int, found: list[Breach]) -> Iterator[None]:
        self._band_count.value, self._serial.value, self._poison.value = band_count(poison), 0, poison
        try:
            yield
        finally:
            self._poison.value = -1
            for index in self._slots[:, 0].nonzero()[0].tolist():
                if self._slots[index, 0] and not self._intact(self._table_address + 24 * index):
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
