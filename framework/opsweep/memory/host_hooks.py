"""The functions that torch calls in place of its CPU allocator's, compiled by numba.

Any thread may allocate, even while another holds the GIL, so these touch no Python object. They share one
table of int64: a few settings, and then a slot for each buffer that has bands.
"""

from numba import types

from opsweep.formats.machine import address_of, i64_at, inner, swap_if_equal, u16_at
from opsweep.memory.bands import AFTER, BEFORE, LARGEST
from opsweep.memory.poison import EMPTY

TABLE, TORCH_ALLOCATE, TORCH_RELEASE = "opsweep_table", "opsweep_torch_allocate", "opsweep_torch_release"
"""The symbols that must be known to LLVM before these functions are loaded."""
POISON, BAND_COUNT, SERIAL, RELEASE, SETTINGS = range(5)
"""Places in the table. The poison is negative while the guards are down."""
SLOTS = 8192
"""Further buffers that are alive at one time get no bands."""
SLOT = 3
"""A buffer's address (0 if the slot is free), its size, and the poison of its bands."""

_torch_allocate = types.ExternalFunction(TORCH_ALLOCATE, types.int64(types.int64, types.int64, types.int64))
_torch_release = types.ExternalFunction(TORCH_RELEASE, types.void(types.int64))


@inner
def _fill(start: int, size: int, poison: int) -> None:
    units = u16_at(start)
    for at in range((size + 1) // 2):
        units[at] = poison


@inner
def _holds(start: int, size: int, poison: int) -> bool:
    units, changed = u16_at(start), False
    for at in range(size // 2):
        changed |= units[at] != types.uint16(poison)
    return not changed


@inner
def _is_intact(slot: int) -> bool:
    fields = i64_at(slot)
    data, size, poison = fields[0], fields[1], fields[2]
    return bool(_holds(data - BEFORE, BEFORE, poison) and _holds(data + size, AFTER, poison))


@inner
def _exchange(old: int, new: int) -> int:
    """Change the address in the first slot that has it. Returns that slot's own address, or 0."""
    first = address_of(TABLE) + 8 * SETTINGS
    for slot in range(first, first + 8 * SLOT * SLOTS, 8 * SLOT):
        if i64_at(slot)[0] == old and swap_if_equal(slot, old, new):
            return slot
    return 0


def allocate(result: int, this: int, size: int) -> int:
    """On x86-64, a C++ method that returns a `c10::DataPtr` gets the place for it first, and returns that."""
    table = i64_at(address_of(TABLE))
    poison = table[POISON]
    if poison < 0 or not 0 < size <= LARGEST:
        return int(_torch_allocate(result, this, size))
    _torch_allocate(result, this, BEFORE + size + AFTER)
    # A DataPtr is the address, then the deleter and its argument in either order, then the device.
    pointer = i64_at(result)
    base = pointer[0]
    data = base + BEFORE
    slot = _exchange(types.int64(0), data)
    if slot != 0:
        band = poison + 1 + table[SERIAL] % table[BAND_COUNT]
        table[SERIAL] += 1
        _fill(base, BEFORE, band)
        _fill(data, size, poison + EMPTY)
        _fill(data + size, AFTER, band)
        fields = i64_at(slot)
        fields[1], fields[2] = size, band
        argument = 1 if pointer[1] == base else 2
        pointer[0], pointer[argument], pointer[3 - argument] = data, data, table[RELEASE]
    return result


def release(data: int) -> None:
    """A buffer whose bands are damaged stays, to be found after the call."""
    slot = _exchange(data, data) if data else 0
    if not slot:
        _torch_release(data)
    elif _is_intact(slot):
        _exchange(data, types.int64(0))
        _torch_release(data - BEFORE)


def raw_deleter() -> int:
    return int(i64_at(address_of(TABLE))[RELEASE])


def is_intact(slot: int) -> int:
    return int(_is_intact(slot))
