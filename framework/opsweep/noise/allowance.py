"""What a sound kernel is allowed, worked out only for the outputs that fail the plain check."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsweep.noise.spread import Spread, sample
from opsweep.noise.survey import Precision, Survey, norm
from opsweep.noise.ties import choices_of, following, shown_part, valid_choice

# As a share of an element's size plus the output's typical size. An element may be off by twice that.
CEILING = 1 / 8


class Allowance(NamedTuple):
    expected: Tensor
    """The reference's output, with the kernel's choice among ties."""
    noise: Tensor | None = None
    overall: float = 0.0
    """How much more the mean excess may be."""
    rough: bool = False
    """The reference's steps could not be seen."""
    capped: bool = False
    """Storing the reference's steps would lose more than any sound kernel does."""

    @property
    def is_blind(self) -> bool:
        """Whether the noise is as large as the result, so that next to anything would pass."""
        if self.noise is None or not self.expected.is_floating_point():
            return False
        sizes = sample(self.expected).abs()
        return bool((sizes / sample(self.noise))[sizes.isfinite() & (sizes != 0)].mean() < 1)


def ceiling(actual: Tensor, expected: Tensor) -> Tensor | None:
    """The most noise that stored steps excuse. None for a few elements, which may all be small by chance.

    None too where the result keeps to it, but for one element and one more in each thousand.
    """
    sizes = expected.double().abs().nan_to_num(0, 0)
    if not expected.is_floating_point() or sizes.count_nonzero() < 16:
        return None
    most = (sizes + norm(sizes)) * CEILING
    past = int(((actual.double() - expected).abs() > 2 * most).sum())
    return most if past > 1 + expected.numel() // 1000 else None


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

    # A jump may rightly move an element by any amount.
    is_stored = max(stored) > inside and not (spread.survey.jumps and not spread.rough)
    ceilings = {at: ceiling(actual[at], expected[at]) if is_stored else None for at in failing}
    uncapped: dict[int, Allowance] = {}

    def settle(outputs: list[int], precision: Precision) -> None:
        for estimate in spread.estimates(precision):
            for at in outputs:
                found[at] = uncapped[at] = Allowance(expected[at], *estimate[at], spread.rough)
                noise, most = estimate[at][0], ceilings[at]
                if most is not None and (noise > most).any():
                    found[at] = found[at]._replace(noise=noise.minimum(most), capped=True)
            if not (outputs := [at for at in outputs if not passes(at, found[at])]):
                return
        # What float32 itself loses is allowed in any case. If that is all there is, so is the rest.
        outputs = [at for at in outputs if found[at].capped]
        for estimate in spread.estimates(precision, stored=False) if outputs else ():
            for at in outputs:
                noise = estimate[at][0]
                is_blind = Allowance(expected[at], noise).is_blind
                found[at] = (
                    uncapped[at] if is_blind else found[at]._replace(noise=noise.clamp(min=found[at].noise))
                )

    for precision in dict.fromkeys(delivered[at] or inside for at in failing):
        settle([at for at in failing if delivered[at] == precision], precision)
    return found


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
