"""A model, on the CPU, of how Tenstorrent devices store tensors. Its kernels are exact."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from opsweep.backends.base import Backend, Execution, Perfect
from opsweep.comparison import Budget
from opsweep.errors import Unsupported, unknown
from opsweep.formats import FORMATS, Format
from opsweep.model import Status
from opsweep.tenstorrent.tensix.memory import CHIPS, Chip, Memory, parse_memory_config
from opsweep.tenstorrent.tensix.recipes import outline

if TYPE_CHECKING:
    from torch import Tensor

    from opsweep.ops.call import Call, Plan, Slot

__all__ = ["TensixBackend", "parse_memory_config"]

_DTYPES = ("float32", "bfloat16", "bfloat8_b", "bfloat4_b", "int32", "uint32", "uint16", "uint8", "int8")


class TensixBackend(Backend):
    name = "tensix"
    description = "A CPU model of Tenstorrent's storage: padded tiles, block floats, packer rounding"
    axes: ClassVar = {"bfp8_pack_precise": (False, True)}
    layouts = ("tile", "row_major", "contiguous")
    holds_state = False
    runs_kernels = False
    variables = ("TT*", "ARCH_NAME", "WH_ARCH_YAML")
    usual_axes: ClassVar = {"dtype": ("bfloat16", "float32", "bfloat8_b"), "layout": ("tile", "row_major")}
    usual_integers = ("int32", "uint32", "uint16")

    @property
    def chip(self) -> Chip:
        name = (self.options.device or "cpu").strip().lower()
        name = {"cpu": "wormhole_b0", "wormhole": "wormhole_b0"}.get(name, name)
        if name not in CHIPS:
            raise unknown("device", self.options.device, CHIPS, "for the tensix backend")
        return CHIPS[name]

    @property
    def arch(self) -> str:
        return self.chip.arch

    def devices(self) -> None:
        self.chip  # noqa: B018 (a wrong --device is refused before any worker starts)

    def check_memory_config(self, value: Any) -> None:
        if isinstance(value, str | dict):
            parse_memory_config(value)

    def replay_device(self, device: str | None, arch: str) -> str | None:
        return arch

    @contextmanager
    def open(self) -> Iterator[Chip]:
        yield self.chip

    def check(self, plan: Plan) -> None:
        for dtype in (*(slot.dtype for slot in plan.operands), *plan.stated_dtypes):
            if dtype not in _DTYPES:
                raise Unsupported(f"Tenstorrent devices have no {dtype}")
        for slot in plan.operands:
            if slot.layout and slot.layout not in self.layouts:
                raise Unsupported(f"Tenstorrent devices have no {slot.layout} layout")
            if FORMATS[slot.dtype].is_block and not _tiled(slot):
                raise Unsupported(f"{slot.dtype} needs tile layout")
        if plan.sums_gradients:
            raise Unsupported("TT-NN's backward ops don't broadcast")
        self._load(plan)

    def _load(self, plan: Plan) -> Memory:
        memory = Memory(self.chip)
        for slot in plan.operands:
            config = parse_memory_config(slot.memory_config)
            memory.allocate(slot.label, slot.shape, FORMATS[slot.dtype], _tiled(slot), config)
        return memory

    def execute(self, call: Call, device: Any) -> Execution:
        from opsweep.tenstorrent.tensix.kernels import run

        @cache
        def output_format(index: int) -> Format:
            return FORMATS[call.stated_dtype(index) or self.output_dtype(call, index)]

        memory, first = self._load(call), call.inputs[0]
        start = time.perf_counter()
        execution = run(call, output_format, self.rounding(call), padding=True)
        seconds = time.perf_counter() - start
        outputs, stated = execution.outputs, call.output_memory_config
        config = parse_memory_config(first.memory_config if stated is None else stated)
        for index, output in enumerate(outputs):
            shape = tuple(getattr(output, "shape", ()))
            form = output_format(index)
            placed = config if stated is not None or shape == first.shape else config.for_any_shape()
            memory.allocate("the output", shape, form, form.is_block or _tiled(first), placed)
        dtypes = tuple(output_format(index).name for index in range(len(outputs)))
        return replace(execution, seconds=seconds, dtypes=dtypes)

    def output_dtype(self, plan: Plan, index: int) -> str:
        if (built := outline(plan)) and index < len(built.formats):
            return built.formats[index].name
        if plan.op.forward:
            return plan.operands[0].dtype
        return "uint32" if plan.gives_indices(index) else plan.inputs[0].dtype

    def perfect(self, call: Call, exact: Sequence[Tensor], formats: Sequence[Format]) -> Perfect:
        from opsweep.tenstorrent.tensix.kernels import run

        def stored(call: Call, padding: bool) -> list[Tensor]:
            return run(call, formats.__getitem__, self.rounding(call), padding).outputs

        fused = dataclasses.replace(call, kernel=lambda *_tensors, **_keywords: list(exact), mutated=())
        built = outline(call)
        if built is None or built.steps < 2:
            return Perfect(stored(fused, True), stored(fused, False))
        note = f"TT-NN builds {call.op.name} from {built.steps} steps, and stores each"
        return Perfect(stored(call, True), stored(call, False), stored(fused, True), note)

    def classify(self, message: str) -> Status:
        full = "Out of Memory: Not enough space to allocate" in message
        return "FAIL_L1_OUT_OF_MEM" if full else "FAIL_ASSERT_EXCEPTION"

    def rounding(self, plan: Plan) -> str:
        return "device_precise" if plan.options.get("bfp8_pack_precise") else "device"

    def budget(self, plan: Plan) -> Budget:
        own, built = plan.op.budget, outline(plan)
        if built is None or built.steps < 2:
            return own
        # Each stored step adds half a ULP at most, and independent errors grow as a square root.
        return Budget(max(own.worst, 2.0), max(own.overall, 0.4), max(own.inner, built.steps**0.5), True)


def _tiled(slot: Slot) -> bool:
    return slot.layout in (None, "tile")
