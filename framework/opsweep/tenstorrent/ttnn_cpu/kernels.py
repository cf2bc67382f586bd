"""The perfect kernel: an op's golden function on the stored inputs, its result stored as on a card."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
import ttnn

from opsweep.errors import Unsupported
from opsweep.formats import BLOCK, quantize
from opsweep.tenstorrent.ttnn_cpu.arguments import Parameter, bind, call_golden, is_used
from opsweep.tenstorrent.ttnn_cpu.composites import in_steps
from opsweep.tenstorrent.ttnn_cpu.references import OUTPUT_LAYOUTS, REFERENCES
from opsweep.tenstorrent.ttnn_cpu.tensors import (
    BLOCK_FLOATS,
    FLOATS,
    ComplexTensor,
    Resident,
    as_torch,
    tensors_in,
)

_DESTINATIONS = ("output_tensor", "optional_tensor", "optional_output_tensor")
# These choose where and how a kernel works, and leave the exact result as it is.
_PLACEMENT = re.findall(
    r"\w+",
    """applied_shard_scheme compute_config compute_kernel_config core_grid deallocate_input device
    dram_slice_config embeddings_type fast_and_approximate_mode layout memory_config
    numeric_stable output_layout output_tensor_shape output_tile pad_value padding_idx queue_id
    reallocate_halo_output slice_config sub_core_grids use_legacy use_multicore vector_mode""",
)
_DTYPE_NAMES = ("dtype", "output_dtype")
_ELEMENTWISE = ("unary", "binary", "ternary")


@dataclass(frozen=True)
class _Target:
    """How the results of one call are stored."""

    dtype: Any
    operands: list[Any]
    layout: Any
    memory_config: Any
    destination: Any
    """The tensors that the op overwrites, if any."""

    def dtype_for(self, result: torch.Tensor) -> Any:
        dtypes = [tensor.dtype for tensor in self.operands]
        if self.dtype is not None or not dtypes:
            return self.dtype or ttnn.bfloat16
        if result.dtype == torch.bool:
            return dtypes[0]
        floating = result.is_floating_point() or result.is_complex()
        fallback = ttnn.float32 if floating else ttnn.uint32
        return next((dtype for dtype in dtypes if (dtype in FLOATS) == floating), fallback)


def compute(
    op: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    effects: Collection[str],
    steps: dict[str, int] | None,
) -> Any:
    """`steps` hears of each composite op. Without it, they are computed in one step."""
    name = op.__name__.removeprefix("ttnn.")
    golden = REFERENCES.get(name) or op.golden_function
    if golden is None:
        raise Unsupported(f"ttnn.{name} has no golden function")
    bound = bind(op, args, {key: value for key, value in kwargs.items() if key not in ("queue_id", "cq_id")})
    target = _target(name, {each.name: value for each, value in bound.items() if value is not None})
    arguments = {each: value for each, value in bound.items() if _bears_on_result(each, value)}
    evaluate = partial(_evaluate, name, golden)
    if name not in REFERENCES and (ignored := _first_ignored(evaluate, arguments)):
        raise Unsupported(f"the golden function of ttnn.{name} ignores the argument {ignored!r}")
    result = evaluate(arguments)
    if result is None:
        raise Unsupported(f"the golden function of ttnn.{name} gives no result for these arguments")
    several, built, padded = isinstance(result, list | tuple), None, None
    if steps is not None and "output_rounding" in effects:
        built = in_steps(name, arguments, list(result) if several else [result], "padding" in effects)
    if built and steps is not None:
        steps[name] = built[1]
        outputs = [
            _store(each, None, replace(target, dtype=target.dtype or dtype), True) for each, dtype in built[0]
        ]
        stored = outputs if several else outputs[0]
    else:
        if "padding" in effects and _padding_matters(op, target):
            padded = _on_padded_tiles(evaluate, arguments, target.operands[0].shape[-1])
        stored = _store(result, padded, target, "output_rounding" in effects)
    if target.destination is None:
        return stored
    for old, new in zip(tensors_in(target.destination), tensors_in(stored), strict=True):
        old.overwrite(new)
    return target.destination


def _target(name: str, given: dict[str, Any]) -> _Target:
    operands = tensors_in([value for key, value in given.items() if key not in _DESTINATIONS])
    if name == "where":  # its result follows the values, not the condition
        operands.append(operands.pop(0))
    destination = next((given[key] for key in _DESTINATIONS if key in given), None)
    if destination is None and name.endswith("_"):
        destination = operands[0]
    elif name in ("copy", "assign") and "input_b" in given:
        destination = given["input_b"]
    like: Any = next(iter(tensors_in(destination) or operands), None)
    stated = next((given[key] for key in _DTYPE_NAMES if key in given), None)
    return _Target(
        like.dtype if isinstance(destination, Resident) else stated,
        operands,
        given.get("layout", given.get("output_layout", OUTPUT_LAYOUTS.get(name, like and like.layout))),
        given.get("memory_config", like and like.memory_config()),
        destination,
    )


def _first_ignored(evaluate: Callable[..., Any], arguments: dict[Parameter, Any]) -> str | None:
    for each, value in arguments.items():
        operand = tensors_in(value) and each.default is not None
        placement = each.name == "program_config" and not getattr(value, "fused_activation", None)
        if not (operand or placement or each.is_default(value)) and not is_used(evaluate, arguments, each):
            return each.name
    return None


def _bears_on_result(parameter: Parameter, value: Any) -> bool:
    if parameter.name in _DTYPE_NAMES:
        # Given a float dtype, a golden function would round as the host does.
        return value is not None and value not in FLOATS
    return parameter.name not in (*_PLACEMENT, *_DESTINATIONS) and not isinstance(value, ttnn.SigmoidMode)


def _evaluate(
    name: str,
    golden: Callable[..., Any],
    arguments: dict[Parameter, Any],
    prepare: Callable[[Any], Any] = lambda value: value,
) -> Any:
    values = {each: prepare(as_torch(value)) for each, value in arguments.items()}
    if not name.endswith("_bw"):
        return call_golden(golden, values)
    inputs = [value for value in list(values.values())[1:] if isinstance(value, torch.Tensor)]
    for value in inputs:
        value.requires_grad_(value.is_floating_point() or value.is_complex())
    gradients = call_golden(golden, values)
    if inputs[0].is_complex():  # the golden function gives each as its two parts, side by side
        return [each if each.is_complex() else torch.complex(*each.chunk(2, -1)) for each in gradients]
    return gradients


def _padding_matters(op: Any, target: _Target) -> bool:
    """An elementwise op also runs on a tile's padding, which shares its exponent with the last values."""
    family = type(op.function).__module__.rpartition(".")[2].removesuffix("_backward")
    widths = {tuple(tensor.shape)[-1:] for tensor in target.operands}
    if family not in _ELEMENTWISE or len(widths) != 1 or widths == {()}:
        return False
    return target.dtype_for(torch.empty(0)) in BLOCK_FLOATS and widths.pop()[0] % BLOCK != 0


def _on_padded_tiles(evaluate: Callable[..., Any], arguments: dict[Parameter, Any], width: int) -> Any:
    def pad(value: Any) -> Any:
        return (
            torch.nn.functional.pad(value, (0, -width % BLOCK)) if isinstance(value, torch.Tensor) else value
        )

    try:
        return evaluate(arguments, pad)
    except RuntimeError:  # such as `glu`, which halves the width: it is not elementwise after all
        return None


def _store(result: Any, padded: Any, target: _Target, rounded: bool) -> Any:
    if isinstance(result, list | tuple):
        pairs = zip(result, padded or [None] * len(result), strict=True)
        return (list if isinstance(result, list) else tuple)(_store(*pair, target, rounded) for pair in pairs)
    if not isinstance(result, torch.Tensor):
        return result
    result, dtype = result.detach(), target.dtype_for(result)
    if result.is_complex():
        return ComplexTensor(
            tuple(_store(part, None, target, rounded) for part in (result.real, result.imag))
        )
    layout = ttnn.TILE_LAYOUT if dtype in BLOCK_FLOATS else target.layout
    if dtype not in FLOATS:
        return Resident(result.to(torch.int32).contiguous(), dtype, layout, target.memory_config)
    result = result.float()
    if padded is not None and _extends(padded.detach().float(), result):
        values = quantize(padded.detach().float(), dtype, "device")[..., : result.shape[-1]]
    else:
        values = quantize(result, dtype, "device")
    stored = Resident(values.contiguous(), dtype, layout, target.memory_config)
    if not rounded:
        stored.leave_unrounded(result)
    return stored


def _extends(padded: torch.Tensor, result: torch.Tensor) -> bool:
    """Whether the padding left the real elements alone, as it does for a truly elementwise op."""
    if result.ndim == 0 or padded.shape != (*result.shape[:-1], result.shape[-1] + -result.shape[-1] % BLOCK):
        return False
    return torch.allclose(padded[..., : result.shape[-1]], result, rtol=1e-4, atol=1e-30, equal_nan=True)
