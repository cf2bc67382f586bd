"""The calls that one vector makes of a kernel that may hold state, or stray in memory.

1. The vector's data.
2. The same data in new buffers, among another poison. It is judged only if the result differs.
3. New data of the same shapes, which shows what the kernel has kept of the calls before.
"""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor

from opsweep import comparison
from opsweep.backends import DEFAULT_BACKEND, Backend, Execution, get_backend
from opsweep.errors import InputError, unknown
from opsweep.formats import FORMATS
from opsweep.formats.tensors import bits, copies
from opsweep.memory.faults import counted, differing, fault, overlap, unwritten
from opsweep.memory.host_allocator import host_allocator
from opsweep.memory.poison import CLEAN, EMPTY, HUGE, NAN, poisoned
from opsweep.model import Comparison, Outcome
from opsweep.model.failure import CALLS, Phase
from opsweep.model.outcome import in_call, outcome_of
from opsweep.ops.call import Call, Plan, as_outputs
from opsweep.trial import planner
from opsweep.trial.axes import backend_axes
from opsweep.trial.expectation import reference, reference_keywords
from opsweep.trial.functions import OUT
from opsweep.trial.judgement import judge
from opsweep.trial.operands import draw
from opsweep.trial.outputs import as_real
from opsweep.trial.steps import check, execute
from opsweep.values import data_seed as derived_seed

_CHECKS = ("memory", "state")
_NEW_DATA = 3


def run_trial(
    params: Mapping[str, Any],
    data_seed: int,
    backend: Backend,
    device: Any,
    module: ModuleType | None = None,
    enter: Callable[[Phase], None] = lambda _phase: None,
    *,
    begin: Callable[[int, int], None] = lambda _call, _seed: None,
    calls: Sequence[int] = CALLS,
    guarded: bool = True,
) -> Outcome:
    """Run one vector. Exceptions are left to the caller, who knows from `enter` whose they are.

    `begin` hears of each of the `calls`, and of the seed for a module's `inputs`.
    """
    checks = checks_of(module, backend)
    calls = calls if "state" in checks else calls[:1]
    trial = _Trial(params, data_seed, module, backend, device, enter, guarded and "memory" in checks)
    outcome = None
    for number in calls:
        begin(number, seed_of(number, data_seed))
        try:
            found = trial.call(number, number != calls[-1])
        except planner.Invalid as error:
            return outcome or Outcome("NOT_RUN", "invalid", str(error))
        if found.status != "PASS":
            return in_call(found, number)
        outcome = outcome or found
    assert outcome is not None
    if trial.varied:
        note = f"varies between equal calls, in {counted(trial.varied)}"
        return replace(
            outcome, message="; ".join(filter(None, [outcome.message, note])), extra={"varies": True}
        )
    return outcome


def warm_up() -> None:
    """Do every slow import and load every compiled loop, so that no vector's time pays for them."""
    backend_axes()
    # Autograd imports this on first use. A backward pass would too, but no fork may follow one.
    import_module("torch.fx.experimental.symbolic_shapes")
    run_trial({"op": "exp", "shape": [2]}, 0, get_backend(DEFAULT_BACKEND), None)
    comparison.warm_up()
    host_allocator()


def seed_of(number: int, data_seed: int) -> int:
    return derived_seed("new data", data_seed) if number == _NEW_DATA else data_seed


def draw_for(number: int, plan: Plan) -> Call:
    """The data of one of the calls. Drawn scalars stay, so that a compiled program is used again."""
    return draw(dataclasses.replace(plan, data_seed=seed_of(number, plan.data_seed)) if number > 1 else plan)


def poison_of(number: int) -> int:
    return HUGE if number == 2 else NAN


def checks_of(module: ModuleType | None, backend: Backend) -> set[str]:
    names = getattr(module, "SKIP_CHECKS", ())
    if not isinstance(names, list | tuple):
        raise InputError(f'`SKIP_CHECKS` must be a list of names, such as ["state"], not {names!r:.60}')
    for name in names:
        if name not in _CHECKS:
            raise unknown("check", name, _CHECKS, "in `SKIP_CHECKS`")
    return set(_CHECKS) - set(names) if getattr(module, "kernel", None) or backend.holds_state else set()


class _Earlier(NamedTuple):
    execution: Execution
    """It keeps the call's buffers alive, so that the next ones lie elsewhere."""
    results: list[Tensor]
    """Copies of what it gave."""


class _Trial:
    def __init__(
        self,
        params: Mapping[str, Any],
        data_seed: int,
        module: ModuleType | None,
        backend: Backend,
        device: Any,
        enter: Callable[[Phase], None],
        guarded: bool,
    ) -> None:
        self._vector, self._backend, self._device = (params, data_seed, module), backend, device
        self._enter, self._guarded = enter, guarded
        self._plan: Plan | None = None
        self._data: tuple[Call, list[Tensor]] | None = None
        self._earlier: list[_Earlier] = []
        self.varied = 0
        """In how many elements two equal calls differed."""

    def call(self, number: int, goes_on: bool) -> Outcome:
        repeated = self._data is not None and number != _NEW_DATA
        if not repeated:
            self._data = None  # Two sets of float64 tensors would double the peak of memory.
            self._data = self._prepare(number)
        assert self._data is not None
        call, expected = self._data
        poison = poison_of(number)
        execution = self._execute(call, poison)
        if (
            repeated
            and execution.fault is None
            and not self._changes(call, execution, self._earlier[0].results)
        ):
            outcome = Outcome("PASS")
        else:
            outcome = outcome_of(
                judge(call, expected, execution, self._backend), 1000 * (execution.seconds or 0)
            )
            if repeated and outcome.status == "PASS":
                self.varied = self._changes(call, execution, self._earlier[0].results)
        found = None
        if self._guarded and _may_show_poison(outcome, execution, poison):
            found = self._stray_read(call, execution, poison)
        if found is None and outcome.kind != "memory":
            found = self._reused_result(call, execution)
        if found is None and self._guarded and outcome.status == "PASS" and not repeated:
            found = _aliased_input(call, execution)
        if found is not None:
            return replace(outcome_of([found], outcome.e2e_ms), outputs=outcome.outputs)
        if goes_on and outcome.status == "PASS":
            kept = [] if self._earlier else _snapshot(call, execution)
            self._earlier.append(_Earlier(execution, kept))
        return outcome

    def _prepare(self, number: int) -> tuple[Call, list[Tensor]]:
        self._enter("inputs")
        if self._plan is None or isinstance(self._plan, Call):  # A module's `inputs` runs in the planning.
            self._plan = None
            self._plan = planner.plan(*self._vector)
            self._enter("kernel")  # A backend may know beforehand that the op runs out of memory.
            check(self._plan, self._backend)
            self._enter("inputs")
        call = draw_for(number, self._plan)
        self._enter("reference")
        return call, reference(call)

    def _execute(self, call: Call, poison: int) -> Execution:
        if self._guarded:
            call = under_guard(call, poison)
        # What a kernel adds to a cache or a layer that `inputs` made is no state of its own.
        if changeable := {name: each for name, each in call.kwargs.items() if isinstance(each, _CHANGEABLE)}:
            fresh = {name: _fresh(each) for name, each in changeable.items()}
            call = dataclasses.replace(call, kwargs={**call.kwargs, **fresh})
        self._enter("kernel")
        execution = execute(call, self._backend, self._device)
        self._enter("judging")
        return execution

    @staticmethod
    def _changes(call: Call, execution: Execution, before: Sequence[Tensor]) -> int:
        """How many elements of its results differ from those. Malformed ones count as one."""
        try:
            return sum(differing(*pair) for pair in zip(before, _results(call, execution), strict=True))
        except (InputError, RuntimeError, ValueError):
            return 1

    def _stray_read(self, call: Call, execution: Execution, poison: int) -> Comparison | None:
        """Whether the result follows the poison, which only more calls can tell."""
        try:
            results = _snapshot(call, execution)
            clean = _snapshot(call, self._execute(call, CLEAN))
            moved = [differing(*pair) for pair in zip(results, clean, strict=True)]
            left = [int(unwritten(pair, (poison, CLEAN)).sum()) for pair in zip(results, clean, strict=True)]
            # A result that varies by itself would also move.
            steady = any(moved) and not any(
                self._changes(call, self._execute(call, again), results if again == poison else clean)
                for again in ([] if left == moved else [poison, poison, CLEAN])
            )
        except Exception:  # The first failure stands.
            self._enter("judging")
            return None
        for at, result in enumerate(results):
            what = "its output" if len(results) == 1 else f"output {at}"
            if left[at] and (left[at] == moved[at] or not steady):
                message = f"left {counted(left[at])} unwritten, of {result.numel():,} in {what}"
                return fault("unwritten", message, left[at], result.numel())
        if not steady:
            return None
        message = (
            f"read outside its inputs, or from a buffer that it had not written: {counted(sum(moved))} "
            "of its result followed what lay there"
        )
        return fault("stray_read", message, sum(moved), sum(each.numel() for each in results))

    def _reused_result(self, call: Call, execution: Execution) -> Comparison | None:
        if not self._earlier:
            return None
        if any(_overlap(execution.outputs, each.execution.outputs) for each in self._earlier):
            if _overlap(reference(call), reference(call)):
                return None
            return fault("reused_result", "returned the memory of its earlier result")
        if changed := self._changes(call, *self._earlier[0]):
            return fault("reused_result", f"overwrote {counted(changed)} of its earlier result", changed)
        return None


_CHANGEABLE = (torch.nn.Module, list, dict)


def _fresh(value: Any) -> Any:
    return copy.deepcopy(value) if isinstance(value, torch.nn.Module) else copy.copy(value)


def under_guard(call: Call, poison: int) -> Call:
    """A buffer for the result starts as any empty one does."""
    last = call.operands[-1]
    if last.name == OUT and not FORMATS[last.dtype].is_block:
        last = dataclasses.replace(last, stored=poisoned(last.shape, last.stored.dtype, poison + EMPTY))
    return dataclasses.replace(call, poison=poison, operands=(*call.operands[:-1], last))


def _results(call: Call, execution: Execution) -> list[Tensor]:
    returned = list(map(as_real, execution.outputs))
    return returned + [
        execution.inputs[at] for at in call.mutated if not _overlap([execution.inputs[at]], returned)
    ]


def _snapshot(call: Call, execution: Execution) -> list[Tensor]:
    """Bit for bit: a plain copy would turn the poison in a `bool` into True."""
    return [bits(each).clone().view(each.dtype) for each in _results(call, execution)]


def _may_show_poison(outcome: Outcome, execution: Execution, poison: int) -> bool:
    """A wrong result may have left a device unfit, so a kernel is called again only on a sign of poison."""
    tensors = [each for each in (*execution.outputs, *execution.inputs.values()) if isinstance(each, Tensor)]
    if outcome.failure is None:
        masks = [each for each in execution.outputs if getattr(each, "dtype", None) is torch.bool]
        return any(bool((as_real(each).view(torch.uint8) > 1).any()) for each in masks)
    if outcome.failure.symptom not in ("inaccurate", "non_finite", "all_zero"):
        return False
    holds_nan = all(each.is_floating_point() and each.itemsize > 1 for each in tensors)
    return poison != NAN or bool(outcome.failure.non_finite) or not holds_nan


def _overlap(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return any(overlap(left, right) for left in ours for right in theirs)


def _aliased_input(call: Call, execution: Execution) -> Comparison | None:
    outputs = [each if isinstance(each, Tensor) else as_real(each) for each in execution.outputs]
    for at, given in execution.held.items():
        if (
            call.kernel
            and at not in call.mutated
            and _overlap(outputs, [given])
            and not _gives_view(call, at)
        ):
            label = call.operands[at].label
            return fault(
                "aliased_input", f"returned the memory of {label}, where the reference makes a new tensor"
            )
    return None


def _gives_view(call: Call, at: int) -> bool:
    """Whether the reference does, in float64 or in the kernel's dtypes, in which a cast may be no copy."""
    for tensors in map(copies, (call.exact_inputs(), [each.stored for each in call.operands])):
        taken = tensors if call.reference else tensors[: len(call.op.operands)]
        with suppress(Exception):  # It need not take the kernel's dtypes.
            returned = as_outputs((call.reference or call.op.function)(*taken, **reference_keywords(call)))
            if _overlap(list(map(as_real, returned)), [tensors[at]]):
                return True
    return False
