"""What a call should give."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsweep.errors import InputError
from opsweep.formats import FORMATS
from opsweep.formats.rounding import as_tensor
from opsweep.ops.call import Call, Plan, as_outputs
from opsweep.trial.functions import signature
from opsweep.trial.planning import refusal


def reference(call: Call, from_source: bool | None = None) -> list[Tensor]:
    """The exact outputs: float64, integers or bool. `from_source` overrides the vector's choice."""
    tensors, keywords = call.exact_inputs(from_source), reference_keywords(call)
    if call.reference:
        outputs = as_outputs(call.reference(*(each.clone() for each in tensors), **keywords))
        if not outputs or not all(
            isinstance(each, Tensor | np.ndarray | np.generic | float | int) for each in outputs
        ):
            raise InputError(f"`reference` must return a tensor or several, not {outputs!r:.80}")
    else:
        try:
            outputs = as_outputs(call.op.function(*tensors, **keywords))
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            if "allocate" in str(error):
                raise
            raise refusal(call.op, error) from None
    return list(map(as_tensor, outputs))


def reference_keywords(plan: Plan) -> dict[str, Any]:
    if plan.reference is None:
        return plan.op_kwargs
    takes = signature(plan.reference)
    defaults = {name: value for name, value in plan.op.keywords.items() if name in takes.named}
    return defaults | {name: value for name, value in plan.kwargs.items() if takes.takes(name)}


def readings(plan: Plan) -> list[dict[str, float]]:
    """The other ways in which a sound kernel may read a number such as 0.1: as float32, or in its dtype."""
    # A default that is slightly off changes a value slightly, but can turn a truth value over.
    keywords = {**plan.op.keywords, **plan.op_kwargs} if plan.op.gives == "truth" else plan.op_kwargs
    numbers = {name: value for name, value in keywords.items() if type(value) is float or name == "scalar"}
    dtypes = {slot.dtype for slot in plan.inputs if FORMATS[slot.dtype].kind == "float"} - {"float64"}
    found: list[dict[str, float]] = []
    for dtype in dict.fromkeys(["float32", *sorted(dtypes)] if dtypes and numbers else []):
        rounded = torch.tensor(list(numbers.values()), dtype=torch.float64).to(FORMATS[dtype].torch_dtype)
        reading = dict(zip(numbers, rounded.tolist(), strict=True))
        if reading != numbers and reading not in found and rounded.isfinite().all():
            found.append(reading)
    return found
