"""Models of coarse arithmetic: the reference, with its products in TF32 or its sums kept in 16 bits."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from opsweep.analysis.explain.evidence import Evidence
from opsweep.backends import Arithmetic
from opsweep.comparison import Scene
from opsweep.formats import Format, convert
from opsweep.noise.steps import Steps, name_of
from opsweep.ops.call import Call
from opsweep.trial.expectation import reference_function

Rounding = Callable[[Tensor], Tensor]
_WORK = 10**8
"""The most that one model of an accumulator may cost, in roundings."""
_WORK_PER_STEP = 5000
_FAR = 3
"""If a model's error is off the kernel's by this factor, no close variant of it fits."""


def _cut(values: Tensor, dropped: int, half: bool = False, to_even: bool = False) -> Tensor:
    """Drop the low bits of a float32: toward zero, or to the nearest once `half` a step is added."""
    bits = values.float().contiguous().view(torch.int32)
    if half:
        bits = bits + (1 << dropped - 1) - ((~bits >> dropped) & 1 if to_even else 0)
    return (bits & -(1 << dropped)).view(torch.float32)


_TF32: dict[str, Rounding] = {
    "toward zero": partial(_cut, dropped=13),
    "to the nearest": partial(_cut, dropped=13, half=True, to_even=True),
    "to the nearest, ties away from zero": partial(_cut, dropped=13, half=True),
}
_ACCUMULATORS: list[tuple[str, str, Rounding]] = [
    ("bfloat16", "to the nearest", lambda total: total.bfloat16().float()),
    ("float16", "to the nearest", lambda total: total.half().float()),
    ("bfloat16", "toward zero", partial(_cut, dropped=16)),
    ("float16", "toward zero", partial(_cut, dropped=13)),
    (
        "bfloat16",
        "through 19 bits, ties away from zero,",
        lambda total: _cut(_cut(total, 13, True), 16, True),
    ),
]


class _Survey(Steps):
    """Notes the reference's products and sums."""

    def __init__(self) -> None:
        super().__init__()
        self.multiplies = False
        self.sums: list[tuple[int, int]] = []
        """For each, how many terms an element has, and how many elements there are."""

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        self.multiplies |= kind == "matrix"
        if terms := _terms(op, args):
            self.sums.append((terms[0], result.numel()))
        return result


class _CutOperands(Steps):
    def __init__(self, rounding: Rounding) -> None:
        super().__init__()
        self._rounding = rounding

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        if kind == "matrix":
            args = [
                self._rounding(each).to(each.dtype) if isinstance(each, Tensor) else each for each in args
            ]
        return op(*args, **kwargs)


class _Accumulator(Steps):
    """Adds `chunk` terms at a time in float32, and rounds the running total. `twice` rounds each part too."""

    def __init__(self, rounding: Rounding, chunk: int, twice: bool) -> None:
        super().__init__()
        self._rounding, self._chunk, self._twice = rounding, chunk, twice

    def step(self, kind: str, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if not (terms := _terms(op, args)):
            return result
        total = torch.zeros(())
        for start in range(0, terms[0], self._chunk):
            part = terms[1](slice(start, start + self._chunk))
            total = self._rounding(total + (self._rounding(part) if self._twice else part))
        return total.to(result.dtype).reshape(result.shape)


def _terms(op: Any, args: Any) -> tuple[int, Callable[[slice], Tensor]] | None:
    """For a step that adds up: how many terms each element has, and the sum of a stretch of them."""
    name = name_of(op)
    if name not in ("mm", "bmm", "mv", "dot", "sum") or not args[0].ndim or not args[0].numel():
        return None
    left = args[0].float()
    if name == "sum":
        dims = list((*args, None)[1] or range(left.ndim))
        terms = left.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))
        return terms.shape[-1], lambda part: terms[..., part].sum(-1)
    right = args[1].float() if args[1].ndim > 1 else args[1].float()[:, None]
    return left.shape[-1], lambda part: left[..., part] @ right[..., part, :]


def _chunks(sums: Sequence[tuple[int, int]]) -> list[int]:
    """Kernels take a power of two at a time, or split a sum into a few parts. The largest come first."""
    longest = max((terms for terms, _ in sums), default=0)
    sizes = {2**power for power in range(longest.bit_length())} | {
        -(-longest // parts) for parts in (2, 4, 8)
    }

    def work(chunk: int) -> float:
        return sum(terms / chunk * (size + _WORK_PER_STEP) + terms * size / 30 for terms, size in sums)

    return sorted((each for each in sizes if 0 < each < longest and work(each) <= _WORK), reverse=True)


def coarse_models(
    call: Call, index: int, formats: Sequence[Format], scene: Scene, evidence: Evidence
) -> Iterator[Arithmetic]:
    """Candidates for output `index`, each of which has yet to be held against the kernel's result."""
    # Coarse arithmetic touches most of a result.
    if scene.inputs is not None or (evidence.got != evidence.perfect).mean() < 0.1:
        return
    reference, inputs = reference_function(call), call.exact_inputs(False)

    def stored(outputs: Sequence[Tensor]) -> list[Tensor]:
        return [
            convert(each.detach(), form, scene.rounding) for each, form in zip(outputs, formats, strict=False)
        ]

    def under(mode: Steps) -> list[Tensor]:
        with mode:
            outputs = reference(*inputs)
        return stored(outputs)

    try:
        under(survey := _Survey())
    except Exception:  # Not every reference can be taken apart.
        survey = _Survey()
    for how, rounding in _TF32.items() if any(each.dtype == "float32" for each in call.operands) else ():
        if survey.multiplies:
            what, outputs = "operands of each matrix product", under(_CutOperands(rounding))
        else:
            cut = [rounding(each).to(each.dtype) if each.is_floating_point() else each for each in inputs]
            what, outputs = "inputs", stored(reference(*cut))
        note = f"The {what} are rounded {how}, and keep 10 of float32's 23 bits of mantissa."
        yield Arithmetic("Multiplying in TF32", outputs, note)
    own = evidence.change(evidence.perfect, evidence.got)[0]
    for dtype, how, rounding in _ACCUMULATORS:
        for chunk in _chunks(survey.sums):
            name = f"A 16-bit accumulator, in {dtype},"
            every = "every term" if chunk == 1 else f"every {chunk:,} terms"
            note = f"The running sum is rounded {how} after {every}. Keep it in float32."
            outputs = under(_Accumulator(rounding, chunk, False))
            yield Arithmetic(name, outputs, note)
            error = evidence.change(
                evidence.perfect, outputs[index].double().numpy().reshape(evidence.got.shape)
            )[0]
            if error > _FAR * own:
                break
            if error >= own / _FAR:
                yield Arithmetic(name, under(_Accumulator(rounding, chunk, True)), note)
