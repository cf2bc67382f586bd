"""How far a reference's outputs spread over runs that are disturbed as rounding would disturb them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsweep.comparison.specification import independent
from opsweep.noise.disturbance import FUNCTION, STORING, Disturbed, Noise
from opsweep.noise.survey import Precision, Survey, is_wide, norm, run_plainly

# A unit of the budget, in standard deviations. An element may be off by two units, and the mean by a fifth.
UNIT = 6.0
# After so many runs the result is judged, against this share of the noise: few runs may overstate it.
RUNS = {3: 0.6, 6: 0.8, 12: 1.0}
# Further runs have errors so many times larger, to find the elements that lie near a jump or a corner.
PROBE, PROBES = 16.0, 4


class Unrepeatable(ValueError):
    """Such a reference would excuse anything."""


class Estimate(NamedTuple):
    noise: Tensor
    overall: float = 0.0
    """What to add to the limit on the mean excess."""
    gain: float = math.inf
    """By how much rounding can make the output too large or too small as a whole."""


class Spread:
    """How a reference's outputs spread. If its steps can't be seen, only its ends are disturbed."""

    def __init__(
        self,
        function: Callable[..., list[Tensor]],
        inputs: Sequence[Tensor],
        expected: Sequence[Tensor],
        survey: Survey,
        hardware: Callable[..., Any] | None = None,
    ) -> None:
        self.function, self.inputs, self.survey, self.hardware = function, inputs, survey, hardware
        self.shapes = [each.shape for each in expected]
        self.clean = attempt(lambda: survey.run(function, inputs), expected)
        self.opaque, self.rough = self.clean is None, survey.left_torch
        if self.clean and not all(map(mostly_equal, self.clean, expected)):
            # Where terms cancel, the steps and the whole differ by a small part of what float32 would lose.
            moved = self.deviations(None, 1, 1.0)
            self.opaque = not moved or not all(map(mostly_equal, self.clean, expected, moved))
        if self.opaque:
            self.clean, self.rough = (
                attempt(lambda: run_plainly(function, inputs, nullcontext()), expected),
                True,
            )
            if self.clean and not all(map(mostly_equal, self.clean, expected)):
                raise Unrepeatable(
                    "`reference` gives another result each time; draw its random numbers in `inputs`"
                )

    @property
    def is_zero(self) -> bool:
        """Whether nothing rounds but the last step."""
        rounds = (
            each.spread
            or each.length > 1
            or each.kind == "pick"
            or (each.read and not each.exact)
            or each.operands
            for each in self.survey.steps
        )
        return self.clean is None or not (self.rough or self.hardware or any(rounds))

    def deviations(self, output: Precision | None, seed: int, gain: float) -> list[Tensor] | None:
        """How far each element is off in one run. None if the noise made the reference raise."""
        assert self.clean is not None
        noise = Noise(seed, gain, alike=self.survey.repeats and seed % 2 == 0)
        inputs, inside = self.inputs, self.survey.inside
        length = max(size for each in inputs for size in (1, *each.shape))

        def share(precision: Precision) -> float:
            storing = STORING * min(precision, output or inside).eps
            return math.hypot(FUNCTION * inside.eps * (1 + length / 6) ** 0.5, storing)

        if self.rough:
            pairs = zip(inputs, self.survey.precisions, strict=True)
            inputs = [
                noise.scaled(each, share(precision)) if is_wide(each) else each for each, precision in pairs
            ]
        mode = nullcontext() if self.opaque else Disturbed(self.survey, output, noise, self.hardware)
        if (outputs := attempt(lambda: run_plainly(self.function, inputs, mode), self.clean)) is None:
            return None
        found = [got.double() - clean.double() for got, clean in zip(outputs, self.clean, strict=True)]
        for deviation, clean in zip(found, self.clean, strict=True):
            if self.rough and is_wide(clean):
                sizes = clean.abs().nan_to_num(0, 0)
                noise.add(deviation, sizes + sizes.median(), share(max(self.survey.precisions)))
        return [each.nan_to_num_(0, 0, 0) for each in found]

    def estimates(self, output: Precision | None) -> Iterator[list[Estimate]]:
        """Better and better estimates, for each output."""
        if self.clean is None or self.is_zero:
            return
        reach = 0.0
        if self.survey.saturates:  # Its weights may pick any value of an input.
            sizes = (each.abs().nan_to_num(0, 0).max().item() for each in self.inputs if is_wide(each))
            reach = max(sizes, default=self.survey.largest)
        eps, jumps = (output or self.survey.inside).eps, self.survey.jumps or self.rough
        tallies = [Tally(each, eps, jumps, reach) for each in self.clean]
        for seed in range(max(RUNS)):
            for tally, deviation in zip(tallies, self.deviations(output, seed, 1.0) or (), strict=False):
                tally.add(deviation)
            if seed + 1 in RUNS and len(tallies[0].samples) > 1:
                yield [each.estimate(RUNS[seed + 1]) for each in tallies]
        if len(tallies[0].samples) < 2 or not any(each.needs_probes for each in tallies):
            return
        for seed in range(2 * PROBES):
            found = self.deviations(output, max(RUNS) + seed // 2, PROBE if seed % 2 else -PROBE)
            for tally, deviation in zip(tallies, found or (), strict=False):
                tally.add_probe(deviation)
        yield [each.estimate(1.0) for each in tallies]

    def best(self, output: Precision | None, at: int) -> Tensor:
        """The best estimate of one output's noise."""
        noise = torch.zeros(self.shapes[at])
        for estimates in self.estimates(output):
            noise = estimates[at].noise
        return noise


class Tally:
    """How far the runs have moved each element of one output, whose format has this `eps`.

    Where a softmax saturates, `reach` is the largest input.
    """

    def __init__(self, clean: Tensor, eps: float, jumps: bool, reach: float) -> None:
        self.clean, self.eps, self.jumps, self.reach = clean, eps, jumps, reach
        self.squares, self.peak, self.jump = (torch.zeros_like(clean, dtype=torch.float64) for _ in range(3))
        self.least = torch.full_like(self.squares, math.inf)
        self.samples: list[Tensor] = []

    def add(self, deviation: Tensor) -> None:
        self.samples.append(sample(deviation))
        self.squares.addcmul_(deviation, deviation)
        self.least.clamp_(max=deviation.abs_())
        if not self.clean.is_floating_point():
            self.peak.clamp_(min=deviation)

    def smooth(self, share: float) -> Tensor:
        """A square that overflows must not excuse everything."""
        return self.squares.sqrt().nan_to_num_(0, 0).mul_(share * UNIT / len(self.samples) ** 0.5)

    @property
    def needs_probes(self) -> bool:
        return self.jumps or not self.least.all()

    def add_probe(self, deviation: Tensor) -> None:
        """An element that stood still, or now moves out of all proportion, is near a jump or a corner."""
        deviation = deviation.abs()
        shorter = (deviation > self.smooth(PROBE)) & ((self.jump == 0) | (deviation < self.jump))
        if self.jumps:
            self.jump = deviation.where(shorter, self.jump)
        if self.clean.is_floating_point():
            self.peak = self.peak.maximum(deviation.where(self.least == 0, 0))

    def estimate(self, share: float) -> Estimate:
        if not self.clean.is_floating_point():
            return Estimate(self.peak.maximum(self.jump))
        whole, count = self.smooth(share).clamp_(min=self.jump).clamp_(min=self.peak), independent(self.clean)
        if self.reach:  # No run says where an element lands that is off by its own size.
            sizes = self.clean.double().abs().nan_to_num_(0, 0)
            whole = whole.where(whole <= sizes, whole.clamp(min=max(self.reach, sizes.max().item())))
        noise, clean, runs = sample(whole), sample(self.clean), torch.stack(self.samples)
        ulp = clean.abs() * self.eps / 2
        # The mean limit allows for chance as if elements were independent, and as large as one may be. The
        # runs show how much the mean really varies: less, or more where a row shares one error.
        means = (runs.abs() / noise.maximum(ulp)).nan_to_num(0, 0).mean(1)
        chance = (noise > ulp).double().mean() * (2 / count**0.5 - 1 / count)
        more = (share * UNIT * means.std() - chance).nan_to_num(0).item()
        gain = 2 * share * UNIT * norm(gain_of(runs, clean)) if clean.any() else math.inf
        return Estimate(whole, more, gain)


def gain_of(errors: Tensor, values: Tensor) -> Tensor:
    """The share of the values that their errors come closest to being."""
    values = values.nan_to_num(0, 0, 0)
    return ((errors * values).nan_to_num(0, 0, 0).sum(-1) / values.square().sum()).nan_to_num(0, 0, 0)


def sample(tensor: Tensor) -> Tensor:
    return tensor.flatten()[:: tensor.numel() // 4096 | 1].to(torch.float64, copy=True)


def attempt(run: Callable[[], list[Tensor]], like: Sequence[Tensor]) -> list[Tensor] | None:
    try:
        outputs = [each.detach() for each in run()]
    except Exception:
        return None
    return outputs if [each.shape for each in outputs] == [each.shape for each in like] else None


def mostly_equal(ours: Tensor, theirs: Tensor, moved: Tensor | None = None) -> bool:
    ours, theirs = sample(ours), sample(theirs)
    tolerance = 1e-4 * theirs.abs().nan_to_num(0, 0).mean().nan_to_num(0, 0).item() + 1e-12
    tolerance += 0 if moved is None else 1e-4 * norm(sample(moved))
    return bool(10 * (~ours.isclose(theirs, 1e-4, tolerance, equal_nan=True)).sum() <= ours.numel())
