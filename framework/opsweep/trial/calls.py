"""The calls that one vector makes of a kernel that may hold state, or stray in memory.

1. The vector's data.
2. The same data in new buffers, among another poison. It is judged only if the result differs.
3. New data of the same shapes, which shows what the kernel has kept of the calls before.
"""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from msgspec.structs import replace
from torch import Tensor

from opsweep import comparison
from opsweep.backends import DEFAULT_BACKEND, Backend, Execution, get_backend
from opsweep.errors import InputError, unknown
from opsweep.formats import FORMATS
from opsweep.memory.faults import counted
from opsweep.memory.host_allocator import host_allocator
from opsweep.memory.poison import EMPTY, HUGE, NAN, poisoned
from opsweep.model import Comparison, Outcome
from opsweep.model.failure import CALLS, Phase
from opsweep.model.outcome import in_call, outcome_of
from opsweep.ops.call import Call, Plan
from opsweep.trial import planner, traces
from opsweep.trial.axes import backend_axes
from opsweep.trial.expectation import reference
from opsweep.trial.functions import OUT
from opsweep.trial.judgement import judge
from opsweep.trial.operands import draw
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
    trial = Trial(params, data_seed, module, backend, device, enter, guarded and "memory" in checks)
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


class Trial:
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
        self._earlier: list[traces.Earlier] = []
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
        actual = self._execute(call, poison)
        if repeated:
            self.varied = traces.changes(call, actual, self._earlier[0].results)
        outcome = Outcome("PASS")
        if not repeated or self.varied or actual.fault is not None:
            outcome = outcome_of(judge(call, expected, actual, self._backend), 1000 * (actual.seconds or 0))
        if (found := self._memory_fault(call, actual, poison, outcome)) is not None:
            return replace(outcome_of([found], outcome.e2e_ms), outputs=outcome.outputs)
        if goes_on and outcome.status == "PASS":
            is_as_before = repeated and not self.varied
            results = self._earlier[0].results if is_as_before else traces.snapshot(call, actual)
            self._earlier.append(traces.Earlier(actual, results))
        return outcome

    def _memory_fault(
        self, call: Call, execution: Execution, poison: int, outcome: Outcome
    ) -> Comparison | None:
        if outcome.kind == "memory":
            return None
        if (found := traces.reused_result(call, execution, self._earlier)) is not None or not self._guarded:
            return found
        if traces.may_show_poison(outcome, execution, poison):
            with suppress(Exception):  # The verdict stands if a further call goes wrong.
                found = traces.followed_poison(call, execution, poison, partial(self._execute, call))
            self._enter("judging")
        if found is None and outcome.status == "PASS" and not self._earlier:
            return traces.aliased_input(call, execution)
        return found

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
        if made := [name for name in call.kwargs if name in call.context and name not in self._vector[0]]:
            fresh = {name: _fresh(call.kwargs[name]) for name in made}
            call = dataclasses.replace(call, kwargs={**call.kwargs, **fresh})
        self._enter("kernel")
        execution = execute(call, self._backend, self._device)
        self._enter("judging")
        return execution


def _fresh(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError):  # a handle, or a tensor inside a graph
        return value


def under_guard(call: Call, poison: int) -> Call:
    """A buffer for the result starts as any empty one does."""
    last = call.operands[-1]
    if last.name == OUT and not FORMATS[last.dtype].is_block:
        last = dataclasses.replace(last, stored=poisoned(last.shape, last.stored.dtype, poison + EMPTY))
    return dataclasses.replace(call, poison=poison, operands=(*call.operands[:-1], last))
