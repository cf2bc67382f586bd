"""A model, on the CPU, of how Tenstorrent devices store tensors, and of their matrix unit."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from opsweep.backends.base import Arithmetic, Backend, Execution, Perfect
from opsweep.comparison import ROUNDED, Budget
from opsweep.errors import Unsupported
from opsweep.formats import FORMATS, Format
from opsweep.model import Status
from opsweep.tenstorrent.tensix.blocks import blocks_of
from opsweep.tenstorrent.tensix.memory import Chip, Memory, chip_named, parse_memory_config
from opsweep.tenstorrent.tensix.recipes import outline
from opsweep.tenstorrent.tensix.settings import (
    AXES,
    MATMULS,
    PAD,
    PRECISE,
    SUMS,
    Settings,
    check_settings,
    factors,
    is_tiled,
    packs_precisely,
    settings_of,
)

if TYPE_CHECKING:
    from torch import Tensor

    from opsweep.ops.call import Call, Plan

__all__ = ["TensixBackend", "parse_memory_config"]

_DTYPES = ("float32", "bfloat16", "bfloat8_b", "bfloat4_b", "int32", "uint32", "uint16", "uint8", "int8")
_COMPILE_SECONDS = 120
_ADDED = Budget(0.26, 0.02, 0.0)
"""The matrix unit first rounds the smaller term, which moves a sum by 1/8 ULP, and its excess by 1/4."""
_CUT_INTO_A_BLOCK = Budget(1.0, 0.15, 0.0)
"""The packer cuts 32 bits to bfloat16 before it rounds them into a block, which moves some values a step."""
_TRUNCATED = 0.25
"""The vector unit cuts its result to bfloat16, unless a kernel rounds it first. This is the mean excess."""


class TensixBackend(Backend):
    name = "tensix"
    description = "A CPU model of Tenstorrent's padded tiles, block floats, packer and matrix unit"
    axes = AXES
    layouts = ("tile", "row_major", "contiguous")
    holds_state = False
    runs_kernels = False
    variables = ("TT*", "ARCH_NAME", "WH_ARCH_YAML")
    usual_axes: ClassVar = {"dtype": ("bfloat16", "float32", "bfloat8_b"), "layout": ("tile", "row_major")}
    padding_axes: ClassVar = {PAD: (-1000, 1000)}
    usual_integers = ("int32", "uint32", "uint16")

    @property
    def chip(self) -> Chip:
        return chip_named(self.options.device or "cpu")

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
            if FORMATS[slot.dtype].is_block and not is_tiled(slot):
                raise Unsupported(f"{slot.dtype} needs tile layout")
        if plan.sums_gradients:
            raise Unsupported("TT-NN's backward ops don't broadcast")
        check_settings(plan)
        self._load(plan)
        blocks_of(plan, self.chip, self.settings(plan))

    def settings(self, plan: Plan) -> Settings:
        return settings_of(plan, self.arch)

    def _load(self, plan: Plan) -> Memory:
        memory = Memory(self.chip)
        for slot in plan.operands:
            config = parse_memory_config(slot.memory_config)
            memory.allocate(slot.label, slot.shape, FORMATS[slot.dtype], is_tiled(slot), config)
        return memory

    def execute(self, call: Call, device: Any) -> Execution:
        from opsweep.tenstorrent import matrix_unit
        from opsweep.tenstorrent.tensix.arithmetic import bit_for_bit
        from opsweep.tenstorrent.tensix.kernels import run

        @cache
        def output_format(index: int) -> Format:
            return FORMATS[call.stated_dtype(index) or self.output_dtype(call, index)]

        memory, first = self._load(call), call.inputs[0]
        function = bit_for_bit(call, self.chip, self.settings(call), output_format(0))
        if function:
            with self.untimed(_COMPILE_SECONDS):
                matrix_unit.warm_up()
        start = time.perf_counter()
        execution = run(call, output_format, self.rounding(call), True, function)
        seconds = time.perf_counter() - start
        outputs, stated = execution.outputs, call.output_memory_config
        config = parse_memory_config(first.memory_config if stated is None else stated)
        for index, output in enumerate(outputs):
            shape = tuple(getattr(output, "shape", ()))
            form = output_format(index)
            placed = config if stated is not None or shape == first.shape else config.for_any_shape()
            memory.allocate("the output", shape, form, form.is_block or is_tiled(first), placed)
        dtypes = tuple(output_format(index).name for index in range(len(outputs)))
        return replace(execution, seconds=seconds, dtypes=dtypes)

    def output_dtype(self, plan: Plan, index: int) -> str:
        if (built := outline(plan)) and index < len(built.formats):
            return built.formats[index].name
        if plan.op.forward or plan.op.name in MATMULS:
            return factors(plan)[0].dtype
        return "uint32" if plan.gives_indices(index) else plan.inputs[0].dtype

    def perfect(self, call: Call, exact: Sequence[Tensor], formats: Sequence[Format]) -> Perfect:
        from opsweep.formats import convert
        from opsweep.tenstorrent.tensix.kernels import run

        def stored(call: Call, padding: bool) -> list[Tensor]:
            return run(call, formats.__getitem__, self.rounding(call), padding).outputs

        # The model stores a kernel's result only if it is of the format's kind, whole or not.
        results = [
            each if each.is_floating_point() == form.is_float else convert(each, form, self.rounding(call))
            for each, form in zip(exact, formats, strict=True)
        ]
        fused = dataclasses.replace(call, kernel=lambda *_tensors, **_keywords: results, mutated=())
        built = outline(call)
        if built is None or built.steps < 2:
            return Perfect(stored(fused, True), stored(fused, False))
        note = f"TT-NN builds {call.op.name} from {built.steps} steps, and stores each"
        return Perfect(stored(call, True), stored(call, False), stored(fused, True), note)

    def arithmetic(self, call: Call, formats: Sequence[Format]) -> Iterator[Arithmetic]:
        from opsweep.tenstorrent.tensix.remedies import at_each_setting

        return at_each_setting(self, call, formats)

    def classify(self, message: str) -> Status:
        full = "Out of Memory: Not enough space to allocate" in message
        return "FAIL_L1_OUT_OF_MEM" if full else "FAIL_ASSERT_EXCEPTION"

    def rounding(self, plan: Plan) -> str:
        return "device_precise" if plan.options.get(PRECISE, packs_precisely(plan)) else "device"

    def budget(self, plan: Plan) -> Budget:
        own, built, settings = plan.op.budget, outline(plan), self.settings(plan)
        form = FORMATS[plan.output_dtype or self.output_dtype(plan, 0)]
        if built is not None and built.steps > 1:
            # Each stored step adds half a ULP at most, and independent errors grow as a square root.
            own = Budget(max(own.worst, 2.0), max(own.overall, 0.4), max(own.inner, built.steps**0.5), True)
        elif settings.on_matrix_unit and plan.op.name in SUMS and form.name == "bfloat16":
            own = Budget() if settings.fp32_dest_acc_en else _ADDED
        elif settings.on_matrix_unit and own == ROUNDED:
            own = Budget()
        elif own.worst < 1 and settings.fp32_dest_acc_en and form.is_block:
            own = _CUT_INTO_A_BLOCK
        if form.name == "bfloat16" and own.worst >= 1 and not settings.on_matrix_unit:
            return replace(own, overall=own.overall + _TRUNCATED)
        return own

    def hardware_step(self, plan: Plan) -> partial[Any] | None:
        from opsweep.tenstorrent.matrix_unit import matmul
        from opsweep.tenstorrent.tensix.noise import core_step

        settings, op = self.settings(plan), plan.op
        # The reference of a module's own op may hold a matrix product.
        if not (settings.on_matrix_unit or settings.math_approx_mode or op.forward or op.expression is None):
            return None
        form = FORMATS[plan.output_dtype or self.output_dtype(plan, 0)]
        return partial(
            core_step,
            phases=settings.phases,
            wide=settings.fp32_dest_acc_en,
            blocks=tuple(blocks_of(plan, self.chip, settings)),
            stored=form.precision if form.is_block and op.name in ("linear", "addmm") else 0,
            on_matrix_unit=settings.on_matrix_unit,
            approximate=settings.math_approx_mode,
            either_side=op.forward is not None,
            matmul=matmul,
        )
