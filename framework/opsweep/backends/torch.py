"""PyTorch's eager ops, on the CPU or on CUDA devices."""

from __future__ import annotations

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from opsweep.backends.base import Backend, Execution, Script
from opsweep.errors import InfrastructureError, Unsupported, unknown
from opsweep.formats import FORMATS, get_format
from opsweep.model import Status
from opsweep.ops.call import Call, Plan, Slot, as_outputs
from opsweep.ops.deferred import torch
from opsweep.ops.source import function_name
from opsweep.values.source import call_source

if TYPE_CHECKING:
    from torch import Tensor

_USUAL_LAYOUTS = ("contiguous", "row_major")
_NO_KERNEL = re.compile(
    r"not implemented for|not supported for|[Pp]romotion for .* not supported|unsupported dtype"
)
_NO_MIXING = re.compile(r"dtype|scalar type|did not match")
# By default, CUDA adds up 16-bit matmuls partly in 16 bits, and convolves float32 with 10-bit mantissas.
_SHORTCUTS = (
    "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "torch.backends.cudnn.allow_tf32",
)


class TorchBackend(Backend):
    name = "torch"
    description = "PyTorch's eager ops, on --device cpu or cuda"
    layouts = (*_USUAL_LAYOUTS, "strided", "transposed", "offset", "row_padded", "expanded", "channels_last")
    usual_axes: ClassVar = {
        **Backend.usual_axes,
        "layout": tuple(name for name in layouts if name != "row_major"),
    }
    holds_state = False

    @property
    def _device(self) -> str:
        name = (self.options.device or "cpu").strip().lower()
        if not re.fullmatch(r"cpu|cuda(:\d+)?(,(cuda:)?\d+)*", name):
            raise unknown("device", name, ["cpu", "cuda", "cuda:0"], f"for the {self.name} backend")
        return name

    @property
    def arch(self) -> str:
        return self._device.partition(":")[0]

    @property
    def resource(self) -> str:
        return "CPU" if self.arch == "cpu" else "GPU"

    def devices(self) -> list[str] | None:
        if self._device == "cpu":
            return None
        if chosen := re.findall(r"\d+", self._device):
            return [f"cuda:{index}" for index in dict.fromkeys(chosen)]
        # Asked in a process of its own: workers can't use CUDA after a fork from one that has touched it.
        ask = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
        count = int(subprocess.run(ask, capture_output=True, text=True, check=True).stdout.split()[-1])
        if not count:
            raise InfrastructureError("torch sees no CUDA device")
        return [f"cuda:{index}" for index in range(count)]

    def replay_device(self, device: str | None, arch: str) -> str | None:
        return device or ("cuda" if arch == "cuda" else None)

    def prepare(self) -> None:
        """Before the module's import, which may turn the shortcuts on again."""
        for shortcut in _SHORTCUTS if self.arch == "cuda" else ():
            owner, _, name = shortcut.rpartition(".")
            setattr(resolve_name(owner), name, False)

    @contextmanager
    def open(self) -> Iterator[Any]:
        if self._device == "cpu" and "torch" not in sys.modules:
            yield "cpu"
            return
        device = torch.device(self._device)
        if device.type == "cuda":
            try:
                torch.cuda.set_device(device.index or 0)
                torch.zeros(1, device=device)
            except (AssertionError, AttributeError, RuntimeError) as error:
                raise InfrastructureError(f"can't open {device}: {error}") from error
        yield device

    def check(self, plan: Plan) -> None:
        for dtype in (*(slot.dtype for slot in plan.operands), *plan.stated_dtypes):
            if FORMATS[dtype].is_block:
                raise Unsupported(f"torch has no {dtype}; choose another --backend")
        for slot in plan.operands:
            if slot.layout and slot.layout not in self.layouts:
                raise Unsupported(f"torch has no {slot.layout} layout; choose another --backend")
        if plan.output_memory_config is not None or any(s.memory_config is not None for s in plan.operands):
            raise Unsupported("torch has no memory configs; choose another --backend")

    def output_dtype(self, plan: Plan, index: int) -> str:
        if plan.op.forward:
            return plan.inputs[index].dtype
        if plan.op.gives == "truth":
            return "bool"
        if plan.gives_indices(index) or plan.op.gives == "first":
            return super().output_dtype(plan, index)
        dtype = _promoted(plan.inputs, plan.op.elementwise)
        return "int64" if plan.op.gives == "total" and not FORMATS[dtype].is_float else dtype

    def execute(self, call: Call, device: Any) -> Execution:
        from opsweep.memory.guards import Guards

        guards = Guards(call.poison, device or "cpu")
        with guards.up():
            tensors = _operands(call, device or "cpu")
            guards.watch([slot.label for slot in call.operands], tensors)
            outputs, seconds = self._timed(call, tensors)
        fault, held = guards.fault(outputs), dict(enumerate(tensors))
        if call.kernel or call.poison is not None:
            inputs = {at: each.detach().cpu() for at, each in held.items() if _is_as_stored(call, at)}
        else:
            inputs = {}
        for index, each in enumerate([] if call.kernel else outputs):
            dtype = call.stated_dtype(index)
            outputs[index] = each.detach().to("cpu", FORMATS[dtype].torch_dtype if dtype else each.dtype)
        return Execution(outputs, seconds, (), inputs, fault, held)

    def _timed(self, call: Call, tensors: list[Tensor]) -> tuple[list[Any], float]:
        wait = torch.cuda.synchronize if tensors[0].is_cuda else lambda: None
        try:
            function = self._function(call, tensors)
            wait()
            start = time.perf_counter()
            outputs = as_outputs(function(*tensors, **call.kwargs))
            wait()
            return outputs, time.perf_counter() - start
        except RuntimeError as error:
            mixed = len({slot.dtype for slot in call.operands}) > 1
            reason = str(error).strip().partition("\n")[0]
            if not call.kernel and (_NO_KERNEL.search(reason) or (mixed and _NO_MIXING.search(reason))):
                raise Unsupported(f"torch can't run {call.op.name} on these dtypes: {reason}") from None
            raise

    def _function(self, call: Call, tensors: list[Tensor]) -> Callable[..., Any]:
        return call.kernel or call.op.function

    def usable(self, status: Status) -> bool:
        """After an illegal access or a device-side assertion, every CUDA call in the process fails."""
        if self.arch == "cpu":
            return True
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return False
        return True

    def script(self, plan: Plan) -> Script:
        return self._script(plan, "kernel" if plan.kernel else function_name(plan.op))

    def _script(self, plan: Plan, function: str, definitions: str = "") -> Script:
        from opsweep.formats.tensors import copies
        from opsweep.memory.layouts import laid_out

        if self.arch == "cuda":
            definitions = "".join(f"{each} = False\n" for each in _SHORTCUTS) + definitions
        layouts = [_layout(plan, at) for at in range(len(plan.operands))]
        carried = (laid_out,) if any(layouts) else ()
        if plan.kernel:
            stored = ", ".join(slot.variable for slot in plan.operands)
            lines = [f"tensors = copies([{stored}], {self.arch!r})"]
            for at, layout in enumerate(layouts):
                if layout:
                    lines.append(f"tensors[{at}] = laid_out(tensors[{at}], {layout!r})")
            lines.append(f"actual = as_outputs({call_source(function, ['*tensors'], plan.kwargs)})")
            lines.append("after = {at: each.detach().cpu() for at, each in enumerate(tensors)}")
            return Script("\n".join(lines), definitions=definitions, carried=(copies, *carried))
        arguments = []
        for slot, layout in zip(plan.operands, layouts, strict=True):
            tensor = slot.variable if self.arch == "cpu" else f'{slot.variable}.to("cuda")'
            if (working := _working(plan, slot)) != slot.dtype:
                tensor += f".to(torch.{working})"
            arguments.append(f"laid_out({tensor}, {layout!r})" if layout else tensor)
        lines = [f"actual = as_outputs({call_source(function, arguments, plan.kwargs)})"]
        if isinstance(plan.output_dtypes, str) and plan.op.gives != "ranking":
            lines.append(f"actual = [each.to(torch.{plan.output_dtype}) for each in actual]")
        else:
            stated = {at: plan.stated_dtype(at) for at in range(max(1, len(plan.output_dtypes or ())))}
            lines += [
                f"actual[{at}] = actual[{at}].to(torch.{dtype})" for at, dtype in stated.items() if dtype
            ]
        if self.arch != "cpu":
            lines.append("actual = [each.cpu() for each in actual]")
        return Script("\n".join(lines), definitions=definitions, carried=carried)


def _promoted(slots: list[Slot], elementwise: bool) -> str:
    """torch's rule, by which an operand with no dimensions counts only if it is of a higher kind."""
    if len({slot.dtype for slot in slots}) == 1:
        return slots[0].dtype
    samples = [
        torch.empty([0] if slot.shape or not elementwise else [], dtype=FORMATS[slot.dtype].torch_dtype)
        for slot in slots
    ]
    return get_format(reduce(torch.mul, samples).dtype).name


def _working(plan: Plan, slot: Slot) -> str:
    """The dtype that the op gets. A wider `output_dtype` widens the operands, or it would gain nothing."""
    own, wanted = FORMATS[slot.dtype], FORMATS[plan.output_dtype or slot.dtype]
    wider = own.is_float == wanted.is_float and wanted.bits >= own.bits and wanted != own
    if plan.kernel or plan.op.gives in ("cast", "truth", "index") or not wider:
        return slot.dtype
    return "float32" if own.is_float and wanted.bits <= 16 else wanted.name


def _is_as_stored(call: Call, at: int) -> bool:
    return _working(call, call.operands[at]) == call.operands[at].dtype


def _operands(call: Call, device: Any) -> list[Tensor]:
    from opsweep.formats.tensors import copies
    from opsweep.memory.layouts import laid_out
    from opsweep.memory.poison import NAN

    stored, poison = [each.stored for each in call.operands], NAN if call.poison is None else call.poison
    # Eager ops don't write to their inputs.
    may_write = call.kernel or call.poison is not None
    tensors = copies(stored, device) if may_write else [each.to(device) for each in stored]
    return [
        laid_out(tensors[at].to(FORMATS[_working(call, slot)].torch_dtype), _layout(call, at), poison)
        for at, slot in enumerate(call.operands)
    ]


def _layout(plan: Plan, at: int) -> str | None:
    """None for the usual one. Nothing can write a result to an expanded tensor."""
    layout = plan.operands[at].layout
    return None if layout in _USUAL_LAYOUTS or (layout == "expanded" and at in plan.mutated) else layout
