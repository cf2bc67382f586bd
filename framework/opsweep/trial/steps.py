"""The steps of one trial. Each can be called alone, and none changes the tensors of a `Call`."""

import os
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from opsweep import comparison
from opsweep.backends import Backend, get_backend
from opsweep.errors import Unsupported
from opsweep.formats import FORMATS, convert
from opsweep.inputs import draw as drawing
from opsweep.model import Outcome
from opsweep.ops.call import Call, Operand, Plan
from opsweep.trial import planning
from opsweep.trial.axes import backend_axes
from opsweep.trial.judging import judge, verdict
from opsweep.trial.referencing import reference


def run_trial(
    params: Mapping[str, Any], data_seed: int, backend: Backend, device: Any, module: ModuleType | None = None
) -> Outcome:
    """Run one vector. `Unsupported` and the op's own exceptions are left to the caller."""
    try:
        plan = planning.plan(params, data_seed, module)
        check(plan, backend)
        call = draw(plan)
        expected = reference(call)
    except planning.Invalid as error:
        return Outcome("NOT_RUN", "invalid", str(error))
    actual = execute(call, backend, device)
    return verdict(judge(call, expected, actual, backend), 1000 * (backend.op_seconds or 0))


def check(plan: Plan, backend: Backend) -> None:
    if foreign := [axis for axis in plan.options if axis not in backend.axes]:
        raise Unsupported(f"the {backend.name} backend has no {foreign[0]}")
    backend.check(plan)


def draw(plan: Plan) -> Call:
    """Draw the operands in order, `grad` first."""
    # What torch.manual_seed does for the CPU, without its far slower visit to every other device type.
    torch.default_generator.manual_seed(plan.data_seed)
    tensors = [
        drawing.draw(slot.shape, slot.range, FORMATS[slot.dtype], plan.drawn_coarsely(slot))
        for slot in plan.operands
    ]
    return bind(plan, tensors)


def bind(plan: Plan, tensors: Sequence[Tensor]) -> Call:
    """The call on these tensors, which stand for the drawn ones. Their shapes replace the plan's."""
    operands = []
    for slot, drawn in zip(plan.operands, tensors, strict=True):
        fields = vars(slot).copy()
        fields.update(shape=tuple(drawn.shape), drawn=drawn, stored=convert(drawn, slot.dtype))
        operands.append(Operand(**fields))
    stated = {name: getattr(plan, name) for name in Plan.__dataclass_fields__ if name != "operands"}
    return Call(**stated, operands=tuple(operands))


def execute(call: Call, backend: Backend, device: Any) -> list[Tensor]:
    """The backend's outputs. Afterwards `backend.op_seconds` is the op's own time."""
    backend.op_seconds = None
    start = time.perf_counter()
    before = _set_variables(call.env)
    try:
        outputs = backend.execute(call, device)
    finally:
        _set_variables(before)
    if backend.op_seconds is None:
        backend.op_seconds = time.perf_counter() - start
    return outputs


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
    run_trial({"op": "exp", "shape": [2], "dtype": "bfloat8_b"}, 0, get_backend("tensix"), None)
    comparison.warm_up()
