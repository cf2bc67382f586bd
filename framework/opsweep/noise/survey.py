"""One clean run of a reference, which finds where a sound kernel may round, and by how much.

A kernel may do what eager PyTorch would do with the reference: work in float32, sum in any order, and store
each step in the format of the operands that it comes from. So positions and constants stay in float32 until
they meet a 16-bit tensor, and the last step is rounded only as the output is.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from opsweep.noise.steps import Steps, floats_in, name_of, tensors_in
from opsweep.noise.sums import DRIFT, LONG_SUM, lost_to_bias, partial_size, repeated

# Fast forms of these scale their argument first, and so round it.
RESCALING = re.compile("exp2?|sin|cos")
# These have zeros, near which no library does better than be exact for an argument that is slightly off.
OSCILLATING = re.compile(".*(bessel_[jy].|airy_ai|polynomial.*)|(di|l|i)gammac?")
JUMPING = re.compile("floor|ceil|round|trunc|sign|sgn|frac|remainder|fmod|heaviside")
# A chain of steps this long is a recurrence. Kernels carry its state in float32, as they do a sum's.
RECURRENCE, ENDS = 100, 16


class Precision(NamedTuple):
    eps: float
    tiny: float
    """The smallest normal value."""


@dataclass(eq=False)
class Step:
    op: Any
    kind: str
    precision: Precision
    """What it may be stored in."""
    parents: dict[int, "Step"]
    """By position, the step that made each operand."""
    promoted: Precision
    """The format that eager PyTorch would give its result."""
    operands: dict[int, Precision] = field(default_factory=dict)
    """By position, the operands that it may round first, and to what."""
    exact: bool = False
    length: float = 1.0
    spread: list[Tensor] = field(default_factory=list)
    """For each result, the error of the arithmetic that is not in proportion to it, in roundings."""
    bias: list[Tensor] = field(default_factory=list)
    """For each sum, the most that it loses where equal or tiny terms all round one way, in roundings."""
    terms: list[Tensor] = field(default_factory=list)
    """For each result, the size of what it is made of, where that may be stored."""
    underflows: bool = False
    read: bool = False
    scaled: bool = False
    """A later step multiplies it, and a kernel may move that factor inside the sum."""
    forced: float = 0.0
    """The eps of a format that it is in whatever the output's is: a matrix unit's, or another output's."""
    widened: bool = False
    """It comes before the reference goes over to a finer format, so it is stored whatever the output's is."""
    statistic: bool = False
    """It leads to an output that is finer than eager PyTorch would make it, so it is kept finer too."""
    behind: int = 0
    ahead: int = 0
    """The longest chains of steps before and after it."""
    carried: bool = False

    @property
    def in_recurrence(self) -> bool:
        return self.behind >= ENDS and self.behind + self.ahead >= RECURRENCE


@dataclass
class Origin:
    """Where the values in a tensor's memory come from."""

    precision: Precision
    from_inputs: bool = False
    promoted: Precision | None = None
    """None for a constant or an integer, which promotes nothing."""
    steps: set[Step] = field(default_factory=set)
    """Those whose results it holds, moved about at most."""
    unread: set[Step] = field(default_factory=set)
    deepest: Step | None = None
    zero_point: float = 0.0
    """If it is quantized weights: the size of the offset that was taken from them, as a share of theirs."""


def is_wide(value: Any) -> bool:
    """Whether it is a tensor that can carry an error of float32's size."""
    return (
        isinstance(value, Tensor)
        and bool(floats_in(value))
        and value.element_size() > 2
        and value.numel() > 0
    )


def norm(value: Any) -> float:
    return float(torch.as_tensor(value).abs().double().square().mean().sqrt().nan_to_num(0))


def underflows(values: Tensor, tiny: float) -> bool:
    return not values.is_complex() and bool(values.hardshrink(tiny).count_nonzero() < values.count_nonzero())


def holds(value: Any, eps: float) -> bool:
    """Whether a format of this precision has every element, so that storing rounds nothing."""
    values = torch.as_tensor(value, dtype=None if isinstance(value, Tensor) else torch.float64)
    if values.is_complex():
        return False
    # float64 holds every result, rounded or not, so there only those that float32 holds count as exact.
    for part in (values.flatten()[:64], values) if values.is_contiguous() else (values,):
        if (part.double().frexp().mantissa * (2 / max(eps, 2**-23))).frac().nan_to_num(0).any():
            return False
    return True


def is_mask(values: Tensor) -> bool:
    return bool(values.isneginf().any()) and not values.nan_to_num(1, 1, 0).any()


def changes_nothing(name: str, args: Any) -> bool:
    """Whether a step only multiplies by one, or adds a mask."""
    if name == "add" and isinstance(args[1], Tensor):
        return is_wide(args[1]) and not args[1].is_complex() and is_mask(args[1])
    factors = {"mul": args, "div": args[1:]}.get(name, ())
    return any(not isinstance(each, Tensor) and each == 1 for each in factors)


def run_plainly(function: Callable[..., list[Tensor]], inputs: Sequence[Tensor], mode: Any) -> list[Tensor]:
    """The same random numbers each time, and attention as the steps that it is made of."""
    with torch.random.fork_rng(devices=[]), sdpa_kernel(SDPBackend.MATH), mode:
        torch.default_generator.manual_seed(0)
        return function(*inputs)


class Exits(TorchFunctionMode):
    """Notices when a tensor that comes from the inputs is handed to another library."""

    def __init__(self, survey: "Survey") -> None:
        super().__init__()
        self.survey = survey

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in ("numpy", "tolist", "__array__", "__dlpack__"):
            self.survey.left_torch |= any(self.survey.origin(each).from_inputs for each in floats_in(*args))
        return function(*args, **kwargs or {})


class Survey(Steps):
    """`precisions` has each input's and `delivered` each output's. `inside` is the arithmetic's."""

    def __init__(self, precisions: Sequence[Precision], delivered: Sequence[Precision], inside: Precision):
        super().__init__()
        self.precisions, self.delivered, self.inside = precisions, delivered, inside
        self.origins: WeakKeyDictionary[Any, Origin] = WeakKeyDictionary()
        self.steps: list[Step] = []
        self.left_torch = self.jumps = self.repeats = False
        self.largest, self.saturates = 0.0, False

    def run(self, function: Callable[..., list[Tensor]], inputs: Sequence[Tensor]) -> list[Tensor]:
        def marked(*tensors: Tensor) -> list[Tensor]:
            for tensor, precision in zip(tensors, self.precisions, strict=True):
                self.origins[tensor.untyped_storage()] = Origin(
                    precision, True, precision if floats_in(tensor) else None
                )
            with Exits(self):
                return function(*tensors)

        self.repeats = any(50 * repeated(each).count_nonzero() > each.numel() for each in floats_in(*inputs))
        outputs = run_plainly(marked, inputs, self)
        for output, precision in zip(outputs, self.delivered, strict=True):
            origin = self.origin(output)
            untraced = output.is_floating_point() and not (origin.from_inputs or origin.steps)
            self.left_torch |= untraced and bool(output.any())
            for step in origin.steps:
                step.forced = max(step.forced, precision.eps)
                step.statistic |= precision < step.promoted
        self.trace_back()
        return outputs

    def trace_back(self) -> None:
        """Tell each step what follows it."""
        for step in reversed(self.steps):
            step.carried = step.in_recurrence and step.ahead >= ENDS
            if step.read and name_of(step.op) == "erf":
                # Inside a GELU, libraries use Abramowitz and Stegun's form, whose error is absolute.
                step.spread = [torch.tensor(2.0, dtype=torch.float64)]
            if step.widened and not step.statistic:
                step.forced = max(step.forced, step.promoted.eps)
            for parent in step.parents.values():
                parent.ahead = max(parent.ahead, step.ahead + min(step.behind - parent.behind, 1))
                parent.widened |= step.widened
                parent.statistic |= step.statistic
        for step in (each for each in self.steps if each.kind == "matrix" or not each.carried):
            step.operands |= {
                at: step.precision for at, parent in step.parents.items() if parent.in_recurrence
            }

    def origin(self, tensor: Tensor) -> Origin:
        return self.origins.setdefault(tensor.untyped_storage(), Origin(self.inside))

    def inherit(self, results: Any, sources: list[Origin]) -> list[Origin]:
        for origin in map(self.origin, tensors_in(results)):
            origin.from_inputs |= any(each.from_inputs for each in sources)
        origins = [self.origin(each) for each in floats_in(results)]
        for origin in origins:
            origin.precision = max([origin.precision, *(each.precision for each in sources)])
            origin.promoted = self.promoted(results, sources)
        return origins

    def promoted(self, results: Any, sources: list[Origin]) -> Precision | None:
        if any(each.dtype is torch.float32 for each in floats_in(results)):
            return self.inside
        return min((each.promoted for each in sources if each.promoted), default=None)

    def follow_zero_point(self, name: str, result: Any, args: Any) -> None:
        if not isinstance(result, Tensor) or not (origin := self.origin(result)).from_inputs:
            return
        if name == "sub" and not result.is_complex() and not result.double().frac().any():
            origin.zero_point = norm(args[1]) / (norm(result) or math.inf)
        elif name in ("mul", "_to_copy", "clone", "_unsafe_view"):
            origin.zero_point = max(self.origin(each).zero_point for each in tensors_in(*args))

    def follow_saturation(self, name: str, result: Any) -> None:
        """A softmax saturates where its largest score is so large that float32 loses its units."""
        if name in ("amax", "max") and is_wide(top := tensors_in(result)[0]):
            self.largest = top.abs().nan_to_num(0, 0).max().item()
        self.saturates |= name == "exp" and self.largest * self.inside.eps > 0.1

    def move(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        self.pass_on(result, args)
        self.follow_zero_point(name_of(op), result, args)
        self.follow_saturation(name_of(op), result)
        return result

    def pass_on(self, result: Any, args: Any) -> None:
        sources = [self.origin(each) for each in tensors_in(*args)]
        for origin in self.inherit(result, sources):
            for source in (each for each in sources if each is not origin):
                origin.steps |= source.steps
                origin.unread |= source.unread
                if source.deepest and (not origin.deepest or source.deepest.behind > origin.deepest.behind):
                    origin.deepest = source.deepest

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        result, name = op(*args, **kwargs), name_of(op)
        sources = [self.origin(each) for each in tensors_in(*args, *kwargs.values())]
        # A reference that casts to float32 says that no step is stored there.
        stored = not self.fused and all(each.dtype is not torch.float32 for each in floats_in(result))
        precision = max(each.precision for each in sources) if stored else self.inside
        made = {at: self.origin(each).deepest for at, each in enumerate(args) if isinstance(each, Tensor)}
        # A cast to float64 is one back to the inputs' dtype.
        promoted = precision if name == "_to_copy" else self.promoted(result, sources) or self.inside
        step = Step(op, kind, precision, {at: each for at, each in made.items() if each}, promoted)
        self.steps.append(step)
        if changes_nothing(name, args):
            step.exact = True
            self.pass_on(result, args)
            return result

        step.behind = max((each.behind + (not self.fused) for each in step.parents.values()), default=0)
        self.follow_saturation(name, result)
        step.forced = precision.eps if kind == "matrix" else 0
        for source in sources:
            for earlier in source.unread:
                earlier.read, earlier.scaled = True, name in ("mul", "div") and not self.fused
                earlier.forced = max(earlier.forced, earlier.precision.eps if kind == "matrix" else 0)
                earlier.widened = promoted < earlier.promoted
            source.unread = set()
        self.find_rounded_operands(step, args)
        self.measure(step, floats_in(result), args, kwargs)
        for origin in self.inherit(result, sources):
            origin.steps, origin.unread, origin.deepest = {step}, {step}, step
            origin.promoted = origin.promoted and promoted
        rounds = JUMPING.fullmatch(name) or not any(map(is_wide, tensors_in(result)))
        if (
            kind == "pick"
            or (kind == "opaque" and step.exact)
            or (rounds and step.parents and not self.fused)
        ):
            self.jumps |= any(each.from_inputs for each in sources)
        self.follow_zero_point(name, result, args)
        return result

    def find_rounded_operands(self, step: Step, args: Any) -> None:
        """A constant, or a tensor in a finer format, is rounded to the step's where the two meet."""
        for at, operand in enumerate(args if step.kind != "pick" else ()):
            if isinstance(operand, float) or (isinstance(operand, Tensor) and operand.is_floating_point()):
                origin = Origin(self.inside) if isinstance(operand, float) else self.origin(operand)
                is_finer = origin.precision < step.precision or not (origin.from_inputs or origin.steps)
                if is_finer and not holds(operand, step.precision.eps):
                    step.operands[at] = step.precision
                elif RESCALING.fullmatch(name_of(step.op)) or OSCILLATING.fullmatch(name_of(step.op)):
                    step.operands[at] = self.inside

    def measure(self, step: Step, results: list[Tensor], args: Any, kwargs: Any) -> None:
        wide, name = [each for each in results if is_wide(each)], name_of(step.op)
        # A format that holds a value holds its whole part too.
        rounds_nothing = step.kind == "pick" or name in ("floor", "ceil", "trunc")
        step.exact = rounds_nothing or all(holds(each, step.precision.eps) for each in results)
        step.underflows = not step.exact and any(underflows(each, step.precision.tiny) for each in wide)
        for at, parent in step.parents.items() if name in ("add", "sub") else ():
            if parent.kind == "matrix" and is_wide(args[1 - at]):
                # A kernel may start its accumulator from the addend, which then rounds with every term.
                step.spread = [args[1 - at].abs().nan_to_num_(0, 0) * parent.length**0.5]
        if step.kind in ("pointwise", "fused", "pick") and name not in ("pow", "div"):
            return
        sizes = [each.abs().nan_to_num_(0, 0) for each in wide]
        if step.kind in ("sum", "matrix") and sizes:
            self.measure_sum(step, sizes, args, kwargs)
        elif step.kind == "product":
            step.length = args[0].shape[args[1]] if args[1:] and args[0].ndim else args[0].numel()
        elif step.kind == "opaque" and sizes:
            # Of a solver or a transform, only this is known: it is exact for operands that are slightly off.
            operands = floats_in(*args)
            step.length = max(
                16,
                operands[0].numel() / sizes[0].numel(),
                *(size for each in operands for size in each.shape),
            )
            if not step.exact:
                step.terms = [each + norm(each) for each in sizes]
                step.spread = [each * 2 * step.length**0.5 for each in step.terms]
        elif name == "pow" and isinstance(args[1], Tensor):
            # Powers of a constant may be worked out through `exp`.
            if not (isinstance(args[0], Tensor) and self.origin(args[0]).from_inputs):
                step.spread = [2 * each.xlogy(each).abs() for each in sizes]
        elif name == "div" and 1 in step.parents:
            # The reciprocal of a huge divisor underflows.
            huge = args[1].abs() * self.inside.tiny > 1
            step.spread = [each * huge / self.inside.eps for each in sizes] if huge.any() else []

    def measure_sum(self, step: Step, sizes: list[Tensor], args: Any, kwargs: Any) -> None:
        """The order that rounds most adds one term after another. Its partial sums drift, and wander.

        How far they wander varies much from one element to the next, so that counts twice its mean square.
        """

        def summed(change: Callable[[Tensor], Tensor]) -> list[Tensor]:
            changed = [
                change(each) if isinstance(each, Tensor) and floats_in(each) else each for each in args
            ]
            return [
                each.abs().nan_to_num_(0, 0)
                for each in floats_in(step.op(*changed, **kwargs))
                if is_wide(each)
            ]

        counts, squares = summed(lambda x: (x != 0).to(x.dtype)), summed(lambda x: x * x.conj())
        step.length = counts[0].max().item()
        step.terms = wanders = [each.sqrt() for each in squares]
        if zero_point := max(self.origin(each).zero_point for each in floats_in(*args)):
            # A kernel may sum quantized weights as they are, and take their offset from the sum.
            offsets = summed(lambda x: torch.full_like(x, norm(x)) if self.origin(x).zero_point else x)
            sizes = [size + zero_point * offset for size, offset in zip(sizes, offsets, strict=True)]
            wanders = [each * (1 + zero_point) for each in wanders]
        if step.kind == "matrix":  # Below the normal range, each product rounds to the same last place.
            wanders = [each + 2 * self.inside.tiny for each in wanders]
        for size, count, wander in zip(sizes, counts, wanders, strict=True):
            step.spread.append(
                torch.hypot(((count - 1).relu() * DRIFT).sqrt() * size, (count / 3 + 1).sqrt() * wander)
            )
        if step.length > LONG_SUM and (partial := partial_size(step.op, args, kwargs)) is not None:
            step.spread[0] = step.spread[0].maximum((counts[0] * 3 * DRIFT).sqrt() * partial)
        if name_of(step.op) == "sum" and not args[0].is_complex():
            if self.repeats or step.length > LONG_SUM:
                lost = lost_to_bias(args[0], (*args, None)[1], counts[0], self.inside.eps)
                step.bias = [lost.view_as(sizes[0])]
        elif self.repeats:  # The terms are not at hand, so count those whose factors all repeat.
            equal = summed(lambda x: repeated(x).to(x.dtype))
            step.bias = [count * size / 4 for count, size in zip(equal, sizes, strict=True)]
