"""The arithmetic of a Tensix core's matrix unit in plain torch. This is the specification.

Repros carry these functions as text, so they use nothing but torch and each other. Tensors hold float32
values, whose exponent field 255 is an ordinary one here.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from opsweep.tenstorrent.packer.specification import packed_blocks


class Unit(NamedTuple):
    """How the unit is set up."""

    phases: int
    """1 to 4, for LoFi to HiFi4."""
    wide: bool
    """Whether the accumulator has 32 bits, and not 16."""
    wormhole: bool = False


def float_fields(values: Tensor, bits: int) -> tuple[Tensor, Tensor, Tensor]:
    """The sign, exponent field and first `bits` of the significand. Subnormals are zero."""
    word = values.float().view(torch.int32).long()
    exponent = word >> 23 & 255
    return 1 - 2 * (word < 0), exponent, ((word & 0x7FFFFF | 0x800000) >> 24 - bits) * (exponent > 0)


def unit_operand(values: Tensor, unit: Unit) -> tuple[Tensor, Tensor, Tensor]:
    """The unit reads 11 bits of significand. With a 16-bit accumulator, it is given only the first 8."""
    sign, exponent, significand = float_fields(values, 11)
    return sign, exponent, significand if unit.wide else significand & ~7


def ties_up(value: Tensor, places: Tensor | int) -> Tensor:
    """A right shift that rounds to nearest, with ties toward +infinity."""
    return ((2 * value >> torch.as_tensor(places).clamp(0, 40)) + 1) >> 1


def ties_away(value: Tensor, places: Tensor | int) -> Tensor:
    return value.sign() * ties_up(value.abs(), places)


def phase_products(a: Tensor, b: Tensor, phase: int, unit: Unit) -> tuple[Tensor, Tensor]:
    """Each as an integer and an exponent. A phase multiplies 7 bits of `a` by 5 bits of `b`."""
    (a_sign, a_exponent, a_bits), (b_sign, b_exponent, b_bits) = unit_operand(a, unit), unit_operand(b, unit)
    a_slice, a_shift = ((a_bits & 15) << 3, 7) if phase >= 2 else (a_bits >> 4, 0)
    b_slice, b_shift = (b_bits >> 1 & 31, 5) if phase % 2 else (b_bits >> 6, 0)
    exponent = (a_exponent + b_exponent - 127 - a_shift - b_shift) * ((a_exponent > 0) & (b_exponent > 0))
    return (a_sign * a_slice) * (b_sign * b_slice), exponent


def group_sum(terms: Tensor, exponents: Tensor) -> tuple[Tensor, Tensor]:
    """The sum along the first dimension, at its largest exponent."""
    top = exponents.amax(0).clamp(min=0)
    return (ties_away(terms, top - exponents).sum(0) << 13) * (top > 0), top


def accumulate(held: Tensor, sums: list[tuple[Tensor, Tensor]], unit: Unit) -> Tensor:
    """What the accumulator holds once the groups' sums are added to it."""
    sign, exponent, significand = float_fields(held, 24)
    top, unused = exponent, 0 if unit.wide else 13
    for _, each in sums:
        top = top.maximum(each)
    total = ties_away(ties_away(sign * significand, top - exponent), unused)
    for value, each in sums:
        total = total + ties_up(ties_up(value, top - each), unused)
    return normalised(total << unused, top, unit)


def normalised(total: Tensor, exponent: Tensor, unit: Unit) -> Tensor:
    """`total * 2 ** (exponent - 150)` in the accumulator's format, which has no subnormals and no NaN."""
    length, kept = torch.frexp(total.double())[1].long(), 24 if unit.wide else 8
    significand = ties_up(total.abs() << kept, length) << 24 - kept
    if unit.wormhole:  # It miscounts the leading bits of exactly -1.
        exponent = exponent + 27 * (total == -1)
    word = ((exponent + length - 25 << 23) + significand).clamp(max=255 << 23)
    size = word.clamp(min=0).int().view(torch.float32)
    return torch.where((total != 0) & (word >= 1 << 23), size.copysign(total), 0.0)


def multiply_tiles(a: Tensor, b: Tensor, held: Tensor, unit: Unit) -> Tensor:
    """`held + a @ b` in the accumulator, where K is whole tiles of 32."""
    columns = a.expand(*held.shape[:-2], -1, -1).movedim(-1, 0)[..., None]
    rows = b.expand(*held.shape[:-2], -1, -1).movedim(-2, 0)[..., None, :]
    for tile in range(0, len(rows), 32):
        for phase in range(unit.phases):
            for half in (tile, tile + 16):
                eights = (slice(half, half + 8), slice(half + 8, half + 16))
                sums = [group_sum(*phase_products(columns[each], rows[each], phase, unit)) for each in eights]
                held = accumulate(held, sums, unit)
    return held


def added_in_l1(held: Tensor, part: Tensor, unit: Unit) -> Tensor:
    """The packer's own addition: IEEE's, without subnormals."""
    if not unit.wide:  # It reads the NaN that two infinities made as a huge number.
        held = held.where(~held.isnan(), part.where(part.isinf(), torch.inf))
    total = held + part
    total = total * (total.abs() >= 2.0**-126)
    return (total if unit.wide else total.bfloat16().float()).where(~total.isnan(), torch.nan)


def unit_matmul(
    a: Tensor,
    b: Tensor,
    unit: Unit,
    block: int = 0,
    in_l1: bool = False,
    bias: Tensor | None = None,
    spilled: int = 0,
    multiply: Callable[[Tensor, Tensor, Tensor, Unit], Tensor] = multiply_tiles,
) -> Tensor:
    """`a @ b + bias`, as TT-NN's kernel computes it.

    K is cut into blocks of `block` tiles, or left whole for 0. The packer adds up their results if `in_l1`.
    Otherwise each block starts from the result of the last. That waits in the accumulator's format, or in a
    block format that has `spilled` bits.
    """

    def spill(held: Tensor) -> Tensor:
        return packed_blocks(held, spilled, "device")[0].float() if spilled and not in_l1 else held

    missing = -a.shape[-1] % 32
    a, b = torch.nn.functional.pad(a, (0, missing)), torch.nn.functional.pad(b, (0, 0, 0, missing))
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    zeros = held = torch.zeros(shape, dtype=torch.float32, device="cpu")
    width = 32 * block or max(32, a.shape[-1])
    for start in range(0, a.shape[-1], width):
        left, right = a[..., start : start + width], b[..., start : start + width, :]
        # Without a bias, the last block starts from the sum in L1.
        if in_l1 and start and (bias is not None or start + width < a.shape[-1]):
            held = added_in_l1(held, multiply(left, right, zeros, unit), unit)
        else:
            held = multiply(left, right, spill(held) if start else held, unit)
    return held if bias is None else unit_add(spill(held), bias, unit)


def unit_add(a: Tensor, b: Tensor, unit: Unit) -> Tensor:
    """`a + b`, element by element. The smaller is rounded to the last of the larger's 11 bits."""
    (a_sign, a_exponent, a_bits), (b_sign, b_exponent, b_bits) = unit_operand(a, unit), unit_operand(b, unit)
    terms = torch.broadcast_tensors(a_sign * a_bits, b_sign * b_bits, a_exponent, b_exponent)
    return normalised(*group_sum(torch.stack(terms[:2]), torch.stack(terms[2:])), unit)


def unit_mul(a: Tensor, b: Tensor, unit: Unit) -> Tensor:
    """`a * b`, element by element. Here it is `a` that gives 5 bits to each phase."""
    held = a.new_zeros((), dtype=torch.float32)
    for phase in range(unit.phases):
        terms, exponents = phase_products(b, a, phase, unit)
        held = accumulate(held, [group_sum(terms[None], exponents[None])], unit)
    return held
