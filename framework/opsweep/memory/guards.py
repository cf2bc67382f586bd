"""Watching the memory of one call of a kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from opsweep.formats.tensors import bits
from opsweep.memory import device_allocator
from opsweep.memory.bands import Breach
from opsweep.memory.faults import counted, fault
from opsweep.memory.host_allocator import host_allocator
from opsweep.model import Comparison


class Guards:
    """While they are `up`, each new tensor starts as poison, between bands. None turns them off."""

    def __init__(self, poison: int | None, device: Any = "cpu") -> None:
        self._poison, self._device = poison, torch.device(device)
        self._breaches: list[Breach] = []
        self._inputs: list[tuple[str, Tensor]] = []
        self._with_gaps: list[tuple[str, Tensor, Tensor]] = []

    @contextmanager
    def up(self) -> Iterator[None]:
        allocator: Any = None
        if self._poison is not None:
            allocator = host_allocator() if self._device.type == "cpu" else None
            if allocator is None and device_allocator.AVAILABLE:
                allocator = device_allocator.DeviceAllocator(self._device)
        if allocator is None:
            yield
            return
        with allocator.guarding(self._poison, self._breaches):
            yield

    def watch(self, labels: Sequence[str], tensors: Sequence[Tensor]) -> None:
        """Take note of the inputs, just before the kernel gets them."""
        if self._poison is None:
            return
        self._inputs = [(label, each.detach()) for label, each in zip(labels, tensors, strict=True)]
        seen = set()
        for label, each in self._inputs:
            storage = each.untyped_storage()
            if storage.nbytes() > each.nbytes and storage.data_ptr() not in seen:
                seen.add(storage.data_ptr())
                self._with_gaps.append((label, each, _storage_of(each).clone()))

    def fault(self, outputs: Sequence[Any]) -> Comparison | None:
        """The first write outside a tensor, once the guards are down."""
        for breach in self._breaches:
            names = ["its output"] if len(outputs) == 1 else [f"output {at}" for at in range(len(outputs))]
            return _breached(breach, [*self._inputs, *zip(names, outputs, strict=True)])
        for label, tensor, before in self._with_gaps:
            now = _storage_of(tensor)
            if len(now) != len(before):  # resized
                continue
            for _, each in self._inputs:
                if each.untyped_storage().data_ptr() == now.data_ptr():
                    _view_like(each, before).copy_(_view_like(each, now))
            if not torch.equal(now, before):
                changed = _elements((now != before).cpu(), tensor.itemsize)
                return fault("out_of_bounds", f"wrote {counted(changed)} in the gaps of {label}", changed)
        return None


def _storage_of(tensor: Tensor) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _view_like(tensor: Tensor, whole: Tensor) -> Tensor:
    """The elements of `whole` at the tensor's places. A dimension of stride 0 counts once."""
    shape = [size if step else min(size, 1) for size, step in zip(tensor.shape, tensor.stride(), strict=True)]
    return (
        bits(tensor)
        .new_empty(0)
        .set_(whole.untyped_storage(), tensor.storage_offset(), shape, tensor.stride())
    )


def _elements(changed: Tensor, itemsize: int) -> int:
    return len((changed.nonzero() // itemsize).unique())


def _breached(breach: Breach, named: Sequence[tuple[str, Any]]) -> Comparison:
    what, unit, itemsize = f"a buffer of {breach.size:,} bytes that it allocated", "byte", 1
    for name, each in reversed(named):
        is_dense = isinstance(each, Tensor) and each.layout is torch.strided
        if is_dense and breach.address <= each.data_ptr() < breach.address + breach.size:
            what, unit, itemsize = name, "element", each.itemsize
    before, after = (_elements(each, itemsize) for each in (breach.before, breach.after))
    sides = [
        f"{counted(count, unit)} {side}" for count, side in [(before, "before"), (after, "past")] if count
    ]
    at_least = "at least " if breach.before[:itemsize].any() or breach.after[-itemsize:].any() else ""
    return fault("out_of_bounds", f"wrote {at_least}{' and '.join(sides)} {what}", before + after)
