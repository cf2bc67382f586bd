"""Which part of each input an element is computed from, for an op that isn't elementwise."""

from collections.abc import Mapping, Sequence

import torch
from msgspec.structs import replace
from torch import Tensor

from opsweep.analysis.explain.records import Element, Region
from opsweep.ops.call import Call, as_outputs
from opsweep.trial.expectation import reference_keywords


def whole_regions(inputs: Mapping[str, Tensor]) -> dict[str, Region]:
    return {
        name: _region(each, torch.ones_like(each, dtype=torch.bool))
        for name, each in inputs.items()
        if each.numel()
    }


def with_regions(elements: Sequence[Element], call: Call, output: int) -> tuple[Element, ...]:
    """An element depends on the values in which the reference has a slope."""
    stored = {each.label: each.stored.detach() for each in call.operands if each.role != "out"}
    whole = whole_regions(stored)
    try:
        slopes = [] if call.canonical else _slopes(elements, call, output)
    except Exception:  # The reference leaves torch, or has no derivative.
        slopes = []
    found = [
        whole
        | {name: _region(stored[name], used) for name, used in each.items() if name in whole and used.any()}
        for each in slopes
    ]
    return tuple(replace(each, regions=found[at] if found else whole) for at, each in enumerate(elements))


def _slopes(elements: Sequence[Element], call: Call, output: int) -> list[dict[str, Tensor]]:
    inputs = [
        each.detach().clone().requires_grad_(each.is_floating_point()) for each in call.exact_inputs(False)
    ]
    floats = {
        slot.label: each for slot, each in zip(call.operands, inputs, strict=True) if each.requires_grad
    }
    with torch.enable_grad():
        # `reference_function` would cut the outputs off from the graph.
        given = [each.clone() for each in inputs[: None if call.reference else len(call.op.operands)]]
        outputs = as_outputs((call.reference or call.op.function)(*given, **reference_keywords(call)))
        result = torch.atleast_1d(outputs[output])
        found = [
            torch.autograd.grad(
                result[each.index], list(floats.values()), retain_graph=True, allow_unused=True
            )
            for each in elements
        ]
    # A NaN or an infinity anywhere makes slopes of NaN in places that the element doesn't depend on.
    return [
        {
            name: slope.nan_to_num(0) != 0
            for name, slope in zip(floats, each, strict=True)
            if slope is not None
        }
        for each in found
    ]


def _region(values: Tensor, used: Tensor) -> Region:
    """The smallest box around the used values."""
    box, words = [], []
    for dim, size in enumerate(used.shape):
        places = used.movedim(dim, 0).reshape(size, -1).any(1).nonzero()
        first, end = int(places[0]), int(places[-1]) + 1
        box.append(slice(first, end))
        words.append(str(first) if end - first == 1 else ":" if end - first == size else f"{first}:{end}")
    part = values[tuple(box)]
    part = part.abs() if part.is_complex() else part.double()
    return Region(f"[{', '.join(words)}]", part.numel(), float(part.min()), float(part.max()))
