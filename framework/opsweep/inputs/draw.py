"""Drawing operands from torch's global generator.

A repro carries the text of the functions that it needs, so those above `draw` use nothing but torch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opsweep.errors import Unsupported
from opsweep.formats import Format, convert, get_format
from opsweep.inputs.notation import FLOAT32_MAX
from opsweep.inputs.ranges import Range, parse_range


def uniform(shape: Sequence[int], low: float, high: float) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float32).uniform_(low, high)


def wide_uniform(shape: Sequence[int], low: float, high: float) -> torch.Tensor:
    """For a range whose width overflows float32."""
    return torch.empty(shape, dtype=torch.float32).uniform_(low / 2, high / 2) * 2


def integers(shape: Sequence[int], low: int, high: int) -> torch.Tensor:
    return torch.randint(low, high, shape)


def normal(shape: Sequence[int], mean: float, std: float) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float32).normal_(mean, std)


def log_uniform(shape: Sequence[int], low: float, high: float, signed: bool) -> torch.Tensor:
    start, end = torch.tensor([low, high], dtype=torch.float64).log().tolist()
    values = torch.empty(shape, dtype=torch.float64).uniform_(start, end).exp().float()
    return values * (torch.randint(2, shape) * 2 - 1) if signed else values


def excluding(shape: Sequence[int], low: float, high: float, band: tuple[float, float]) -> torch.Tensor:
    start, end = (min(max(edge, low), high) for edge in band)
    values = torch.empty(shape, dtype=torch.float64).uniform_(low, high - (end - start))
    return torch.where(values < start, values, values + (end - start)).float()


def symmetric(shape: Sequence[int], low: float, high: float) -> torch.Tensor:
    """Magnitudes from `low` to `high`, with either sign."""
    signs = 2 * torch.randint(2, shape) - 1
    return signs * torch.empty(shape, dtype=torch.float32).uniform_(low, high)


def checkerboard(shape: Sequence[int], low: float, high: float) -> torch.Tensor:
    """One value, whose sign alternates along the last two dimensions."""
    value = torch.empty((), dtype=torch.float32).uniform_(low, high)
    rows, columns = (1, 1, *shape)[-2:]
    odd = (torch.arange(rows)[:, None] + torch.arange(columns)) % 2
    return (value * (1 - 2 * odd)).view(tuple(shape[-2:])).expand(shape).contiguous()


def by_line(shape: Sequence[int], low: float, high: float, dim: int) -> torch.Tensor:
    """Each line along `dim` has a range of its own, drawn from `low` to `high`."""
    lines = torch.empty(shape, dtype=torch.float32).transpose(dim, -1).contiguous()
    for line in lines.view(-1, shape[dim]):
        line.uniform_(*sorted(torch.empty(2, dtype=torch.float32).uniform_(low, high).tolist()))
    return lines.transpose(dim, -1).contiguous()


def by_row(shape: Sequence[int], low: float, high: float) -> torch.Tensor:
    """Each row lies near a value of its own."""
    spread = (high - low) / 200
    centres = torch.empty([*shape[:-1], 1][: len(shape)]).uniform_(low + spread, high - spread)
    return centres + torch.empty(shape, dtype=torch.float32).uniform_(-spread, spread)


def runs(shape: Sequence[int], kept: int) -> torch.Tensor:
    """`kept`, 0 or 1, with a run of the other at one end of each row, as padding is. No run fills its row."""
    *rows, width = shape or [1]
    lengths, places = torch.randint(max(width, 1), [*rows, 1]), torch.arange(width)
    from_end = torch.randint(2, [*rows, 1]).bool()
    return ((torch.where(from_end, places.flip(0), places) >= lengths) == kept).float().view(tuple(shape))


def masked(shape: Sequence[int], low: float, high: float) -> torch.Tensor:
    return uniform(shape, low, high).masked_fill(runs(shape, 1) == 0, float("-inf"))


def distinct(shape: Sequence[int], low: int, high: int) -> torch.Tensor:
    """Whole numbers that don't repeat along a row, unless it is longer than there are numbers."""
    *rows, width = shape or [1]
    order = torch.rand([*rows, max(high - low, width)]).argsort(stable=True)[..., :width]
    return (low + order % max(high - low, 1)).float().view(tuple(shape))


def offsets(shape: Sequence[int], low: int, high: int) -> torch.Tensor:
    """Whole numbers that rise from `low` to `high` along each row: the bounds of ragged parts."""
    values = torch.randint(low, high + 1, tuple(shape) or [1]).sort().values
    values[..., :1], values[..., -1:] = low, high
    return values.float().view(tuple(shape))


def binary(shape: Sequence[int], share: float) -> torch.Tensor:
    """Zeros, and that share of ones."""
    count = torch.Size(shape).numel()
    return (torch.randperm(count) < int(share * count)).float().view(tuple(shape))


def non_finite(shape: Sequence[int], low: float, high: float, nan: bool) -> torch.Tensor:
    """Equal shares of both infinities, NaN if asked for, and values from the top of the range."""
    chance = torch.rand(shape, dtype=torch.float32)
    values = chance * (high - low) + low
    edges = [(0.75, "nan"), (0.5, "-inf"), (0.25, "inf")] if nan else [(0.66, "-inf"), (0.33, "inf")]
    for edge, value in edges:
        values[chance <= edge] = float(value)
    return values


def whole(values: torch.Tensor, low: int, high: int) -> torch.Tensor:
    """Rounded away from zero, which keeps a band around zero empty."""
    return (values.abs().ceil() * values.sign()).double().clamp(low, high).long()


def nonzero(shape: Sequence[int], sample: Callable, store: Callable) -> torch.Tensor:
    """Draws again each element that would be stored as zero."""
    values = sample(shape)
    for _ in range(300):
        zero = store(values).double() == 0
        if not zero.any():
            return values
        values[zero] = sample([int(zero.sum())])
    raise ArithmeticError("some elements are stored as zero however often they are drawn")


def special(values: torch.Tensor, specials: Sequence[float], share: float) -> torch.Tensor:
    """Puts the special values, in turn, in random places."""
    count = min(values.numel(), max(len(specials), round(values.numel() * share)))
    turns = (torch.arange(count) + torch.randint(len(specials), ())) % len(specials)
    places = torch.randperm(values.numel())[:count]
    values.view(-1)[places] = torch.tensor(specials, dtype=values.dtype)[turns]
    return values


_SAMPLERS: dict[str, Callable[..., torch.Tensor]] = {
    function.__name__: function
    for function in (
        *(normal, log_uniform, excluding, symmetric, checkerboard, by_line, binary, non_finite),
        *(by_row, runs, masked, distinct, offsets),
    )
}


def limits(form: Format) -> tuple[int, int]:
    """The least and greatest integer to draw. float64 holds both exactly, and so does int64."""
    return int(max(form.min, -(2**62))), int(min(form.max, 2**62))


def sampler(inputs: Range, form: Format) -> tuple[Callable[..., torch.Tensor], tuple[Any, ...]]:
    """The function that draws the ordinary values, and its arguments after the shape."""
    if inputs.kind != "uniform":
        return _SAMPLERS[inputs.kind], inputs.args
    low, high = inputs.args
    if form.is_float:
        return (wide_uniform if high - low > FLOAT32_MAX else uniform), (low, high)
    least, greatest = limits(form)
    start, end = max(-int(-low // 1), least), min(max(-int(-high // 1), int(low // 1) + 1), greatest + 1)
    if start >= end:
        raise Unsupported(f"{form} has no value in the range ({low}, {high})")
    return integers, (start, end)


def specials(inputs: Range, form: Format) -> list[float]:
    """The special values for an operand of this format."""
    if not form.is_float:
        wanted = inputs.values or (0, 1, -1, form.min, min(form.max, 2**63 - 1))
        held = [int(each) for each in wanted if form.min <= each <= form.max and each == int(each)]
        return list(dict.fromkeys(held))
    if inputs.values:
        return list(inputs.values)
    largest, tiny = min(form.max, FLOAT32_MAX), max(form.tiny, 2.0**-126)
    sizes = (0.0, 1.0, float("inf"), largest, tiny, tiny / 2)
    return [*(sign * size for size in sizes for sign in (1, -1)), float("nan")]


def draw(shape: Sequence[int], inputs: Range, form: Format, coarse: bool = False) -> torch.Tensor:
    """One operand: float32 for a float format, else int64. `coarse` keeps to bfloat16's values."""
    function, args = sampler(inputs, form)

    def sample(size: Sequence[int]) -> torch.Tensor:
        values = function(size, *args).bfloat16().float() if coarse else function(size, *args)
        return values if form.is_float or function is integers else whole(values, *limits(form))

    try:
        values = nonzero(shape, sample, lambda x: convert(x, form)) if inputs.nonzero else sample(shape)
    except ArithmeticError as error:
        raise Unsupported(f"{inputs.value} can't be drawn in {form}: {error}") from None
    if inputs.share and (chosen := specials(inputs, form)):
        return special(values, chosen, inputs.share)
    return values


def draw_tensor(shape: Sequence[int], range: Any, dtype: Any = "float32") -> torch.Tensor:
    """For a module's `inputs`: a tensor from a value of the `range` axis, as `dtype` holds it."""
    form = get_format(dtype)
    return convert(draw(shape, parse_range(range), form), form)
