"""Where a reference sorts or picks among equal values, any choice is right. So it follows the kernel's."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from opsweep.noise.steps import kind_of, name_of
from opsweep.noise.survey import Precision, norm

CHOOSING = re.compile("(arg|cum)?(max|min)|kthvalue|median|mode|sort|topk|max_pool.d_with_indices")


class Choice(NamedTuple):
    """`indices` pick from `scores` along `dim`, and have as many dimensions."""

    scores: Tensor
    indices: Tensor
    dim: int
    ordered: bool
    reach: Callable[[Tensor], Tensor] | None
    """Where each place picks by itself, as in a scan or a pool: which of these indices it can pick."""


class Choices(TorchDispatchMode):
    """Lists a reference's choices. Those that `forced` has, by their number, get these indices instead."""

    def __init__(self, forced: dict[int, Tensor]) -> None:
        super().__init__()
        self.forced = forced
        self.made: list[Choice] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kind_of(op) == "implicit":  # Without autograd, as under inference_mode, `argsort` arrives whole.
            with self:
                return op.decompose(*args, **kwargs or {})
        result, name = op(*args, **kwargs or {}), name_of(op)
        if not CHOOSING.fullmatch(name) or not (name.startswith("arg") or isinstance(result, tuple)):
            return result
        names = [each.name for each in op._schema.arguments]
        given = {each.name: each.default_value for each in op._schema.arguments}
        given |= dict(zip(names, args, strict=False)) | (kwargs or {})
        if given.get("stable") or not args[0].ndim or not args[0].numel():
            return result
        scores, dim, reach = choice_problem(op, given)
        indices = result[1] if isinstance(result, tuple) else result
        shape = (*scores.shape[:dim], -1, *scores.shape[dim + 1 :])
        chosen = self.forced.get(len(self.made), indices.reshape(shape))
        self.made.append(Choice(scores, chosen.clone(), dim, given.get("sorted", True), reach))
        if len(self.made) - 1 not in self.forced:
            return result
        values, indices = (
            scores.gather(dim, chosen).reshape(indices.shape),
            chosen.reshape(indices.shape).clone(),
        )
        return (values, indices) if isinstance(result, tuple) else indices


def choice_problem(op: Any, given: dict[str, Any]) -> tuple[Tensor, int, Callable[[Tensor], Tensor] | None]:
    """A choice's scores, its `dim` and its `reach`."""
    name, (values, *others) = name_of(op), given.values()
    if not name.startswith("max_pool"):
        if given["dim"] is None:
            return values.flatten(), 0, None
        dim = given["dim"] % values.ndim
        if name.startswith("cum"):
            return values, dim, lambda indices: indices < torch.ones_like(indices).cumsum(dim)
        return values, dim, None
    sizes = values.shape[-2 if "2d" in name else -3 :]

    def in_window(indices: Tensor) -> Tensor:
        """Pooling the coordinates gives each window's bounds."""
        inside = torch.ones_like(indices, dtype=torch.bool)
        for places in torch.meshgrid(*(torch.arange(size).double() for size in sizes), indexing="ij"):
            for signed in (places, -places):
                inside &= signed.flatten()[indices] <= op(signed[None], *others)[0].flatten()
        return inside

    return values.flatten(-len(sizes)), values.ndim - len(sizes), in_window


def choices_of(reference: Callable[..., list[Tensor]], inputs: Sequence[Tensor]) -> list[Choice]:
    with Choices({}) as choices:
        reference(*inputs)
    return choices.made


def shown_part(choice: Choice, output: Tensor) -> Tensor | None:
    """The indices that an output shows, if it shows this choice: all of them, or the first of each row."""
    count = output.numel() * choice.indices.shape[choice.dim] // max(choice.indices.numel(), 1)
    part = choice.indices.narrow(choice.dim, 0, min(count, choice.indices.shape[choice.dim]))
    return part if count and torch.equal(part.flatten(), output.flatten().long()) else None


def tie_ceiling(choice: Choice, stored: Precision) -> Tensor:
    """However much stored steps lose, scores that differ by half their spread, and by 4 ULP, are no tie."""
    scores = choice.scores.double().nan_to_num(math.nan, math.nan, math.nan)
    spread = norm((scores - scores.nanmean(choice.dim, True)).nan_to_num(0))
    return (2 * stored.eps * scores.abs().nan_to_num(0)).clamp(min=spread / 4)


def valid_choice(choice: Choice, ours: Tensor, theirs: Tensor, noise: Tensor) -> Tensor:
    """The choice with the kernel's indices where they are distinct, and as good within the noise."""
    scores, dim = choice.scores, choice.dim
    inside = theirs.clamp(0, scores.shape[dim] - 1)
    best, picked = scores.gather(dim, ours), scores.gather(dim, inside)
    slack = noise.gather(dim, ours) + noise.gather(dim, inside)
    if not choice.ordered:
        best, picked, slack = best.sort(dim).values, picked.sort(dim).values, slack.amax(dim, True)
    near = (best.double() - picked.double()).abs() < slack
    good = (inside == theirs) & ((best == picked) | near | (best.isnan() & picked.isnan()))
    if choice.reach:
        good &= choice.reach(inside)
    else:
        uses = torch.zeros_like(scores, dtype=torch.int64).scatter_add(dim, inside, torch.ones_like(inside))
        good &= uses.gather(dim, inside) == 1
    if not choice.ordered:
        good = good.all(dim, True)
    indices = choice.indices.clone()
    indices.narrow(dim, 0, ours.shape[dim]).copy_(inside.where(good, ours))
    return indices


def following(
    reference: Callable[..., list[Tensor]], forced: dict[int, Tensor]
) -> Callable[..., list[Tensor]]:
    def followed(*inputs: Tensor) -> list[Tensor]:
        with Choices(forced):
            return reference(*inputs)

    return followed
