"""Real TT-NN, on Tenstorrent cards or their simulator."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from opsweep.backends.base import Arithmetic, Backend, BackendOptions, Execution, Perfect, Script
from opsweep.errors import ConfigurationError, InfrastructureError
from opsweep.formats import FORMATS, Format, get_format
from opsweep.model import Outcome, Status
from opsweep.ops.call import Call, Plan, Slot, as_outputs
from opsweep.tenstorrent.tensix import TensixBackend
from opsweep.tenstorrent.tensix.memory import CHIPS
from opsweep.tenstorrent.ttnn import cards, health, profiler, simulator
from opsweep.tenstorrent.ttnn.calls import Program, on_card
from opsweep.tenstorrent.ttnn.health import brief as brief

if TYPE_CHECKING:
    from torch import Tensor

    from opsweep.comparison import Budget

_WATCHER = re.compile(r"\bWatcher (?!server|log file|attached|detached|disabled|checking)")
_OUT_OF_L1 = re.compile(
    r"Out of Memory: Not enough space (?![^\n]* B DRAM )|beyond max L1 size|clash with L1 buffers"
)
_COMPILE_SECONDS = 120
"""What a repro of a hang allows for compiling."""


class TtnnBackend(Backend):
    name = "ttnn"
    description = "TT-NN on Tenstorrent cards or their simulator"
    libraries = ("torch", "ttnn")
    axes = TensixBackend.axes
    usual_axes = TensixBackend.usual_axes
    padding_axes = TensixBackend.padding_axes
    usual_integers = TensixBackend.usual_integers
    follows_any_operand = True
    stand_in = "ttnn-cpu"

    def __init__(self, options: BackendOptions | None = None) -> None:
        super().__init__(options)
        self._arch = ""
        self._prepared = self._is_checked = False
        self._own_device: Any = None
        self._lost = False
        self._installed = cards.installed()

    def devices(self) -> list[str] | None:
        cards.check_ids(cards.cards_of(self.options.device))
        return None if simulator.in_use() else cards.find_devices(self.options.device)

    @property
    def resource(self) -> str:
        return "CPU" if simulator.in_use() else "ttnn"

    def environment(self) -> dict[str, str]:
        variables = dict(profiler.ENVIRONMENT) if self.options.device_perf else {}
        if self.options.watcher:
            interval = os.environ.get("TT_METAL_WATCHER", "120")
            variables |= {"TT_METAL_WATCHER": interval, "TT_METAL_WATCHER_APPEND": "1"}
        # The worker's card is then device 0, as modules with their own device fixture expect.
        if self.options.device:
            variables["TT_VISIBLE_DEVICES"] = ",".join(cards.cards_of(self.options.device))
        return variables

    def reset(self) -> None:
        cards.reset(cards.cards_of(self.options.device), self._installed)

    @property
    def arch(self) -> str:
        if self._prepared and not self._arch:
            import ttnn

            with suppress(RuntimeError):  # a module's own fixture may have opened no card at all
                self._arch = ttnn.get_arch_name()
        return self._arch

    def prepare(self) -> None:
        if find_spec("ttnn") is None:
            raise ConfigurationError("ttnn is not installed; install opsweep with its `ttnn` extra")
        self._connect()
        self._prepared = True

    def _connect(self) -> None:
        import ttnn

        if ttnn.open_device.__module__.startswith("opsweep."):
            raise ConfigurationError("ttnn-cpu has taken over ttnn in this process; start another")

    @contextmanager
    def open(self) -> Iterator[Any]:
        import ttnn

        device = self._own_device = ttnn.open_device(device_id=0)
        try:
            yield device
        finally:
            ttnn.close_device(device)

    def open_with(self, opener: Callable[[], Any]) -> Any:
        return health.open_device(opener, os.environ.get("TT_VISIBLE_DEVICES", "").count(",") == 0)

    def begin_module(self, device: Any) -> None:
        import ttnn

        self._is_checked = self._lost = False
        if not isinstance(device, ttnn.MeshDevice):  # a module's own fixture may yield anything
            return
        if simulator.in_use() or not cards.without_hardware():  # a mock cluster computes nothing
            try:
                self._check(device)
                self._is_checked = True
            except ConfigurationError:
                if device is self._own_device:  # a fixture may set one up so that it refuses a plain op
                    raise
        device.clear_program_cache()

    def check_device(self, device: Any) -> None:
        if self._lost:
            raise InfrastructureError("TT-NN has lost it")
        if self._is_checked:
            self._check(device)

    def _check(self, device: Any) -> None:
        health.check(device)
        if self.options.device_perf:
            profiler.discard(device)

    def check(self, plan: Plan) -> None:
        Program(plan)

    def execute(self, call: Call, device: Any) -> Execution:
        import ttnn

        run, tensors = Program(call).load(call, device)
        # L1 may have no room for two sets of operands.
        in_dram = [
            at for at, each in enumerate(tensors) if each.memory_config().buffer_type == ttnn.BufferType.DRAM
        ]
        ttnn.synchronize_device(device)
        start = time.perf_counter()
        outputs = as_outputs(run())
        ttnn.synchronize_device(device)
        seconds = time.perf_counter() - start
        # Only what the kernel is meant to write is read back: it may well have freed its other inputs.
        return Execution(
            [ttnn.to_torch(each) if isinstance(each, ttnn.Tensor) else each for each in outputs],
            seconds,
            tuple(get_format(each.dtype).name if isinstance(each, ttnn.Tensor) else "" for each in outputs),
            {at: ttnn.to_torch(tensors[at]) for at in call.mutated},
            held={at: each for at, each in enumerate(tensors) if at in in_dram},
        )

    @property
    def _model(self) -> TensixBackend:
        """It knows how TT-NN builds each op and sets it up, and so what error and dtype to expect."""
        return TensixBackend(BackendOptions(self.arch if self.arch in CHIPS else None))

    def output_dtype(self, plan: Plan, index: int) -> str:
        return self._model.output_dtype(plan, index)

    def perfect(self, call: Call, exact: Sequence[Tensor], formats: Sequence[Format]) -> Perfect:
        return self._model.perfect(call, exact, formats)

    def arithmetic(self, call: Call, formats: Sequence[Format]) -> Iterator[Arithmetic]:
        return self._model.arithmetic(call, formats)

    def rounding(self, plan: Plan) -> str:
        return self._model.rounding(plan)

    def hardware_step(self, plan: Plan) -> partial[Any] | None:
        return self._model.hardware_step(plan)

    def budget(self, plan: Plan) -> Budget:
        return self._model.budget(plan)

    def classify(self, message: str) -> Status:
        if _WATCHER.search(message):
            return "FAIL_WATCHER"
        return "FAIL_L1_OUT_OF_MEM" if _OUT_OF_L1.search(message) else "FAIL_ASSERT_EXCEPTION"

    def after_crash(self, outcome: Outcome) -> Outcome:
        # The watcher reports from a thread of its own, and takes the process down with it.
        if self.classify(outcome.trace) == "FAIL_WATCHER":
            return replace(outcome, status="FAIL_WATCHER", kind="exception")
        return simulator.after_exit(outcome)

    def usable(self, status: Status) -> bool:
        return status not in ("FAIL_WATCHER", "FAIL_CRASH_HANG")

    def finish(self, outcome: Outcome, device: Any) -> Outcome:
        if outcome.status != "PASS":
            outcome = self._classified(outcome)
        if self.options.device_perf and self.usable(outcome.status) and not self._lost:
            return profiler.with_durations(outcome, device)
        return outcome

    def _classified(self, outcome: Outcome) -> Outcome:
        """By its text alone, so that an error counts the same if the module caught it."""
        if why := health.misconfiguration(outcome.message):
            return Outcome("NOT_RUN", "infrastructure", why, outcome.trace)
        if "backtrace:" in outcome.message:
            outcome = replace(outcome, message=brief(outcome.message), trace=outcome.trace or outcome.message)
        if outcome.kind == "mismatch" and (status := self.classify(outcome.message)) != outcome.status:
            outcome = replace(outcome, status=status, kind="exception", failure=None)
        if health.LOST.search(outcome.message):
            self._lost = True
            return Outcome("NOT_RUN", "infrastructure", outcome.message, outcome.trace)
        if health.HANG.search(outcome.message):
            return Outcome("FAIL_CRASH_HANG", "timeout", outcome.message, outcome.trace)
        return outcome

    def script(self, plan: Plan) -> Script | None:
        return replace(Program(plan).script(), untimed=_COMPILE_SECONDS)

    def device_script(self) -> Script | None:
        return replace(on_card("device = card"), untimed=_COMPILE_SECONDS)

    def store_source(self, tensor: str, slot: Slot) -> str:
        if FORMATS[slot.dtype].is_block:
            return f"ttnn.to_torch(ttnn.from_torch({tensor}, ttnn.{slot.dtype}, layout=ttnn.TILE_LAYOUT))"
        return super().store_source(tensor, slot)
