"""What stands in for a card, and for the tensors on it."""

from typing import Any

import torch
import ttnn

from opsweep.errors import Unsupported

ComplexTensor = ttnn._ttnn.operations.complex.ComplexTensor
BLOCK_FLOATS = (ttnn.bfloat8_b, ttnn.bfloat4_b)
FLOATS = (ttnn.bfloat16, ttnn.float32, *BLOCK_FLOATS)


class HostDevice:
    """Answers the questions that modules ask of a device as one Wormhole chip would."""

    core_grid = ttnn.CoreGrid(x=8, y=8)
    shape = ttnn.MeshShape(1, 1)

    def arch(self) -> Any:
        return ttnn.device.Arch.WORMHOLE_B0

    def compute_with_storage_grid_size(self) -> Any:
        return ttnn.CoreCoord(self.core_grid.x, self.core_grid.y)

    def dram_grid_size(self) -> Any:
        return ttnn.CoreCoord(12, 1)

    def get_num_devices(self) -> int:
        return 1

    def id(self) -> int:
        return 0

    def sfpu_nan(self) -> float:
        return 7.004e19

    def sfpu_inf(self) -> float:
        return 1.7014e38

    def sfpu_eps(self) -> float:
        return 1.19209e-7

    def enable_program_cache(self) -> None:
        """There are no programs to cache."""

    clear_program_cache = disable_and_clear_program_cache = enable_program_cache


DEVICE = HostDevice()


class Resident(ttnn.Tensor):
    """A real host tensor that says it is on the device.

    `values` is what ops and `to_torch` read. TT-NN's host storage can't be written in place, nor hold
    values that were left unrounded.
    """

    def __init__(self, values: torch.Tensor, dtype: Any, layout: Any, memory_config: Any, tile: Any = None):
        memory_config = memory_config or ttnn.DRAM_MEMORY_CONFIG
        spec_to_come = memory_config.is_sharded() and not (
            memory_config.shard_spec or memory_config.nd_shard_spec
        )
        super().__init__(
            tensor=values.detach(),
            data_type=dtype,
            layout=layout,
            mem_config=None if spec_to_come else memory_config,
            tile=tile,
        )
        self.values: torch.Tensor | None = super().to_torch()
        self._memory_config = memory_config
        self._host_dtype = dtype

    def leave_unrounded(self, values: torch.Tensor) -> None:
        self.values, self._host_dtype = values.detach().float().clone(), ttnn.float32

    def overwrite(self, other: "Resident") -> None:
        self.values, self._host_dtype = other.to_torch().reshape(tuple(self.shape)), other._host_dtype

    def to_torch(self, mesh_composer: Any = None) -> torch.Tensor:
        if mesh_composer is not None:
            raise Unsupported("ttnn-cpu has one device, and no mesh")
        if self.values is None:
            raise RuntimeError("the tensor has been deallocated")
        return self.values.clone()

    def cpu(self, *_args: Any, **_kwargs: Any) -> Any:
        return ttnn.Tensor(
            tensor=self.to_torch(), data_type=self._host_dtype, layout=self.layout, tile=self.tile
        )

    def reshape(self, *shape: Any) -> Any:
        return ttnn.reshape(self, shape[0] if len(shape) == 1 and not isinstance(shape[0], int) else shape)

    def item(self) -> Any:
        return self.cpu().item()

    def to_list(self) -> Any:
        return self.cpu().to_list()

    def to_numpy(self) -> Any:
        return self.cpu().to_numpy()

    def device(self) -> HostDevice:
        return DEVICE

    def storage_type(self) -> Any:
        return ttnn.StorageType.DEVICE

    def memory_config(self) -> Any:
        return self._memory_config

    def is_sharded(self) -> bool:
        return bool(self._memory_config.is_sharded())

    def is_allocated(self) -> bool:
        return self.values is not None

    def deallocate(self, force: bool = False) -> None:
        self.values = None


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    if isinstance(value, ComplexTensor):
        return [value.real, value.imag]
    return [value] if isinstance(value, ttnn.Tensor) else []


def as_torch(value: Any) -> Any:
    """The value with a torch tensor in place of each of TT-NN's. Floats are widened to float32."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(as_torch, value))
    if isinstance(value, ComplexTensor):
        return torch.complex(as_torch(value.real), as_torch(value.imag))
    if isinstance(value, ttnn.Tensor):
        values = value.to_torch()
        return values.float() if values.is_floating_point() else values
    return value
