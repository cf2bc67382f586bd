"""In the child: start from a small range that works, and move its ends outwards until each stops working.

Every range on the way is tried, since a wide uniform draw alone holds no small values.
"""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from opsweep import trial
from opsweep.analysis.ranges.records import WorkingRange
from opsweep.analysis.signature import quote, symptom
from opsweep.analysis.subject import Setup
from opsweep.credentials import hide_secrets
from opsweep.errors import InfrastructureError, InputError, Unsupported, unknown
from opsweep.formats import FORMATS, Format
from opsweep.inputs.notation import FLOAT32_MAX
from opsweep.model import Comparison
from opsweep.model.outcome import outcome_of
from opsweep.ops.call import Call
from opsweep.trial.rules import accepted_formats

SHAPE = [64, 64]
_STARTS = ((-1, 1), (-0.1, 0.1), (1, 2), (-2, -1), (0.2, 0.5), (-0.5, -0.2), (10, 20), (-20, -10))


class _Verdict(NamedTuple):
    problem: str
    outputs: tuple[Comparison, ...] = ()


def find_ranges(setup: Setup, dtype: str, operand: str | None, seeds: int) -> list[WorkingRange]:
    search = _Search(setup, FORMATS[dtype], operand, seeds)
    found: dict[tuple[float, float], WorkingRange] = {}
    problems = []

    def is_new(low: float, high: float) -> bool:
        return not any(start <= high and low <= end for start, end in found)

    for low, high in _STARTS:
        if low in search.grid and high in search.grid and is_new(low, high):
            problems.append((verdict := search.attempt(low, high)).problem)
            if not verdict.problem:
                low, high, record = search.grow(low, high, verdict)
                # In a block format the ratio of the ends matters, so many ranges overlap. One will do.
                if is_new(low, high):
                    found[low, high] = record
    if not found:
        return [search.record(None, None, [max(problems, key=problems.count)] * 2, [])]
    return [found[ends] for ends in sorted(found)]


def _grid(form: Format) -> list[float]:
    """The ends to try: numbers of two digits, as documentation would give them."""
    numbers = (float(f"{digits}e{power}") for power in range(-39, 38) for digits in range(10, 100))
    least, most = (
        max(form.tiny, FORMATS["float32"].tiny),
        min(form.max, FLOAT32_MAX if form.is_float else 2**31),
    )
    sizes = [each for each in numbers if least <= each <= most]
    if not form.is_float:
        sizes = [int(each) for each in sizes if each.is_integer()]
    return [*(-each for each in reversed(sizes) if form.signed), 0, *sizes]


def _is_rung(end: float) -> bool:
    """Steps of 1, 2, 5 among everyday sizes, and of a hundred beyond."""
    digits, _, power = f"{abs(end):.1e}".partition("e")
    return (
        digits in ("0.0", "1.0", "2.0", "5.0")
        if abs(int(power)) <= 3
        else digits == "1.0" and not int(power) % 2
    )


class _Search:
    def __init__(self, setup: Setup, form: Format, operand: str | None, seeds: int) -> None:
        self._setup, self._form, self._seeds = setup, form, seeds
        self._plan = setup.plan(shape=SHAPE, dtype=form.name)
        names = [slot.name for slot in self._plan.operands]
        if operand and operand not in names:
            raise unknown("operand", operand, names, f"of {self._plan.op.name}")
        inputs = [slot.name for slot in self._plan.inputs if f"{slot.name}_range" not in setup.params]
        self._varied = [operand] if operand else inputs
        if not self._varied or {"range", f"{operand}_range"} & setup.params.keys():
            raise InputError("the range is what is sought, so it can't be set too")
        self.grid = _grid(form)

    def grow(self, low: float, high: float, verdict: _Verdict) -> tuple[float, float, WorkingRange]:
        """The ends take turns, so that neither uses up room that the other could have."""
        grid, outputs = self.grid, list(verdict.outputs)
        ends, limits = [grid.index(low), grid.index(high)], (0, len(grid) - 1)
        failed: list[int | None] = [None, None]
        problems = ["", ""]
        while moving := [side for side in (1, 0) if self._can_move(ends[side], failed[side], limits[side])]:
            for side in moving:
                step, beyond = (1 if side else -1), failed[side]
                rungs = (at for at in range(ends[side] + step, limits[side], step) if _is_rung(grid[at]))
                to = next(rungs, limits[side]) if beyond is None else (ends[side] + beyond) // 2
                tried = [to if each == side else ends[each] for each in (0, 1)]
                verdict = self.attempt(grid[tried[0]], grid[tried[1]])
                if verdict.problem:
                    failed[side], problems[side] = to, verdict.problem
                else:
                    ends = tried
                    outputs += verdict.outputs
        low, high = grid[ends[0]], grid[ends[1]]
        return low, high, self.record(low, high, problems, outputs)

    @staticmethod
    def _can_move(end: int, failed: int | None, limit: int) -> bool:
        return end != limit if failed is None else abs(failed - end) > 1

    def attempt(self, low: float, high: float) -> _Verdict:
        outputs: list[Comparison] = []
        for seed in range(self._seeds):
            call = self._call(low, high, seed)
            expected = trial.reference(call)
            if problem := self._undefined(call, expected):
                return _Verdict(problem)
            try:
                actual = trial.execute(call, self._setup.backend, self._setup.device)
            except (Unsupported, InfrastructureError):
                raise
            except Exception as error:
                return _Verdict(f"raises {type(error).__name__}: {quote(hide_secrets(str(error)), 40)}")
            outputs += trial.judge(call, expected, actual, self._setup.backend)
            if not (outcome := outcome_of(outputs)).failure:
                continue
            if outcome.failure.symptom == "all_zero":
                return _Verdict("all zeros")
            return _Verdict(
                "low PCC" if outcome.failure.check == "pcc" else symptom(outcome.failure, outcome.message)
            )
        return _Verdict("", tuple(outputs))

    def _call(self, low: float, high: float, seed: int) -> Call:
        """A draw may miss what matters most, so the ends and zero are put in, in every combination."""
        ranges = {f"{name}_range": (low, high) for name in self._varied}
        if "grad" in self._plan.op.prefixes:
            ranges = {"grad_range": (-1, 1)} | ranges
        drawn = trial.draw(self._setup.plan(seed, shape=SHAPE, dtype=self._form.name, **ranges))
        tensors = {each.name: each.drawn.clone() for each in drawn.operands}
        ends = {
            each.name: [*each.range.bounds, 0] if each.range.holds_zero else each.range.bounds
            for each in drawn.operands
            if each.range and each.range.kind == "uniform" and not each.range.nonzero
        }
        size = min(tensors[name].numel() for name in ends)
        for place, corner in zip(torch.randperm(size).tolist(), product(*ends.values()), strict=False):
            for name, value in zip(ends, corner, strict=True):
                tensors[name].view(-1)[place] = value
        return trial.bind(drawn, list(tensors.values()))

    def _undefined(self, call: Call, expected: list[Tensor]) -> str:
        """A right NaN or infinity passes a verdict, but nobody would document it as working."""
        for index, each in enumerate(expected):
            form, values = accepted_formats(call, self._setup.backend, index, expected)[0], each.double()
            if form.kind == "bool" or ((values <= form.max) & (values >= form.min)).all():
                continue
            if any(((each.stored == 0) & (each.drawn != 0)).any() for each in call.operands):
                exact = trial.reference(call, from_source=True)[index]
                if exact.isfinite().all() and not values.isfinite().all():
                    return "input stored as 0"
            return "undefined" if values.isnan().any() else "infinite result"
        return ""

    def record(
        self, low: float | None, high: float | None, problems: list[str], outputs: list[Comparison]
    ) -> WorkingRange:
        plan = self._plan
        limits = plan.stated_thresholds(0)
        stated = [f"{name} {'>=' if name == 'pcc' else '<='} {limit:g}" for name, limit in limits.items()]
        threshold = ", ".join(stated or ["the default verdict"])
        if plan.from_source:
            threshold += " against the inputs as drawn"
        return WorkingRange(
            plan.op.name,
            self._setup.backend.name,
            self._form.name,
            threshold,
            low,
            high,
            problems[0],
            problems[1],
            min((each.pcc for each in outputs if each.pcc is not None), default=None),
            max((each.ulp for each in outputs if each.ulp is not None), default=None),
        )
