"""Turns the imported `ttnn` into one that needs no card. Calls that involve no device stay TT-NN's own."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import psutil
import torch
import ttnn

from opsweep.errors import Unsupported
from opsweep.formats import quantize
from opsweep.tenstorrent.ttnn_cpu.kernels import compute
from opsweep.tenstorrent.ttnn_cpu.tensors import DEVICE, FLOATS, ComplexTensor, Resident, tensors_in

if TYPE_CHECKING:
    from opsweep.tenstorrent.ttnn_cpu import TtnnCpuBackend

# A CPU is far slower than a card, and that is no hang.
_SECONDS_AN_OP = 600
_WORKING_BYTES_AN_ELEMENT = 32
# Given host tensors, the other ops may follow a null device pointer.
_WORK_ON_THE_HOST = re.findall(
    r"\w+",
    """deallocate from_device full_like ones_like pad reshape squeeze to_dtype to_layout typecast unsqueeze
    unsqueeze_to_4D view zeros_like""",
)


class _StandIns:
    backend: TtnnCpuBackend

    def __init__(self) -> None:
        self._from_torch = ttnn.from_torch.function
        special: dict[str, Callable[..., Any]] = {
            "ttnn.from_torch": self.from_torch,
            "ttnn.to_device": self.to_device,
            "ttnn.from_device": lambda tensor, *_args, **_kwargs: tensor.cpu(),
            "ttnn.deallocate": lambda tensor, *_args, **_kwargs: tensor.deallocate(),
            "ttnn.reallocate": lambda tensor, memory_config=None: self.to_device(
                tensor, DEVICE, memory_config
            ),
            "ttnn.unsqueeze_to_4D": lambda it: ttnn.reshape(it, [1] * (4 - len(it.shape)) + [*it.shape]),
            "ttnn.complex_tensor": lambda real, imag: ComplexTensor((real, imag)),
        }
        for op in ttnn.query_registered_operations(include_experimental=True):
            if op.__name__ in special or op.is_cpp_operation:
                stand_in = special.get(op.__name__) or partial(self.compute, copy(op))
                op.function = partial(self.dispatch, op.__name__, op.function, stand_in)
        for module in (ttnn, ttnn.device):
            module.open_device = module.CreateDevice = lambda *_args, **_kwargs: DEVICE
            module.GetDefaultDevice = lambda: DEVICE
            for name in ("close_device", "CloseDevice", "SetDefaultDevice", "synchronize_device"):
                setattr(module, name, lambda *_args, **_kwargs: None)
        ttnn.open_mesh_device = self.open_mesh_device
        for dtype in FLOATS:  # compiling these must not count as a vector's time
            quantize(torch.ones(1), dtype, "device")

    def dispatch(
        self, name: str, real: Callable[..., Any], stand_in: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        values = [*args, *kwargs.values()]
        if not any(map(_on_device, values)):
            if tensors_in(values) and name.removeprefix("ttnn.") not in _WORK_ON_THE_HOST:
                raise self.backend.note_gap(f"the operands of {name} are not on the device")
            return real(*args, **kwargs)
        try:
            elements = sum(tensor.logical_volume() for tensor in tensors_in(values))
            if elements > 2**24 and elements * _WORKING_BYTES_AN_ELEMENT > psutil.virtual_memory().available:
                raise Unsupported(f"the operands of {name} are too large for this machine's memory")
            with self.backend.untimed(_SECONDS_AN_OP) if elements > 2**16 else nullcontext():
                return stand_in(*args, **kwargs)
        except Exception as error:
            reason = (
                str(error)
                if isinstance(error, Unsupported)
                else f"{name} raised {type(error).__name__}: {error}"
            )
            raise self.backend.note_gap(reason) from error

    def compute(self, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        self.backend.computed = True
        return compute(op, args, kwargs, self.backend.effects, self.backend.steps)

    def from_torch(self, tensor: Any, dtype: Any = None, **kwargs: Any) -> Any:
        host = self._from_torch(tensor, dtype, **kwargs | {"device": None})
        if host is None:
            return None
        resident = self.to_device(host, DEVICE, kwargs.get("memory_config"))
        if "input_rounding" not in self.backend.effects and resident.dtype in FLOATS:
            resident.leave_unrounded(torch.as_tensor(tensor))
        return resident

    def to_device(self, tensor: Any, device: Any, memory_config: Any = None, **_: Any) -> Resident:
        memory_config = memory_config or tensor.memory_config()
        return Resident(tensor.to_torch(), tensor.dtype, tensor.layout, memory_config, tensor.tile)

    def open_mesh_device(self, *_args: Any, **_kwargs: Any) -> Any:
        raise self.backend.note_gap("ttnn-cpu has one device, and no mesh")


def _on_device(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_on_device, value))
    return value is DEVICE or isinstance(value, Resident | ComplexTensor)


@cache
def stand_ins() -> _StandIns:
    return _StandIns()
