"""What the terms of a sum say of its error, if they are added one after another."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from opsweep.noise.steps import name_of

LONG_SUM, STRETCHES = 256, 8
# The mean square of a steadily growing sum's last place, against that of one rounding of the total. It is
# largest where the total is 9/7 of a power of two.
DRIFT = 0.27


def repeated(values: Tensor) -> Tensor:
    """Which elements equal a neighbour. Zeros don't count, as they round nothing."""
    found = torch.zeros_like(values, dtype=torch.bool)
    for dim, size in enumerate(values.shape):
        if size > 1:
            found.narrow(dim, 1, size - 1).logical_or_(
                values.narrow(dim, 1, size - 1) == values.narrow(dim, 0, size - 1)
            )
    return found.logical_and_(values)


def partial_size(op: Any, args: Any, kwargs: Any) -> Tensor | None:
    """The typical size of each result's partial sums, which grow large where terms of one sign come together.

    None for an op whose terms don't lie along one dimension of its operands.
    """
    name, first = name_of(op), args[0]
    if name in ("mm", "bmm", "mv", "dot"):
        halves = first.tensor_split(STRETCHES, -1), args[1].tensor_split(STRETCHES, -min(args[1].ndim, 2))
        stretches = [op(a, b) for a, b in zip(*halves, strict=True)]
    elif name == "sum":
        dims = sorted(each % first.ndim for each in (*args, None)[1] or range(first.ndim))
        dim = next((each for each in dims if first.shape[each] >= STRETCHES), dims[0])
        stretches = [op(each, *args[1:], **kwargs) for each in first.tensor_split(STRETCHES, dim)]
    else:
        return None
    squares = torch.stack(list(accumulate(stretches))).abs().square()
    return ((squares.sum(0) - squares[-1] / 2) / STRETCHES).sqrt().nan_to_num(0, 0)


def lost_to_bias(terms: Tensor, dim: Any, counts: Tensor, eps: float) -> Tensor:
    """What the terms lose to a partial sum's last place, where that is more than chance. In roundings."""
    ulp = eps * 2.0 ** (terms.sum(dim, True).frexp().exponent - 1).double()
    lost = [((terms / step).round() * step - terms).sum(dim, True).abs() for step in (ulp, ulp / 2, ulp / 4)]
    most = torch.stack(lost).nan_to_num(0, 0).amax(0)
    return most * (most > ulp * counts.view_as(ulp).sqrt()) / eps
