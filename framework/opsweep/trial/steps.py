"""Handing a call to a backend, which changes none of the call's own tensors."""

import os
import time
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from opsweep.backends import Backend, Execution
from opsweep.errors import Unsupported
from opsweep.memory.faults import overwritten
from opsweep.ops.call import Call, Plan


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
    if execution.fault is not None:
        return execution
    for at, after in execution.inputs.items():
        operand = call.operands[at]
        if (
            at not in call.mutated
            and (found := overwritten(operand.label, operand.stored, after)) is not None
        ):
            return replace(execution, fault=found)
    return execution


def _set_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns what they were."""
    before = {name: os.environ.pop(name, "") for name in variables}
    os.environ.update({name: value for name, value in variables.items() if value})
    return before
