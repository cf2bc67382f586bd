"""PyTorch's eager ops, on the CPU or on CUDA devices."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING, Any

from opsweep.backends.base import Backend, Script
from opsweep.errors import InfrastructureError, Unsupported, unknown
from opsweep.formats import FORMATS, get_format
from opsweep.model import Status
from opsweep.ops.call import Call, Plan, Slot, as_outputs, call_source

if TYPE_CHECKING:
    from torch import Tensor

_LAYOUTS = {
    "strided": "torch.stack([{0}, {0}], -1)[..., 1]",
    "transposed": "{0}.mT.contiguous().mT",
}
"""Source for the same values in another order in memory, so that a repro lays them out as the run did."""
_NO_KERNEL = re.compile(
    r"not implemented for|not supported for|[Pp]romotion for .* not supported|unsupported dtype"
)
_NO_MIXING = re.compile(r"dtype|scalar type|did not match")


class TorchBackend(Backend):
    name = "torch"
    description = "PyTorch's eager ops, on --device cpu or cuda"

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

    @contextmanager
    def open(self) -> Iterator[Any]:
        if self._device == "cpu" and "torch" not in sys.modules:
            yield "cpu"
            return
        import torch

        device = torch.device(self._device)
        if device.type == "cuda":
            try:
                torch.cuda.set_device(device.index or 0)
                torch.zeros(1, device=device)
            except (AssertionError, AttributeError, RuntimeError) as error:
                raise InfrastructureError(f"can't open {device}: {error}") from error
        yield device

    def check(self, plan: Plan) -> None:
        for dtype in (*(slot.dtype for slot in plan.operands), plan.output_dtype):
            if dtype and FORMATS[dtype].is_block:
                raise Unsupported(f"torch has no {dtype}; the tensix backend does")
        if any(slot.layout == "tile" for slot in plan.operands):
            raise Unsupported("torch has no tile layout; the tensix backend does")
        if plan.output_memory_config is not None or any(s.memory_config is not None for s in plan.operands):
            raise Unsupported("torch has no memory configs; the tensix backend does")

        mixed = len({slot.dtype for slot in plan.operands}) > 1
        if mixed and plan.op.forward and plan.op.forward.family == "matmul" and not plan.kernel:
            raise Unsupported(f"torch runs {plan.op.name} in one dtype")

    def output_dtype(self, plan: Plan, index: int) -> str:
        if plan.output_dtype:
            return plan.output_dtype
        if plan.op.forward:
            return plan.inputs[index].dtype
        if plan.op.gives == "truth":
            return "bool"
        if plan.op.gives == "index":
            return "int64"
        if plan.op.family == "normalization":
            return plan.inputs[0].dtype
        dtype = _promoted(plan.inputs, plan.op.elementwise)
        return "int64" if plan.op.gives == "total" and not FORMATS[dtype].is_float else dtype

    def execute(self, call: Call, device: Any) -> list[Tensor]:
        import torch

        self.check(call)
        # Only a user's kernel can write to its inputs.
        tensors = [each.stored.to(device or "cpu", copy=call.kernel is not None) for each in call.operands]
        tensors = [
            _laid_out(tensor.to(FORMATS[_working(call, slot)].torch_dtype), slot)
            for tensor, slot in zip(tensors, call.operands, strict=True)
        ]
        try:
            outputs = as_outputs(self._call(call, tensors))
        except RuntimeError as error:
            mixed = len({slot.dtype for slot in call.operands}) > 1
            reason = str(error).strip().partition("\n")[0]
            if not call.kernel and (_NO_KERNEL.search(reason) or (mixed and _NO_MIXING.search(reason))):
                raise Unsupported(f"torch can't run {call.op.name} on these dtypes: {reason}") from None
            raise
        if call.output_dtype and not call.kernel:
            outputs = [each.to(FORMATS[call.output_dtype].torch_dtype) for each in outputs]
        return [each.detach().cpu() if isinstance(each, torch.Tensor) else each for each in outputs]

    def _call(self, call: Call, tensors: list[Tensor]) -> Any:
        return self._timed_call(call.kernel or call.op.function, call, tensors)

    def _timed_call(self, function: Callable[..., Any], call: Call, tensors: list[Tensor]) -> Any:
        import torch

        wait = torch.cuda.synchronize if tensors[0].is_cuda else lambda: None
        wait()
        with self.timed():
            result = function(*tensors, **call.kwargs)
            wait()
        return result

    def usable(self, status: Status) -> bool:
        """After an illegal access or a device-side assertion, every CUDA call in the process fails."""
        if self.arch == "cpu":
            return True
        import torch

        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return False
        return True

    def script(self, plan: Plan) -> Script:
        return self._script(plan, "kernel" if plan.kernel else f"{plan.op.prefix}op")

    def _script(self, plan: Plan, function: str, definitions: str = "") -> Script:
        on_cpu, arguments = self.arch == "cpu", []
        for slot in plan.operands:
            tensor = slot.variable + ('.to("cuda")' if not on_cpu else ".clone()" if plan.kernel else "")
            if (working := _working(plan, slot)) != slot.dtype:
                tensor += f".to(torch.{working})"
            arguments.append(_layout_source(slot).format(tensor))
        call = call_source(function, arguments, plan.kwargs)
        after = f".to(torch.{plan.output_dtype})" * bool(plan.output_dtype and not plan.kernel)
        after += ".cpu()" * (not on_cpu)
        body = f"[each{after} for each in outputs({call})]" if after else f"outputs({call})"
        return Script(f"actual = {body}", definitions=definitions)


def _promoted(slots: list[Slot], elementwise: bool) -> str:
    """torch's rule, by which an operand with no dimensions counts only if it is of a higher kind."""
    if len({slot.dtype for slot in slots}) == 1:
        return slots[0].dtype
    import torch

    samples = [
        torch.empty([0] * bool(s.shape or not elementwise), dtype=FORMATS[s.dtype].torch_dtype) for s in slots
    ]
    return get_format(reduce(torch.mul, samples).dtype).name


def _working(plan: Plan, slot: Slot) -> str:
    """The dtype that the op gets. A wider `output_dtype` widens the operands, or it would gain nothing."""
    own, wanted = FORMATS[slot.dtype], FORMATS[plan.output_dtype or slot.dtype]
    wider = own.is_float == wanted.is_float and wanted.bits >= own.bits and wanted != own
    if plan.kernel or plan.op.family == "typecast" or plan.op.gives in ("truth", "index") or not wider:
        return slot.dtype
    return "float32" if own.is_float and wanted.bits <= 16 else wanted.name


def _layout_source(slot: Slot) -> str:
    flat = slot.layout == "transposed" and len(slot.shape) < 2
    return _LAYOUTS.get("strided" if flat else slot.layout or "", "{0}")


def _laid_out(tensor: Tensor, slot: Slot) -> Tensor:
    import torch

    if slot.layout == "transposed" and tensor.ndim > 1:
        return tensor.mT.contiguous().mT
    return torch.stack([tensor, tensor], -1)[..., 1] if slot.layout in _LAYOUTS else tensor
