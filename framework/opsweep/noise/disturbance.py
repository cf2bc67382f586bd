"""A run of a reference with an error of the size of a rounding after each step."""

import math
import random
import re
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opsweep.noise.steps import Steps, floats_in, name_of
from opsweep.noise.survey import OSCILLATING, RESCALING, Precision, Step, Survey, is_wide, norm

# The spread of the error, in eps: of storing a value, of arithmetic, of a library's function, of a series.
STORING, ARITHMETIC, FUNCTION, SERIES = 0.29, 0.25, 1.0, 2.5
# The spread of a sum's bias, as a share of its bound.
BIAS = 0.35
BASIC = re.compile("add|sub|mul|div|reciprocal|r?sqrt|clone|_to_copy")
SUMMED = re.compile("special_.*|.*gamma.*|i0|erf_?inv|bessel.*|zeta")
POOL = 2**22


@cache
def normal_pool() -> Tensor:
    """Drawing numbers takes longer than most steps do, so runs share these, each from other places."""
    generator = torch.Generator().manual_seed(0)
    return torch.randn(POOL, generator=generator, dtype=torch.float32, device="cpu").double()


class Noise:
    """Where it is `alike`, equal values get equal errors, as rounding gives them."""

    def __init__(self, seed: int, gain: float, alike: bool) -> None:
        self.seed, self.random, self.gain, self.alike = seed, random.Random(seed), gain, alike

    def normal(self, shape: Any) -> Tensor:
        count = math.prod(shape)
        if count > POOL // 4:
            generator = torch.Generator().manual_seed(self.random.getrandbits(32))
            return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu").double()
        return normal_pool().narrow(0, int(self.random.random() * (POOL - count)), count).view(shape)

    def single(self) -> float:
        return self.random.gauss(0, self.gain)

    def draw(self, values: Tensor) -> Tensor:
        """An error for each of the values, with a spread of one."""
        if not self.alike:
            return self.normal(values.shape)
        hashes = values.detach().abs().float().view(torch.int32).long() * (self.random.getrandbits(63) | 1)
        return hashes.add_(self.random.getrandbits(63)).sign_().double()

    def factor(self, values: Tensor, share: float) -> Tensor:
        """Times this, zeros and infinities stay as they are, and no sign changes."""
        factor = torch.rsub(self.draw(values), 1, alpha=-share * self.gain)
        return factor.clamp_(min=2**-10) if abs(share * self.gain) > 0.1 else factor

    def scaled(self, value: Any, share: float) -> Any:
        if isinstance(value, Tensor):
            return (value * self.factor(value, share)).to(value.dtype)
        return value * (1 + self.single() * share)

    def shifted(self, value: Any, share: float) -> Any:
        """Small elements are off by as much as typical ones."""
        if not is_wide(value):
            return value
        copy, sizes = value.clone(), value.abs().nan_to_num(0, 0)
        self.add(copy, sizes + norm(sizes), share)
        return copy

    def add(self, tensor: Tensor, spread: Tensor, share: float) -> None:
        tensor.addcmul_(self.draw(tensor), spread, value=share * self.gain)


@cache
def own_error(kind: str, name: str) -> float:
    if kind != "pointwise" or BASIC.fullmatch(name):
        return 1.5 * ARITHMETIC  # A kernel's steps are not quite the reference's, and a quotient may be two.
    return SERIES if SUMMED.fullmatch(name) else FUNCTION


class Disturbed(Steps):
    """`output` is the precision of the outputs that are judged. Few steps are stored in a coarser one.

    With None, no step is stored at all.
    """

    def __init__(self, survey: Survey, output: Precision | None, noise: Noise, hardware: Any = None) -> None:
        super().__init__()
        self.inside, self.noise, self.hardware = survey.inside, noise, hardware
        self.output, self.stores = output or survey.inside, output is not None
        self.surveyed = iter(survey.steps)
        self.alone = not any(each.read and not each.exact for each in survey.steps)

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        step = next(self.surveyed, None)
        if step is None or step.op is not op:  # The noise has sent the reference down another branch.
            return op(*args, **kwargs)
        if kind == "pick":
            return self.pick(op, args, kwargs)
        forced = self.stores and step.forced >= step.precision.eps
        stored = step.precision if forced else min(step.precision, self.output)
        storing = STORING * stored.eps if stored.eps > self.inside.eps and not step.carried else 0.0
        arithmetic = own_error(kind, name_of(op)) * self.inside.eps
        args = [self.operand(step, at, each) if at in step.operands else each for at, each in enumerate(args)]
        if kind == "opaque" and step.length > 1:
            share = math.hypot(arithmetic * step.length**0.5, storing)
            # An exact result is copied from the first operand, at places that the others may decide.
            kept = 1 if step.exact and len(floats_in(*args)) > 1 else 0
            args[kept:] = [self.noise.shifted(each, share) for each in args[kept:]]
            kwargs = {name: self.noise.shifted(each, share) for name, each in kwargs.items()}
        result = self.hardware(op, args, kwargs, self.noise) if self.hardware else op(*args, **kwargs)
        for at, each in enumerate(filter(is_wide, floats_in(result))):
            # The later elements of a scan inherit the error of the earlier ones.
            is_scan = name_of(op) in ("cumsum", "cumprod") and each.ndim > 0
            ends = each.narrow(args[1], -1, 1) if is_scan else each
            if step.spread:
                errors = self.noise.draw(ends)
                # For a single sum, or a last step, errors of one size give the spread in the fewest runs.
                if each.numel() == 1 or not (step.read or is_scan):
                    errors = errors.sign()
                each.addcmul_(errors, step.spread[at], value=ARITHMETIC * self.inside.eps * self.noise.gain)
            if step.bias:
                each.add_(step.bias[at], alpha=BIAS * self.inside.eps * self.noise.single())
            if step.terms and storing and (step.scaled or kind == "opaque"):
                self.noise.add(each, step.terms[at], storing)
            if kind == "product" and not step.exact:
                each.mul_(self.noise.factor(ends, math.hypot(arithmetic, storing) * step.length**0.5))
            elif step.read and not step.exact:
                each.mul_(self.noise.factor(each, math.hypot(arithmetic, storing)))
            if step.underflows and (step.read or kind == "product"):
                # Below float32's normal range, many devices flush to zero. That changes no sign.
                lost = stored.tiny * (1 if stored.tiny <= self.inside.tiny else stored.eps)
                signs = each.clone()
                self.noise.add(each, each.abs().clamp_(max=STORING * lost).nan_to_num_(0), 1.0)
                each.copysign_(signs)
        return result

    def pick(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Each run breaks ties in its own way, and picks the same values."""
        result = op(*args, **kwargs)
        if kwargs.get("stable") or (isinstance(result, Tensor) and result.is_floating_point()):
            return result
        scores = args[0].double()
        nudged = scores + self.noise.normal(scores.shape) * (scores.abs().nan_to_num(0, 0) * 1e-13 + 1e-300)
        other = op(nudged, *args[1:], **kwargs)
        return other if isinstance(other, Tensor) else (result[0], other[1])

    def operand(self, step: Step, at: int, value: Any) -> Any:
        precision, name = step.operands[at], name_of(step.op)
        if precision > self.inside:
            return self.noise.scaled(value, STORING * max(min(precision, self.output), self.inside).eps)
        if self.alone and RESCALING.fullmatch(name):  # A kernel for this function alone has no such excuse.
            return value
        return self.noise.scaled(
            value, (FUNCTION if OSCILLATING.fullmatch(name) else STORING) * self.inside.eps
        )
