"""What each output of a call is judged by: the formats that it may have, and its limits in each."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from opsweep.backends import Backend
from opsweep.comparison import Budget, Criteria
from opsweep.comparison.criteria import criteria_for
from opsweep.errors import InputError
from opsweep.formats import FORMATS, Format, get_format
from opsweep.noise import Precision
from opsweep.ops.call import Plan

_INTEGERS = [form for form in FORMATS.values() if form.kind == "int"]
_DOUBLE = Precision(2 * FORMATS["float64"].eps, FORMATS["float64"].tiny)
"""In float64 the reference rounds as much as the kernel does."""
_USUAL = [FORMATS[name] for name in ("float32", "bfloat16", "float16")]


def check_counts(plan: Plan, count: int) -> None:
    """A value for each output must have as many as there are, or one would go to the wrong output."""
    for axis, value in {"output_dtype": plan.output_dtypes, **plan.thresholds}.items():
        if isinstance(value, tuple) and len(value) != count:
            raise InputError(f"{axis} has {len(value)} entries, but the reference gives {count} output(s)")


def accepted_formats(plan: Plan, backend: Backend, index: int, expected: Sequence[Tensor]) -> list[Format]:
    """The usual one first."""
    written = [FORMATS[plan.operands[at].dtype] for at in plan.mutated]
    want, stated, is_own = expected[index], plan.stated_dtype(index), plan.op.expression is None
    # One dtype for several outputs of a module's reference doesn't turn its indices into floats.
    shared = is_own and len(expected) > 1 and isinstance(plan.output_dtypes, str)
    if stated and not (shared and FORMATS[stated].is_float != want.is_floating_point()):
        found = [FORMATS[stated]]
    elif is_own:
        found = _own_formats(plan, want)
    elif plan.gives_indices(index):
        found = [FORMATS[backend.output_dtype(plan, index)], *_INTEGERS]
    else:
        others = [FORMATS[slot.dtype] for slot in plan.operands] if backend.follows_any_operand else []
        found = [FORMATS[backend.output_dtype(plan, index)], *others]
    return list(dict.fromkeys([*found, *(form for form in written if form.is_float == found[0].is_float)]))


def _own_formats(plan: Plan, expected: Tensor) -> list[Format]:
    """No library's rule applies to a module's op, so its output may have the format of any operand."""
    operands = [FORMATS[slot.dtype] for slot in plan.inputs]
    if expected.dtype is torch.bool:
        return [FORMATS["bool"]]
    if not expected.is_floating_point():
        return [*(form for form in operands if form.kind == "int"), FORMATS["int64"], *_INTEGERS]
    if expected.element_size() <= 2:  # The reference casts it, and so says what it is.
        return [get_format(expected.dtype)]
    found = [form for form in operands if form.is_float]
    # Results of integers and of float8 are wider than they are, and two 16-bit formats promote to float32.
    if not found or any(map(_is_float8, found)):
        found += _USUAL
    elif len(set(found)) > 1:
        found.append(FORMATS["float32"])
    return found if expected.dtype is torch.float64 else [*found, get_format(expected.dtype)]


def _is_float8(form: Format) -> bool:
    return form.kind == "float" and form.bits < 16


def wraps(plan: Plan, index: int) -> bool:
    """A catalog op on integers is arithmetic in their dtype. A module's reference wraps only if it casts."""
    return plan.reference is None and not plan.gives_indices(index)


def _floats(plan: Plan, outputs: Sequence[Format]) -> list[Format]:
    operands = [FORMATS[slot.dtype] for slot in plan.operands if slot.role not in ("mask", "out")]
    return [form for form in (*operands, *outputs) if form.is_float]


def thresholds(plan: Plan, index: int, form: Format, expected: Sequence[Tensor]) -> dict[str, float]:
    """One threshold for all the outputs is meant for the floats among them, and loosens no index."""
    stated = plan.stated_thresholds(index)
    if form.is_float or not any(each.is_floating_point() for each in expected):
        return stated
    return {
        name: limit
        for name, limit in stated.items()
        if isinstance(plan.thresholds[name], tuple) or len(expected) == 1
    }


def criteria(plan: Plan, backend: Backend, form: Format, stated: Mapping[str, float]) -> Criteria:
    """In a stepwise op, a step may be stored in the coarsest format of the call."""
    budget = backend.budget(plan)
    unit = max(_floats(plan, [form]), key=lambda each: each.eps, default=form) if budget.stepwise else form
    return criteria_for(budget, unit, **stated)


def precisions(
    plan: Plan, backend: Backend, accepted: Sequence[Sequence[Format]]
) -> tuple[list[Precision], Precision]:
    """What the steps that come from each operand may be stored in, and the precision of the arithmetic."""
    budget, floats = backend.budget(plan), _floats(plan, [form for forms in accepted for form in forms])
    inside = _DOUBLE if all(form.bits == 64 for form in floats) else _precision([FORMATS["float32"]])
    operands = [FORMATS[slot.dtype] for slot in plan.operands]
    if budget.stepwise:
        stored = [_precision(floats, inside) if form.is_float else inside for form in operands]
    elif plan.op.expression is not None:  # A catalog op is one kernel, unless its budget says otherwise.
        stored = [inside for _ in operands]
    else:
        # No kernel stores a step in float8. It widens such an operand to the other formats of the call.
        wider = [form for form in floats if not _is_float8(form)]
        stored = [_precision(wider if _is_float8(form) else [form], inside) for form in operands]
    return stored, inside


def delivered(
    budget: Budget, limits: Criteria, form: Format, stored: list[Precision], inside: Precision
) -> Precision | None:
    """What the steps that lead to an output may be stored in. None where no noise is allowed for."""
    if budget.worst < 1 or limits.bounds_elements:
        return None
    return max(stored) if budget.stepwise or not form.is_float else _precision([form], inside)


def _precision(forms: Sequence[Format], *least: Precision) -> Precision:
    """The coarsest."""
    each = [*least, *(Precision(form.eps, form.tiny) for form in forms if form.is_float)]
    return Precision(max(one.eps for one in each), max(one.tiny for one in each))


def canonical_format(plan: Plan, form: Format, canonical: Tensor) -> Format:
    """The format in which an output is judged once `canonical` has made another kind of tensor of it."""
    if canonical.is_floating_point():
        return form if form.is_float else next(iter(_floats(plan, [])), FORMATS["float64"])
    return FORMATS["bool" if canonical.dtype is torch.bool else "int64"]
