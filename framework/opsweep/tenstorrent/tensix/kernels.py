"""Run an op as the device would: on padded tiles, with every result stored through the packer.

Only the padding that shares a block with real values can change them, so only that much is computed:
the last dimension is filled up to a multiple of 16.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsweep.backends import Execution
from opsweep.formats import BLOCK, FORMATS, Format, as_tensor, convert, is_array, quantize
from opsweep.formats.tensors import copies
from opsweep.memory.guards import Guards
from opsweep.ops.call import Call, Input, as_outputs
from opsweep.tenstorrent.tensix.recipes import recipe_for
from opsweep.tenstorrent.tensix.settings import PAD, pad_value
from opsweep.tenstorrent.tensix.steps import Device, Stored


class Padded(NamedTuple):
    values: Tensor
    width: int
    """Of the real values, which come first in each row."""

    @property
    def real(self) -> Tensor:
        return self.values[..., : self.width]


class Packer(Device):
    def __init__(self, rounding: str, padding: bool) -> None:
        super().__init__()
        self._rounding, self._padding = rounding, padding

    def pad(self, tensor: Tensor, fill: float = 0) -> Padded:
        tensor = tensor if tensor.ndim else tensor[None]
        width = tensor.shape[-1]
        missing = -width % BLOCK if self._padding else 0
        return Padded(torch.nn.functional.pad(tensor, (0, missing), value=fill) if missing else tensor, width)

    def compute(self, function: str | Callable[..., Any], operands: tuple[Any, ...], whole: bool) -> Padded:
        run = _primitive(function) if isinstance(function, str) else function
        values = [each.value if isinstance(each, Stored) else each for each in operands]
        if whole:
            return self.pad(run(*(each.real if isinstance(each, Padded) else each for each in values)))
        arguments, width = _broadcastable(values)
        return Padded(run(*arguments), width)

    def store(self, result: Padded, form: Format) -> Padded:
        values = result.values
        if not (form is FORMATS["float32"] and values.dtype is torch.float32):
            values = quantize(values, form, self._rounding)
        return Padded(values, result.width)

    def read(self, result: Padded, form: Format) -> Tensor:
        """Store a last step, and bring it to the host."""
        return Padded(convert(result.values, form, self._rounding), result.width).real


def _primitive(name: str) -> Callable[..., Any]:
    home = next(each for each in (torch, torch.special, torch.nn.functional) if hasattr(each, name))
    function: Callable[..., Any] = getattr(home, name)
    return function


def _broadcastable(values: list[Any]) -> tuple[list[Any], int]:
    """The operands of an elementwise step, and its width. A single column spreads over the padding too."""
    widths = {each.width for each in values if isinstance(each, Padded)}
    width = max(widths - {1}, default=1)
    return [
        (each.values if each.width == width else each.real) if isinstance(each, Padded) else each
        for each in values
    ], width


def run(
    call: Call,
    output_format: Callable[[int], Format],
    rounding: str,
    padding: bool,
    function: Callable[..., Tensor] | None = None,
) -> Execution:
    """`function` stands in for the exact op. Without `padding`, the real values are alone in their blocks."""
    dtypes = (*(each.dtype for each in call.operands), output_format(0).name)
    padding = padding and any(FORMATS[dtype].is_block for dtype in dtypes)
    if padding and call.options.get(PAD):
        call = dataclasses.replace(
            call, operands=tuple(_beside_padding(call, each) for each in call.operands)
        )
    if call.kernel is None:
        return Execution(_run_op(call, output_format, rounding, padding, function))
    packer, guards = Packer(rounding, padding), Guards(call.poison)
    with guards.up():
        tensors = copies([each.stored for each in call.operands])
        guards.watch([slot.label for slot in call.operands], tensors)
        outputs = as_outputs(call.kernel(*tensors, **call.kwargs))
    after = {at: each.detach() for at, each in enumerate(tensors)}
    for at in call.mutated:
        after[at] = convert(after[at], call.operands[at].dtype, rounding)
    stored = _stored(call, outputs, packer, output_format, padding)
    return Execution(stored, inputs=after, fault=guards.fault(outputs), held=dict(enumerate(tensors)))


def _beside_padding(call: Call, operand: Input) -> Input:
    """The host rounds the padding into the same blocks as the real values."""
    if not FORMATS[operand.dtype].is_block:
        return operand
    values, width = Packer("host", True).pad(operand.stored, pad_value(call, operand))
    stored = quantize(values, operand.dtype)[..., :width].reshape(operand.shape)
    return dataclasses.replace(operand, stored=stored)


def _run_op(
    call: Call,
    output_format: Callable[[int], Format],
    rounding: str,
    padding: bool,
    function: Callable[..., Tensor] | None,
) -> list[Any]:
    def compute(tensors: list[Tensor]) -> list[Tensor]:
        return [function(*tensors)] if function else _exactly(call, tensors)

    packer = Packer(rounding, padding)
    if recipe := recipe_for(call):
        results = _run_recipe(call, recipe, packer)
    elif call.op.elementwise and padding:
        pairs = zip(call.exact_inputs(False), call.operands, strict=True)
        arguments, width = _broadcastable([packer.pad(each, pad_value(call, slot)) for each, slot in pairs])
        results = [Padded(each, width) for each in compute(arguments)]
    else:
        outputs = compute(call.exact_inputs(False))
        return [convert(each, output_format(index), rounding) for index, each in enumerate(outputs)]
    outputs = [packer.read(each, output_format(index)) for index, each in enumerate(results)]
    return outputs if any(each.shape for each in call.operands) else [each[0] for each in outputs]


def _exactly(call: Call, tensors: list[Tensor]) -> list[Tensor]:
    return [
        each.detach()
        for each in as_outputs(call.op.function(*tensors[: len(call.op.operands)], **call.op_kwargs))
    ]


def _run_recipe(call: Call, recipe: Callable[..., Any], packer: Packer) -> list[Padded]:
    operands = [
        Stored(packer, FORMATS[each.dtype], packer.pad(each.stored.float(), pad_value(call, each)))
        for each in call.operands
    ]
    for each in operands:
        each.value = each.result  # The host stored these, not the packer.
    return [each.result for each in as_outputs(recipe(*operands, **call.arguments))]


def _stored(
    call: Call,
    outputs: list[Any],
    packer: Packer,
    output_format: Callable[[int], Format],
    padding: bool,
) -> list[Any]:
    """A user's kernel sees the real values alone. The padding gets what the op makes of its inputs'."""
    fills: list[Tensor] = []
    if padding and call.op.elementwise:
        pairs = zip(call.exact_inputs(False), call.operands, strict=True)
        fills = _exactly(call, [each.new_full([1], pad_value(call, slot)) for each, slot in pairs])
    stored = []
    for index, output in enumerate(outputs):
        form = output_format(index)
        # What is no tensor, or of the wrong kind, goes on unchanged for the verdict to name.
        if is_array(output) and _fits(tensor := as_tensor(output), form):
            result = packer.pad(tensor.float() if form.is_float else tensor)
            if index < len(fills):
                result.values[..., result.width :] = fills[index]
            output = packer.read(result, form).reshape(tensor.shape)
        stored.append(output)
    return stored


def _fits(output: Tensor, form: Format) -> bool:
    return not output.is_complex() and (
        output.dtype is torch.bool or output.is_floating_point() == form.is_float
    )
