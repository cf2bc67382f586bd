"""The ops that the model computes as the hardware does: those on the matrix unit, and casts."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from opsweep.formats import FORMATS, Format, quantize
from opsweep.ops.call import Plan
from opsweep.tenstorrent import matrix_unit
from opsweep.tenstorrent.matrix_unit.specification import Unit
from opsweep.tenstorrent.tensix.blocks import Blocks, blocks_of
from opsweep.tenstorrent.tensix.memory import Chip
from opsweep.tenstorrent.tensix.noise import leading_bits
from opsweep.tenstorrent.tensix.settings import MATMULS, SUMS, Settings


def bit_for_bit(plan: Plan, chip: Chip, settings: Settings, form: Format) -> Callable[..., Tensor] | None:
    """A function of the op's tensors, whose result the packer has yet to store. None for any other op."""
    function = torch.clone if plan.op.name == "typecast" else _program(plan, chip, settings)
    if function is None or not (settings.fp32_dest_acc_en and form.is_block):
        return None if function is torch.clone else function
    # On the way from 32 bits to a block format, the packer cuts to bfloat16 where it would otherwise round.
    return lambda *tensors: leading_bits(function(*tensors), 8)


def _program(plan: Plan, chip: Chip, settings: Settings) -> Callable[..., Tensor] | None:
    name = plan.op.name
    if not settings.on_matrix_unit or name not in (*MATMULS, *SUMS, "mul", "outer"):
        return None
    unit = Unit(settings.phases, settings.fp32_dest_acc_en, chip.arch == "wormhole_b0")
    if name in (*SUMS, "mul"):
        return partial(_elementwise, plan, unit)
    product = partial(_product, unit, blocks_of(plan, chip, settings))
    if name == "outer":
        return lambda a, b: product(a.reshape(-1, 1), b.reshape(1, -1))
    return partial(_addmm, plan, unit, product) if name == "addmm" else product


def _scalar(value: float, beside: str) -> Tensor:
    return quantize(torch.tensor(float(value)), "float32" if beside == "float32" else "bfloat16")


def _elementwise(plan: Plan, unit: Unit, a: Tensor, b: Tensor | None = None) -> Tensor:
    name = plan.op.name
    if b is None:
        b = _scalar(plan.arguments["scalar"], plan.operands[0].dtype)
    if name == "mul":
        return matrix_unit.mul(a, b, unit)
    return matrix_unit.add(-a if name == "rsub" else a, -b if name == "sub" else b, unit)


def _product(unit: Unit, blocks: Blocks, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    rows, columns = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    result = matrix_unit.matmul(rows, columns, unit, blocks.block, blocks.in_l1, bias, blocks.spilled)
    result = result if a.ndim > 1 else result.squeeze(-2)
    return result if b.ndim > 1 else result.squeeze(-1)


def _addmm(plan: Plan, unit: Unit, product: Callable[..., Tensor], a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """TT-NN stores the product, scales each term on its own, and adds them."""
    dtype = plan.output_dtype or plan.operands[1].dtype
    alpha, beta = plan.arguments["alpha"], plan.arguments["beta"]
    total = quantize(product(b, c), dtype, "device")
    if alpha != 1:
        total = quantize(total * _scalar(alpha, dtype), dtype, "device")
    if beta == 0:
        return total
    if beta != 1:
        a = quantize(a * _scalar(beta, dtype), plan.operands[0].dtype, "device")
    if FORMATS[dtype] is FORMATS[plan.operands[0].dtype] is FORMATS["float32"]:
        return total + a
    return matrix_unit.add(total, a, unit._replace(wide=dtype == "float32"))
