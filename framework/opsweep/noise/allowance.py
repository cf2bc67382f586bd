"""What a sound kernel is allowed, worked out only for the outputs that fail the plain check."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsweep.noise.spread import Spread, sample
from opsweep.noise.survey import Precision, Survey
from opsweep.noise.ties import choices_of, following, shown_part, valid_choice


class Allowance(NamedTuple):
    expected: Tensor
    """The reference's output, with the kernel's choice among ties."""
    noise: Tensor | None = None
    overall: float = 0.0
    """How much more the mean excess may be."""
    rough: bool = False
    """The reference's steps could not be seen."""

    @property
    def is_blind(self) -> bool:
        """Whether the noise is as large as the result, so that next to anything would pass."""
        if self.noise is None or not self.expected.is_floating_point():
            return False
        sizes = sample(self.expected).abs()
        ratios = (sizes / sample(self.noise))[sizes.isfinite() & (sizes != 0)]
        return len(ratios) >= 16 and bool(ratios.mean() < 1)


def allowances(
    reference: Callable[..., list[Tensor]],
    inputs: Sequence[Tensor],
    expected: Sequence[Tensor],
    actual: Sequence[Tensor],
    precisions: tuple[Sequence[Precision], Sequence[Precision | None], Precision],
    passes: Callable[[int, Allowance], bool],
) -> list[Allowance]:
    """For each output, the first allowance with which it `passes`, or else the last.

    `precisions` holds each input's, each output's (None where no noise is allowed for), and the
    arithmetic's.
    """
    stored, delivered, inside = precisions
    reference, expected = with_kernels_ties(reference, inputs, expected, actual, stored, inside)
    found = [Allowance(each) for each in expected]
    failing = [at for at, each in enumerate(delivered) if each and not passes(at, found[at])]
    if not failing:
        return found
    pairs = zip(delivered, expected, strict=True)
    formats = [each if each and output.is_floating_point() else inside for each, output in pairs]
    spread = Spread(reference, inputs, expected, Survey(stored, formats, inside))

    def settle(outputs: list[int], precision: Precision) -> None:
        for estimate in spread.estimates(precision):
            for at in outputs:
                found[at] = Allowance(expected[at], *estimate[at], spread.rough)
            if not (outputs := [at for at in outputs if not passes(at, found[at])]):
                return

    for precision in dict.fromkeys(delivered[at] or inside for at in failing):
        settle([at for at in failing if delivered[at] == precision], precision)
    # A kernel that loses the whole result to 16-bit steps is not sound, unless float32 loses it too.
    blind = {at: found[at] for at in failing if found[at].is_blind and max(stored) > inside}
    if blind:
        settle(list(blind), inside)
    return [blind.get(at, each) if each.is_blind else each for at, each in enumerate(found)]


def with_kernels_ties(
    reference: Callable[..., list[Tensor]],
    inputs: Sequence[Tensor],
    expected: Sequence[Tensor],
    actual: Sequence[Tensor],
    stored: Sequence[Precision],
    inside: Precision,
) -> tuple[Callable[..., list[Tensor]], Sequence[Tensor]]:
    """The reference and its outputs, making the kernel's choices wherever those are as good as its own."""
    differing = [
        (ours, theirs.long())
        for ours, theirs in zip(expected, actual, strict=True)
        if not (
            ours.is_floating_point() or theirs.is_floating_point() or torch.equal(ours.long(), theirs.long())
        )
    ]
    forced: dict[int, Tensor] = {}
    for number, choice in enumerate(choices_of(reference, inputs) if differing else ()):

        def scores(*tensors: Any, number: int = number) -> list[Tensor]:
            return [choices_of(reference, tensors)[number].scores]

        for ours, theirs in differing:
            if (part := shown_part(choice, ours)) is not None:
                spread = Spread(scores, inputs, [choice.scores], Survey(stored, [inside], inside))
                estimates = [] if spread.rough else list(spread.estimates(max(stored)))
                noise = estimates[-1][0][0] if estimates else torch.zeros(choice.scores.shape)
                forced[number] = valid_choice(choice, part, theirs.reshape(part.shape), noise)
    if not forced:
        return reference, expected
    reference = following(reference, forced)
    return reference, reference(*inputs)
