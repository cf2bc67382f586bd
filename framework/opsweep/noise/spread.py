"""Runs of a reference with an error of the size of a rounding after each step, and how far they spread."""

import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opsweep.noise.steps import Steps, floats_in, name_of
from opsweep.noise.survey import OSCILLATING, RESCALING, Precision, Survey, is_wide, norm, run_plainly

# The spread of the error, in eps: of storing a value, of arithmetic, of a library's function, of a series.
STORING, ARITHMETIC, FUNCTION, SERIES = 0.29, 0.25, 1.0, 2.5
BASIC = re.compile("add|sub|mul|div|reciprocal|r?sqrt|clone|_to_copy")
SUMMED = re.compile("special_.*|.*gamma.*|i0|erf_?inv|bessel.*|zeta")
# A unit of the budget, in standard deviations. An element may be off by two units, and the mean by a fifth.
UNIT = 6.0
# After so many runs the result is judged, against this share of the noise: few runs may overstate it.
RUNS = {3: 0.6, 6: 0.8, 12: 1.0}
# Further runs have errors so many times larger, to find the elements that lie near a jump or a corner.
PROBE, PROBES = 16.0, 4
POOL = 2**22


@cache
def normal_pool() -> Tensor:
    """Drawing numbers takes longer than most steps do, so runs share these, each from other places."""
    generator = torch.Generator().manual_seed(0)
    return torch.randn(POOL, generator=generator, dtype=torch.float32, device="cpu").double()


class Noise:
    def __init__(self, seed: int, gain: float) -> None:
        self.random, self.gain, self.pool = random.Random(seed), gain, normal_pool()

    def draw(self, shape: Any) -> Tensor:
        count = math.prod(shape)
        if count > POOL // 4:
            generator = torch.Generator().manual_seed(self.random.getrandbits(32))
            return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu").double()
        return self.pool.narrow(0, int(self.random.random() * (POOL - count)), count).view(shape)

    def factor(self, shape: Any, share: float) -> Tensor:
        """Times this, zeros and infinities stay as they are, and no sign changes."""
        factor = self.draw(shape).mul(share * self.gain).add_(1)
        return factor.clamp_(min=2**-10) if abs(share * self.gain) > 0.1 else factor

    def scaled(self, value: Any, share: float) -> Any:
        if isinstance(value, Tensor):
            return (value * self.factor(value.shape, share)).to(value.dtype)
        return value * self.factor((), share).item()

    def shifted(self, value: Any, share: float) -> Any:
        """Small elements are off by as much as typical ones."""
        if not is_wide(value):
            return value
        copy, sizes = value.clone(), value.abs().nan_to_num(0, 0)
        self.add(copy, sizes + norm(sizes), share)
        return copy

    def add(self, tensor: Tensor, spread: Tensor, share: float) -> None:
        tensor.addcmul_(self.draw(tensor.shape), spread, value=share * self.gain)


@cache
def own_error(kind: str, name: str) -> float:
    if kind != "pointwise" or BASIC.fullmatch(name):
        return 1.5 * ARITHMETIC  # A kernel's steps are not quite the reference's, and a quotient may be two.
    return SERIES if SUMMED.fullmatch(name) else FUNCTION


class Disturbed(Steps):
    """`output` is the precision of the outputs that are judged. Few steps are stored in a coarser one."""

    def __init__(self, survey: Survey, output: Precision, noise: Noise) -> None:
        super().__init__()
        self.inside, self.output, self.noise = survey.inside, output, noise
        self.surveyed = iter(survey.steps)
        self.alone = not any(each.read and not each.exact for each in survey.steps)

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        step, noise, args = next(self.surveyed, None), self.noise, list(args)
        if step is None or step.op is not op:  # The noise has sent the reference down another branch.
            return op(*args, **kwargs)
        stored = step.precision if step.forced >= step.precision.eps else min(step.precision, self.output)
        name = name_of(op)
        arithmetic = own_error(kind, name) * self.inside.eps
        storing = STORING * stored.eps if stored.eps > self.inside.eps and not step.carried else 0.0
        for at, precision in step.operands.items():
            if precision > self.inside:
                args[at] = noise.scaled(args[at], STORING * max(min(precision, self.output), self.inside).eps)
            elif not (self.alone and RESCALING.fullmatch(name)):
                args[at] = noise.scaled(
                    args[at], (FUNCTION if OSCILLATING.fullmatch(name) else STORING) * self.inside.eps
                )
        if kind == "opaque":
            share = math.hypot(arithmetic * step.length**0.5, storing)
            # An exact result is copied from the first operand, at places that the others may decide.
            kept = 1 if step.exact and len(floats_in(*args)) > 1 else 0
            args[kept:] = [noise.shifted(each, share) for each in args[kept:]]
            kwargs = {name: noise.shifted(each, share) for name, each in kwargs.items()}
        result = op(*args, **kwargs)
        for at, each in enumerate(filter(is_wide, floats_in(result))):
            if step.spread:
                noise.add(each, step.spread[at], ARITHMETIC * self.inside.eps)
            if step.terms and storing and (step.scaled or kind == "opaque"):
                noise.add(each, step.terms[at], storing)
            if step.exact or not (step.read or kind == "product"):
                continue
            share = math.hypot(arithmetic, storing)
            each.mul_(noise.factor(each.shape, share * step.length**0.5 if kind == "product" else share))
            if step.underflows:
                # Below float32's normal range, many devices flush to zero.
                lost = stored.tiny * (1 if stored.tiny <= self.inside.tiny else stored.eps)
                noise.add(each, each.abs().clamp_(max=lost).nan_to_num_(0), STORING)
        return result


class Spread:
    """How a reference's outputs spread. If its steps can't be seen, only its ends are disturbed."""

    def __init__(
        self,
        function: Callable[..., list[Tensor]],
        inputs: Sequence[Tensor],
        expected: Sequence[Tensor],
        survey: Survey,
    ) -> None:
        self.function, self.inputs, self.survey = function, inputs, survey
        self.clean = attempt(lambda: survey.run(function, inputs), expected)
        self.opaque = self.clean is None or not all(map(mostly_equal, self.clean, expected))
        if self.opaque:
            self.clean = attempt(lambda: run_plainly(function, inputs, nullcontext()), expected)
        # A reference that gives something else each time would excuse anything.
        if self.clean and not all(map(mostly_equal, self.clean, expected)):
            self.clean = None
        self.rough = self.opaque or survey.left_torch

    @property
    def is_zero(self) -> bool:
        """Whether nothing rounds but the last step."""
        rounds = (
            each.spread or each.length > 1 or (each.read and not each.exact) or each.operands
            for each in self.survey.steps
        )
        return self.clean is None or not (self.rough or any(rounds))

    def deviations(self, output: Precision, seed: int, gain: float) -> list[Tensor] | None:
        """How far each element is off in one run. None if the noise made the reference raise."""
        assert self.clean is not None
        noise, inputs, inside = Noise(seed, gain), self.inputs, self.survey.inside
        length = max(size for each in inputs for size in (1, *each.shape))

        def share(precision: Precision) -> float:
            storing = STORING * min(precision, output).eps
            return math.hypot(FUNCTION * inside.eps * (1 + length / 6) ** 0.5, storing)

        if self.rough:
            pairs = zip(inputs, self.survey.precisions, strict=True)
            inputs = [
                noise.scaled(each, share(precision)) if is_wide(each) else each for each, precision in pairs
            ]
        mode = nullcontext() if self.opaque else Disturbed(self.survey, output, noise)
        if (outputs := attempt(lambda: run_plainly(self.function, inputs, mode), self.clean)) is None:
            return None
        found = [got.double() - clean.double() for got, clean in zip(outputs, self.clean, strict=True)]
        for deviation, clean in zip(found, self.clean, strict=True):
            if self.rough and is_wide(clean):
                sizes = clean.abs().nan_to_num(0, 0)
                noise.add(deviation, sizes + sizes.median(), share(max(self.survey.precisions)))
        return [each.abs_().nan_to_num_(0, 0) for each in found]

    def estimates(self, output: Precision) -> Iterator[list[tuple[Tensor, float]]]:
        """Better and better estimates. Each gives each output's noise, and what to add to its mean limit."""
        if self.clean is None or self.is_zero:
            return
        tallies = [Tally(each, output.eps) for each in self.clean]
        for seed in range(max(RUNS)):
            for tally, deviation in zip(tallies, self.deviations(output, seed, 1.0) or (), strict=False):
                tally.add(deviation)
            if seed + 1 in RUNS and len(tallies[0].samples) > 1:
                yield [each.estimate(RUNS[seed + 1]) for each in tallies]
        if len(tallies[0].samples) < 2:
            return
        for seed in range(2 * PROBES):
            found = self.deviations(output, max(RUNS) + seed // 2, PROBE if seed % 2 else -PROBE)
            for tally, deviation in zip(tallies, found or (), strict=False):
                tally.add_probe(deviation)
        yield [each.estimate(1.0) for each in tallies]


class Tally:
    """How far the runs have moved each element of one output, whose format has this `eps`."""

    def __init__(self, clean: Tensor, eps: float) -> None:
        self.clean, self.eps = clean, eps
        self.norm, self.peak, self.jump = (torch.zeros_like(clean, dtype=torch.float64) for _ in range(3))
        self.flat = torch.zeros_like(clean, dtype=torch.bool)
        self.samples: list[Tensor] = []

    def add(self, deviation: Tensor) -> None:
        self.norm, self.peak = self.norm.hypot(deviation), self.peak.maximum(deviation)
        self.flat |= deviation == 0
        self.samples.append(sample(deviation))

    def add_probe(self, deviation: Tensor) -> None:
        """An element that stood still, or now moves out of all proportion, is near a jump or a corner."""
        sudden = deviation > PROBE * UNIT * self.norm / len(self.samples) ** 0.5
        shorter = sudden & ((self.jump == 0) | (deviation < self.jump))
        if self.clean.is_floating_point():
            self.jump = torch.where(
                self.flat, self.jump.maximum(deviation), deviation.where(shorter, self.jump)
            )
        else:
            self.jump = deviation.where(shorter, self.jump)

    def estimate(self, share: float) -> tuple[Tensor, float]:
        if not self.clean.is_floating_point():
            return self.peak.maximum(self.jump), 0.0
        smooth = self.norm * (share * UNIT / len(self.samples) ** 0.5)
        noise, ulp, count = (
            sample(smooth),
            sample(self.clean).abs() * self.eps / 2,
            max(self.clean.numel(), 1),
        )
        # The mean limit allows for chance as if elements were independent, and as large as one may be. The
        # runs show how much the mean really varies: less, or more where a row shares one error.
        means = torch.stack([(each / noise.maximum(ulp)).nan_to_num(0, 0).mean() for each in self.samples])
        chance = (noise > ulp).double().mean() * (2 / count**0.5 - 1 / count)
        return smooth.maximum(self.jump), (share * UNIT * means.std() - chance).nan_to_num(0).item()


def sample(tensor: Tensor) -> Tensor:
    return tensor.flatten()[:: tensor.numel() // 4096 | 1].clone()


def attempt(run: Callable[[], list[Tensor]], like: Sequence[Tensor]) -> list[Tensor] | None:
    try:
        outputs = [each.detach() for each in run()]
    except Exception:
        return None
    return outputs if [each.shape for each in outputs] == [each.shape for each in like] else None


def mostly_equal(ours: Tensor, theirs: Tensor) -> bool:
    ours, theirs = ours.double(), theirs.double()
    tolerance = 1e-4 * theirs.abs().nan_to_num(0, 0).mean().nan_to_num(0, 0).item() + 1e-12
    return bool(10 * (~ours.isclose(theirs, 1e-4, tolerance, equal_nan=True)).sum() <= ours.numel())
