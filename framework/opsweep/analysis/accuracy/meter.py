"""Running an op and its reference over runs of inputs, in this process."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsweep import trial
from opsweep.analysis.accuracy import loops
from opsweep.analysis.accuracy.cells import CELL, MAX_CELLS, Layout
from opsweep.analysis.accuracy.domain import Domain
from opsweep.analysis.accuracy.records import Description, Scope, Special
from opsweep.analysis.subject import Setup
from opsweep.backends import Execution
from opsweep.errors import InputError, Unsupported
from opsweep.formats import FORMATS, as_tensor, get_format
from opsweep.formats.grid import grid_for
from opsweep.inputs.notation import FLOAT32_MAX
from opsweep.ops.call import Plan, Slot
from opsweep.trial.expectation import is_elementwise, reference_function
from opsweep.trial.judgement import paired
from opsweep.values import dumps

MAX_INPUTS = 2**32
_CHUNK = 2**18
"""Small enough for its tensors to stay in a core's caches, and large enough to hide Python's time."""
_DEVICE_CHUNK = 2**22
_COLUMNS = 256
_KEPT_BYTES = 30 * 2**20


class Meter:
    """`watch(stage, low, high)` hears of each step, with the range of the first input that it works on."""

    def __init__(self, setup: Setup, scope: Scope, watch: Callable[[str, float, float], None]) -> None:
        self._setup, self._scope, self._watch = setup, scope, watch
        self._domain = domain = Domain(FORMATS[scope.dtype])
        plan = setup.plan(shape=[_COLUMNS, _COLUMNS], dtype=scope.dtype)
        self._varied = varied = _varied(plan, scope)
        between = scope.between * len(varied) if len(scope.between) == 1 else scope.between
        self._spans = [domain.between(*ends) for ends in between] or [domain.ranks for _ in varied]
        if plan.op.expression is None:
            _check_elementwise(setup, scope, [slot.name for slot in varied], between)
        row = math.prod(map(len, self._spans[1:]))
        if row > MAX_CELLS or len(self._spans[0]) * row > MAX_INPUTS:
            raise InputError(
                f"{plan.op.name} has too many pairs of {scope.dtype} inputs; use --between, once for each "
                f"input, to leave at most {MAX_CELLS:,} values of the second and {MAX_INPUTS:,} pairs"
            )
        chunk = _CHUNK if setup.backend.resource == "CPU" else _DEVICE_CHUNK
        self.layout = Layout(self._spans[0], row, min(chunk // row, len(self._spans[0])))

        # After it frees a block this large, glibc keeps smaller ones, which spares each call its page faults.
        np.empty(_KEPT_BYTES, np.uint8)

        # One call serves every chunk: only the values in its tensors change.
        shape = -(-self.layout.chunk * row // _COLUMNS), _COLUMNS
        tensors = {
            slot.name: torch.ones(shape, dtype=FORMATS[slot.dtype].torch_dtype)
            for slot in plan.operands
            if slot.range
        }
        for slot, span in zip(varied, self._spans, strict=True):
            tensors[slot.name].fill_(domain.value(span[len(span) // 2]))
        self._call = call = trial.bind(plan, list(tensors.values()))
        self._reference, self._exact = reference_function(call), call.exact_inputs()
        self._inputs = [
            (operand.stored.view(-1), exact.view(-1))
            for operand, exact in zip(call.operands, self._exact, strict=True)
            if operand.name in {slot.name for slot in varied}
        ]
        for span, tensors_of in zip(self._spans[1:], self._inputs[1:], strict=True):
            for start in range(0, self.layout.chunk * row, row):
                domain.write(span, *(each[start : start + row, None] for each in tensors_of))
        self._arrays = self._inputs[0][1].numpy(), self._inputs[-1][1].numpy()
        self._scratch = loops.new_scratch()
        self._plain_kinds: object = None
        self._outputs, self._reference_dtype = 0, ""

        named = domain.specials().items()
        self._specials = [[each for each in named if each[1] in span] for span in self._spans]

    def measure(self, ranks: range, advance: Callable[[int], None]) -> tuple[np.ndarray, dict[int, Special]]:
        """The cells of these ranks, and the special inputs among them by their place in the table."""
        layout, numbers = self.layout, self._domain.numbers
        width, row, origin = layout.width, layout.row, ranks.start - ranks.start % layout.width
        cells = np.zeros(-(-(ranks.stop - origin) // width), CELL)
        specials: dict[int, Special] = {}
        second = self._spans[-1]
        in_row = max(numbers.start - second.start, 0), min(numbers.stop, second.stop) - second.start
        last_row = None
        if ranks.start > layout.ranks.start:  # for the step from the last input of another batch
            last_row = _first_row(self._run(range(ranks.start - 1, ranks.start)), row)
        for start in ranks[:: layout.chunk]:
            part = range(start, min(start + layout.chunk, ranks.stop))
            chunk = self._run(part)
            last_row = last_row or _first_row(chunk, row)
            steps = max(numbers.start, layout.ranks.start) - start, numbers.stop - start, *in_row
            place = start - origin, len(part), width, row
            kept = loops.tally(cells, place, steps, chunk, last_row, self._grid, self._scratch)
            last_row = *last_row[:2], *kept
            if any(rank in part for _, rank in self._specials[0]):
                specials |= self._specials_in(part, chunk)
            advance(len(part) * row)
        return cells, specials

    def _run(self, ranks: range) -> loops.Chunk:
        size = len(ranks) * self.layout.row
        self._domain.write(ranks, *(each[:size].view(len(ranks), -1) for each in self._inputs[0]))
        first = self._arrays[0]
        if size < len(first):  # The rest repeats the last input, so the op sees none that wasn't asked for.
            for each in self._inputs[0]:
                each[size:] = each[size - 1]
        ends = first[0], first[size - 1]
        self._watch("op", *ends)
        execution = trial.execute(self._call, self._setup.backend, self._setup.device)
        self._watch("reference", *ends)
        expected = self._reference(*self._exact)
        # Pairing outputs up takes as long as a quick op does, so it is skipped where it last changed nothing.
        if (kinds := _kinds([*execution.outputs, *expected])) == self._plain_kinds:
            want, got = expected[self._scope.output], as_tensor(execution.outputs[self._scope.output])
        else:
            want, got = self._pair_up(expected, execution, kinds)
        got = got if got.dtype is torch.float64 else got.float()
        return *self._arrays, want.numpy().ravel(), got.numpy().ravel()

    def _pair_up(self, expected: list[Tensor], execution: Execution, kinds: object) -> tuple[Tensor, Tensor]:
        """The reference and the result to measure, once their shapes and formats are checked."""
        call, backend, index = self._call, self._setup.backend, self._scope.output
        scenes = paired(call, expected, execution, backend)
        if index >= len(scenes):
            raise InputError(f"{call.op.name} has {len(scenes)} output(s), which --output counts from 0")
        scene, shape = scenes[index], self._exact[0].shape
        if not scene.form.is_float:
            raise Unsupported(f"{call.op.name} gives {scene.form}, which has no ULP")
        if (given := scene.actual.shape) != shape:
            raise InputError(f"{call.op.name} isn't elementwise: it gives {list(given)} for {list(shape)}")
        self._outputs, self._reference_dtype = len(scenes), get_format(expected[index].dtype).name
        self._grid = grid_for(scene.form, scene.rounding, shape)
        plain = not call.mutated and scene.expected is expected[index]
        self._plain_kinds = kinds if plain and scene.actual is execution.outputs[index] else None
        return scene.expected, scene.actual

    def _specials_in(self, part: range, chunk: loops.Chunk) -> dict[int, Special]:
        found = {}
        for place, named in enumerate(product(*self._specials)):
            names, ranks = zip(*named, strict=True)
            if ranks[0] in part:
                at = (ranks[0] - part.start) * self.layout.row
                if len(ranks) == 2:
                    at += ranks[1] - self._spans[1].start
                a, b, expected, got = (float(each[at]) for each in chunk)
                ulp = loops.error_at(chunk, at, self._grid, self._scratch)
                found[place] = Special(", ".join(names), a if len(ranks) == 1 else (a, b), got, expected, ulp)
        return found

    def describe(self) -> Description:
        """Once something has been measured."""
        setup, call = self._setup, self._call
        fixed: dict[str, Any] = {
            f"{slot.name}_range": (1, 1)
            for slot in call.operands
            if slot.range and slot.name not in {each.name for each in self._varied}
        }
        axes = dict.fromkeys(setup.unstated) | {"dtype": self._scope.dtype} | setup.params | fixed
        return Description(
            call.op.name,
            setup.backend.name,
            tuple(slot.name for slot in self._varied),
            self._outputs,
            self._reference_dtype,
            tuple((self._domain.value(span[0]), self._domain.value(span[-1])) for span in self._spans),
            dumps(axes),
        )


def _kinds(outputs: list[Any]) -> list[Any]:
    return [(each.dtype, each.shape) if isinstance(each, Tensor) else None for each in outputs]


def _first_row(chunk: loops.Chunk, row: int) -> tuple[Any, ...]:
    """As `loops.tally` takes it."""
    return chunk[2][:row].copy(), chunk[3][:row].copy(), float(chunk[0][0]), False


def _varied(plan: Plan, scope: Scope) -> list[Slot]:
    """The operands that take every value. Any other, such as a gradient, is 1."""
    name, varied = plan.op.name, plan.inputs
    if len(varied) > 2 or not (plan.op.elementwise or plan.op.expression is None):
        raise InputError(f"accuracy takes an elementwise op of one or two inputs, which {name} is not")
    if any(slot.role == "mask" for slot in plan.operands):
        raise InputError(f"accuracy can't choose the values of {name}'s mask")
    if len(scope.between) > len(varied):
        raise InputError(f"{name} has {len(varied)} input(s), but --between gives {len(scope.between)}")
    for slot in varied:
        if slot.dtype != scope.dtype:
            raise InputError(f"accuracy gives every input its --dtype, so {slot.name} can't be {slot.dtype}")
    return varied


def _check_elementwise(
    setup: Setup, scope: Scope, names: list[str], between: tuple[tuple[float, float], ...]
) -> None:
    """A module's own reference is tried on moderate values, as far as the intervals have any."""
    ranges = dict.fromkeys(names, (0.5, 2.0))
    for name, (low, high) in zip(names, between, strict=False):
        start = min(max(low, -2.0), high - 1)
        ranges[name] = max(low, start), min(high, start + 4)
    if not all(-FLOAT32_MAX < low <= high < FLOAT32_MAX for low, high in ranges.values()):
        return
    axes = {f"{name}_range": ends for name, ends in ranges.items()}
    call = trial.draw(setup.plan(0, shape=[_COLUMNS, _COLUMNS], dtype=scope.dtype, **axes))
    for expected in trial.reference(call)[scope.output : scope.output + 1]:
        if not is_elementwise(call, scope.output, expected):
            raise InputError(f"{call.op.name} isn't elementwise, so it has no error for each input")
