"""What a core's arithmetic does to one step of a reference, for the verdict to derive its noise from.

Repros carry these functions as text, so they use nothing but torch and what else repros carry.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsweep.noise.disturbance import STORING, Noise
from opsweep.noise.steps import name_of
from opsweep.noise.survey import is_wide
from opsweep.tenstorrent.matrix_unit.specification import Unit, unit_matmul
from opsweep.tenstorrent.packer.specification import packed_blocks

# A kernel may cut K into other blocks than the model does, so the model's error counts this many times.
OTHER_BLOCKS = 1.4
# The spread of a function's relative error in approximate mode, which gets about 5 bits of `exp` right.
APPROXIMATIONS = {"exp": 2**-5.5, "reciprocal": 2**-8, "rsqrt": 2**-8, "sqrt": 2**-8, "div": 2**-8}
DISCONTINUOUS = ("lt", "le", "gt", "ge", "floor", "trunc")


def core_step(
    op: Any,
    args: Any,
    kwargs: Any,
    noise: Noise,
    *,
    phases: int,
    wide: bool,
    blocks: tuple[int, ...],
    stored: int,
    on_matrix_unit: bool,
    approximate: bool,
    either_side: bool,
    matmul: Callable[..., Tensor] = unit_matmul,
) -> Any:
    """`op(*args, **kwargs)`, with an error such as the hardware makes.

    Matrix products always run on the matrix unit, and sums and other products if `on_matrix_unit`.
    A matrix product is `stored` in a block format of so many bits, if any, before something is added to it.
    `either_side` is for a gradient, which has two right values where its op has a corner or a jump.
    """
    name, unit, first = name_of(op), Unit(phases, wide), args[0]
    if either_side and name in DISCONTINUOUS:
        return op(noise.scaled(first, 2**-40), *args[1:], **kwargs)
    exact = op(*args, **kwargs)
    if not is_wide(exact) or exact.is_complex():
        return exact
    if name in ("mm", "bmm", "mv", "dot"):
        rows, columns = torch.atleast_2d(first), args[1] if args[1].ndim > 1 else args[1][:, None]

        def product(a: Tensor, b: Tensor) -> Tensor:
            held = matmul(a, b, unit, *blocks[:2], None, blocks[2])
            return packed_blocks(held, stored, "device")[0] if stored else held

        return with_error_of(exact, rows, columns, noise, product)
    if approximate and name in APPROXIMATIONS:
        exact = noise.scaled(exact, APPROXIMATIONS[name])
    if not on_matrix_unit:
        return exact
    if name == "sum" and is_wide(first):
        return with_error_of_sum(exact, first, (*args, None)[1], noise, lambda a, b: matmul(a, b, unit))
    return on_operands_as_read(exact, op, args, kwargs, noise, unit)


def with_error_of(exact: Tensor, a: Tensor, b: Tensor, noise: Noise, matmul: Callable[..., Tensor]) -> Tensor:
    """Each run but the first takes the terms in another order, and so rounds anew."""
    order = torch.arange(a.shape[-1])
    if noise.seed:
        order = order.roll(noise.random.randrange(len(order) or 1))
    error = matmul(a[..., order].float(), b[..., order, :].float()).reshape(exact.shape) - exact
    return (exact + OTHER_BLOCKS * noise.gain * error.nan_to_num(0, 0, 0)).to(exact.dtype)


def with_error_of_sum(
    exact: Tensor, terms: Tensor, dims: Any, noise: Noise, matmul: Callable[..., Tensor]
) -> Tensor:
    """The unit sums by a product with a constant, which is on the left or the right as the kernel chooses."""
    dims = list(dims or range(terms.ndim))
    terms = terms.movedim(dims, list(range(len(dims)))).reshape(-1, exact.numel())
    # For a mean it is 1/n, which leaves the unit more bits to round off.
    scale = leading_bits(terms.new_tensor(1 / max(len(terms), 1)).frexp().mantissa * 2, 5)
    scales = scale.expand(1, len(terms))
    a, b = (scales, terms) if noise.seed % 2 else (terms.T, scales.T)
    return with_error_of(exact, a, b, noise, lambda a, b: matmul(a, b).double() / scale)


def leading_bits(value: Any, bits: int) -> Any:
    if not is_wide(value):
        return value
    return (value.float().view(torch.int32) & -1 << 24 - bits).view(torch.float32).to(value.dtype)


def on_operands_as_read(exact: Tensor, op: Any, args: Any, kwargs: Any, noise: Noise, unit: Unit) -> Tensor:
    """An elementwise step, or a chain of them. Its result is stored, and read back with as few bits."""
    name, bits = name_of(op), 11 if unit.wide else 8
    eps, kept = 2.0 ** (1 - bits), (bits, bits)
    if name == "prod":
        # The running product is cut to bfloat16, or rounded with ties away, so every step errs one way.
        drift = (0.4 if unit.wide else 0.15) * (eps if leading_bits(args[0], 8).ne(args[0]).any() else 2**-7)
        drift *= (1 + unit.wide) * noise.gain * args[0].numel() / exact.numel()
        return exact * (1 + drift)
    if name in ("mul", "pow"):
        kept = (5 if unit.phases == 1 else min(bits, 10), 7 if unit.phases < 3 else bits)
    if name == "pow" and args[1] == 2:
        op, args = torch.mul, (args[0], args[0])
    # Which operand of a product gives up more is the kernel's choice.
    kept = (kept[1], kept[0]) if noise.seed % 2 else kept
    read = op(*map(leading_bits, args[:2], kept), *args[2:], **kwargs) - op(*args, **kwargs)
    result = exact + noise.gain * read.nan_to_num(0, 0, 0)
    if name in ("add", "sub"):  # The smaller term is rounded to the larger's last bit.
        sizes = (torch.as_tensor(each).abs().nan_to_num(0, 0) for each in args[:2])
        noise.add(result, torch.minimum(*sizes).clamp(max=2**-10 * result.abs().nan_to_num(0, 0)), STORING)
    rounded: Tensor = noise.scaled(result, STORING * max(2 * eps, 2.0 ** (1 - min(kept))))
    return rounded
