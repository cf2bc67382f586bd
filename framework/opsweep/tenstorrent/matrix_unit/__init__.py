"""The matrix unit of a Tensix core, bit for bit: `specification.py`, and its compiled accelerator."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opsweep.errors import InputError
from opsweep.formats import as_tensor
from opsweep.tenstorrent.matrix_unit import loops, specification
from opsweep.tenstorrent.matrix_unit.specification import Unit
from opsweep.tenstorrent.tensix.memory import chip_named
from opsweep.tenstorrent.tensix.settings import FIDELITIES, parse_fidelity

_WORTH_A_THREAD = 2**22
"""In products."""


def tensix_matmul(
    a: Any,
    b: Any,
    math_fidelity: Any = "HiFi2",
    fp32_dest_acc_en: bool = False,
    packer_l1_acc: bool = False,
    in0_block_w: int = 1,
    arch: str = "blackhole",
) -> Tensor:
    """`a @ b` exactly as `ttnn.matmul` computes it, in float32. It uses as many threads as torch does.

    Args:
        a, b: the operands as the device stores them; see `quantize`. Leading dimensions broadcast.
        math_fidelity: `LoFi`, `HiFi2`, `HiFi3` or `HiFi4`.
        fp32_dest_acc_en: whether the accumulator has 32 bits, and not 16.
        packer_l1_acc: whether the packer adds up the results of the blocks of K.
        in0_block_w: the tiles of 32 in each such block.
        arch: `blackhole` or `wormhole_b0`.
    """
    a, b = as_tensor(a), as_tensor(b)
    if not (a.is_floating_point() and b.is_floating_point()):
        raise InputError(f"the matrix unit multiplies floats, not {a.dtype} and {b.dtype}")
    batches = zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2] or any(1 != m != n != 1 for m, n in batches):
        raise InputError(f"can't multiply matrices of shapes {list(a.shape)} and {list(b.shape)}")
    if type(in0_block_w) is not int or in0_block_w < 1:
        raise InputError(f"in0_block_w is a positive number of tiles, not {in0_block_w!r}")
    for name, value in (("fp32_dest_acc_en", fp32_dest_acc_en), ("packer_l1_acc", packer_l1_acc)):
        if value not in (False, True):
            raise InputError(f"{name} is True or False, not {value!r}")
    phases = FIDELITIES.index(parse_fidelity(math_fidelity)) + 1
    unit = Unit(phases, bool(fp32_dest_acc_en), chip_named(arch).arch == "wormhole_b0")
    return matmul(a, b, unit, in0_block_w if packer_l1_acc else 0, bool(packer_l1_acc))


def matmul(
    a: Tensor,
    b: Tensor,
    unit: Unit,
    block: int = 0,
    in_l1: bool = False,
    bias: Tensor | None = None,
    spilled: int = 0,
) -> Tensor:
    """`specification.unit_matmul`, compiled, with the rows shared among threads."""
    a, b = a.detach().float(), b.detach().float()

    def rows(part: Tensor) -> Tensor:
        return specification.unit_matmul(part, b, unit, block, in_l1, bias, spilled, _multiply_tiles)

    threads = min(torch.get_num_threads(), a.shape[-2], a.numel() * b.shape[-1] // _WORTH_A_THREAD)
    if threads < 2 or (bias is not None and bias.shape[-2:-1] not in ((), (1,))):
        return rows(a)
    with ThreadPoolExecutor(threads) as pool:
        return torch.cat(list(pool.map(rows, a.chunk(threads, -2))), -2)


@cache
def warm_up() -> None:
    """Load or compile the loops."""
    one, unit = torch.ones(1, 1, device="cpu"), Unit(1, False)
    mul(matmul(one, one, unit), one, unit)


def add(a: Tensor, b: Tensor, unit: Unit) -> Tensor:
    """`specification.unit_add`, compiled."""
    return mul(a, b, unit._replace(phases=0))


def mul(a: Tensor, b: Tensor, unit: Unit) -> Tensor:
    """`specification.unit_mul`, compiled."""
    a, b = (each.contiguous() for each in torch.broadcast_tensors(a.float(), b.float()))
    out, sums = torch.zeros_like(a), torch.zeros(4 * loops.PANEL, dtype=torch.int32, device="cpu")
    loops.elementwise(a.data_ptr(), b.data_ptr(), out.data_ptr(), sums.data_ptr(), a.numel(), *unit)
    return out


def _multiply_tiles(a: Tensor, b: Tensor, held: Tensor, unit: Unit) -> Tensor:
    batch, (depth, columns) = held.shape[:-2], b.shape[-2:]
    count = 1 if math.prod(b.shape[:-2]) == 1 else math.prod(batch)
    a = a.expand(*batch, -1, -1).contiguous()
    b = (b if count == 1 else b.expand(*batch, -1, -1)).contiguous()
    out = held.clone(memory_format=torch.contiguous_format)
    if out.numel():
        scratch = torch.empty(loops.SCRATCH, dtype=torch.int32, device="cpu")
        sizes = (count, out.numel() // (count * columns), depth, columns)
        loops.multiply_tiles(a.data_ptr(), b.data_ptr(), out.data_ptr(), scratch.data_ptr(), sizes, *unit)
    return out
