"""What a sound kernel is allowed, worked out only for the outputs that fail the plain check."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsweep.noise.spread import Spread, gain_of, sample
from opsweep.noise.survey import Precision, Survey, norm
from opsweep.noise.ties import choices_of, following, shown_part, tie_ceiling, valid_choice

# As a share of an element's size plus the output's typical size. An element may be off by twice that.
CEILING = 1 / 8
# A kernel may round so many constants that the reference doesn't show. No slighter gain counts by itself.
CONSTANTS, SLIGHT_GAIN = 3, 2**-8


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
    loose: bool = False
    """The result is far off, by no more than stored steps can explain: a fault can't be told from them."""
    gain: float = 0.0
    """By how much the output is too large as a whole, where rounding doesn't explain that."""

    @property
    def is_blind(self) -> bool:
        """Whether the noise is as large as the result, so that next to anything would pass."""
        if self.noise is None or not self.expected.is_floating_point():
            return False
        sizes = sample(self.expected).abs()
        return not (sizes / sample(self.noise))[sizes.isfinite() & (sizes != 0)].mean() >= 1


def under_ceiling(
    allowed: Allowance, actual: Tensor, coarsest: Precision, unstored: Callable[[], Tensor] | None
) -> Allowance:
    """Stored steps excuse only so much. `unstored` gives float32's noise, which is allowed in any case.

    It is None where the reference has a jump, which may rightly move an element by any amount.
    """
    expected, noise = allowed.expected.double(), allowed.noise
    assert noise is not None
    errors = (actual.double() - expected).abs_().nan_to_num_(0, 0)
    if not allowed.expected.is_floating_point():
        return allowed._replace(loose=20 * int(errors.count_nonzero()) > errors.numel())
    sizes = expected.abs().nan_to_num_(0, 0)
    size, count = max(norm(sizes), coarsest.tiny), sizes.numel()
    most = (sizes + size) * CEILING
    past = int(((errors > 2 * most) & (noise > most)).sum())
    typical = sample(errors).median().item() / size
    too_far = past > 1 + count // 100 or typical > max(CEILING / 2, 8 * coarsest.eps)
    # A few elements may all be small by chance.
    if not (too_far and unstored and sizes.count_nonzero() >= 16):
        return allowed._replace(loose=past > 1 + count // 1000 or typical > 4 * coarsest.eps)
    least = Allowance(allowed.expected, unstored(), capped=True)
    return allowed._replace(loose=True) if least.is_blind else least


def allowances(
    reference: Callable[..., list[Tensor]],
    inputs: Sequence[Tensor],
    expected: Sequence[Tensor],
    actual: Sequence[Tensor],
    precisions: tuple[Sequence[Precision], Sequence[Precision | None], Precision],
    passes: Callable[[int, Allowance], bool],
    hardware: Callable[..., Any] | None = None,
) -> list[Allowance]:
    """For each output, the first allowance with which it `passes`, or else the last.

    `precisions` holds each input's, each output's (None where no noise is allowed for), and the
    arithmetic's. `hardware` is a backend's `hardware_step`.
    """
    stored, delivered, inside = precisions
    reference, expected = with_kernels_ties(reference, inputs, expected, actual, stored, inside)
    found = [Allowance(each) for each in expected]
    failing = [at for at, each in enumerate(delivered) if each and not passes(at, found[at])]
    if not failing:
        return found
    pairs = zip(delivered, expected, strict=True)
    formats = [each if each and output.is_floating_point() else inside for each, output in pairs]
    spread = Spread(reference, inputs, expected, Survey(stored, formats, inside), hardware)

    is_smooth = spread.rough or not spread.survey.jumps
    for precision in dict.fromkeys(delivered[at] or inside for at in failing):
        outputs = [at for at in failing if delivered[at] == precision]
        for estimates in spread.estimates(precision):
            for at in outputs:
                found[at] = Allowance(expected[at], estimates[at].noise, estimates[at].overall, spread.rough)
                gain = gain_of(sample(actual[at]) - sample(expected[at]), sample(expected[at])).item()
                limit = estimates[at].gain + max(CONSTANTS * precision.eps, SLIGHT_GAIN)
                if is_smooth and limit < min(abs(gain), 0.5) and passes(at, found[at]):
                    found[at] = Allowance(expected[at], gain=gain)
            if not (outputs := [at for at in outputs if not passes(at, found[at])]):
                break
    for at in failing if max(stored) > inside else ():
        if found[at].noise is not None and passes(at, found[at]):
            unstored = partial(spread.best, None, at) if is_smooth else None
            found[at] = under_ceiling(found[at], actual[at], max(*stored, formats[at]), unstored)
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
                noise = torch.zeros(choice.scores.shape) if spread.rough else spread.best(max(stored), 0)
                if max(stored) > inside:
                    noise = noise.minimum(tie_ceiling(choice, max(stored)))
                forced[number] = valid_choice(choice, part, theirs.reshape(part.shape), noise)
    if not forced:
        return reference, expected
    reference = following(reference, forced)
    return reference, reference(*inputs)
