"""The ops that TT-NN builds from others, taken in the stored steps of the tensix model."""

from collections.abc import Mapping
from typing import Any

import torch
import ttnn

from opsweep.formats import FORMATS, get_format
from opsweep.ops import CATALOG
from opsweep.ops.call import Call, Input
from opsweep.tenstorrent.tensix.kernels import run
from opsweep.tenstorrent.tensix.recipes import RECIPES, outline
from opsweep.tenstorrent.ttnn_cpu.arguments import Parameter
from opsweep.tenstorrent.ttnn_cpu.tensors import FLOATS

_NAMES = {"logiteps_bw": "logit_bw"}
_KEYWORDS = {"rounding_mode": "round_mode", "eps": "epsilon", "variant": "approximate"}


def in_steps(
    name: str, arguments: Mapping[Parameter, Any], exact: list[Any], padding: bool
) -> tuple[list[tuple[torch.Tensor, Any]], int] | None:
    """Each output with its dtype, and the number of steps. None for an op of one step.

    `exact` is what the golden function gave. Steps that don't come to that in float32 are another op's.
    """
    name = _NAMES.get(name, name)
    tensors = [each for each in arguments.values() if isinstance(each, ttnn.Tensor)]
    if name not in RECIPES or len(tensors) != len(CATALOG[name].operands):
        return None
    if any(each.dtype not in FLOATS for each in tensors) or not all(map(torch.is_tensor, exact)):
        return None
    keywords = _keywords(name, arguments)
    call, wide = (_call(name, tensors, keywords, dtype) for dtype in (None, "float32"))
    built = outline(call)
    if built is None or built.steps < 2 or len(built.formats) != len(exact):
        return None
    if not all(map(_agree, run(wide, lambda _: FORMATS["float32"], "device", False).outputs, exact)):
        return None
    outputs = run(call, built.formats.__getitem__, "device", padding).outputs
    dtypes = [getattr(ttnn, form.name) for form in built.formats]
    return list(zip(outputs, dtypes, strict=True)), built.steps


def _keywords(name: str, arguments: Mapping[Parameter, Any]) -> dict[str, Any]:
    """By name, or else in order."""
    known = CATALOG[name].keywords
    given = {
        _KEYWORDS.get(each.name, each.name): value
        for each, value in arguments.items()
        if not isinstance(value, ttnn.Tensor)
    }
    if "approximate" in given:
        given["approximate"] = "tanh" if "tanh" in str(given["approximate"]).lower() else "none"
    others = [value for key, value in given.items() if key not in known and value is not None]
    missing = [key for key in known if key not in given]
    return {key: given[key] for key in known if key in given} | dict(zip(missing, others, strict=False))


def _call(name: str, tensors: list[Any], keywords: dict[str, Any], dtype: str | None) -> Call:
    operands = []
    for at, tensor in enumerate(tensors):
        values = tensor.to_torch().float()
        operands.append(
            Input(
                name=str(at),
                label=str(at),
                role="value",
                shape=tuple(values.shape),
                dtype=dtype or get_format(tensor.dtype).name,
                range=None,
                drawn=values,
                stored=values,
            )
        )
    return Call(op=CATALOG[name], operands=tuple(operands), kwargs=keywords)


def _agree(steps: torch.Tensor, exact: torch.Tensor) -> bool:
    """In most places: even float32 steps overflow and cancel."""
    if steps.shape != exact.shape:
        return False
    finite = steps.isfinite() & exact.isfinite()
    close = torch.isclose(steps.float(), exact.detach().float(), rtol=1e-2, atol=1e-6)
    return bool(close[finite].sum() >= 0.9 * finite.sum())
