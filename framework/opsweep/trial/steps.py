"""The steps of one trial. Each can be called alone, and none changes the tensors of a `Call`."""

import os
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from opsweep import comparison
from opsweep.backends import DEFAULT_BACKEND, Backend, Execution, get_backend
from opsweep.errors import Unsupported
from opsweep.model import Outcome
from opsweep.model.failure import Phase
from opsweep.model.outcome import outcome_of
from opsweep.ops.call import Call, Plan
from opsweep.trial import planner
from opsweep.trial.axes import backend_axes
from opsweep.trial.expectation import reference
from opsweep.trial.judgement import judge
from opsweep.trial.operands import draw


def run_trial(
    params: Mapping[str, Any],
    data_seed: int,
    backend: Backend,
    device: Any,
    module: ModuleType | None = None,
    enter: Callable[[Phase], None] = lambda _phase: None,
) -> Outcome:
    """Run one vector. Exceptions are left to the caller, who knows from `enter` whose they are."""
    try:
        enter("inputs")
        plan = planner.plan(params, data_seed, module)
        enter("kernel")  # A backend may know beforehand that the op runs out of memory.
        check(plan, backend)
        enter("inputs")
        call = draw(plan)
        enter("reference")
        expected = reference(call)
    except planner.Invalid as error:
        return Outcome("NOT_RUN", "invalid", str(error))
    enter("kernel")
    execution = execute(call, backend, device)
    enter("judging")
    return outcome_of(judge(call, expected, execution, backend), 1000 * (execution.seconds or 0))


def check(plan: Plan, backend: Backend) -> None:
    if foreign := [axis for axis in plan.options if axis not in backend.axes]:
        raise Unsupported(f"the {backend.name} backend has no {foreign[0]}")
    backend.check(plan)


def execute(call: Call, backend: Backend, device: Any) -> Execution:
    before = _set_variables(call.env)
    start = time.perf_counter()
    try:
        done = backend.execute(call, device)
    finally:
        _set_variables(before)
    execution = done if isinstance(done, Execution) else Execution(list(done), time.perf_counter() - start)
    if not execution.inputs.keys() >= set(call.mutated):
        raise Unsupported(f"the {backend.name} backend can't read back what a kernel writes to its inputs")
    return execution


def _set_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns what they were."""
    before = {name: os.environ.pop(name, "") for name in variables}
    os.environ.update({name: value for name, value in variables.items() if value})
    return before


def warm_up() -> None:
    """Do every slow import and load every compiled loop, so that no vector's time pays for them."""
    backend_axes()
    # Autograd imports this on first use. A backward pass would too, but no fork may follow one.
    import_module("torch.fx.experimental.symbolic_shapes")
    run_trial({"op": "exp", "shape": [2]}, 0, get_backend(DEFAULT_BACKEND), None)
    comparison.warm_up()
