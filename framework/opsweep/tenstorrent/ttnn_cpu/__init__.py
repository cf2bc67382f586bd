"""TT-NN without a card: real host tensors, and each op computed by its golden function."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from opsweep.backends.base import BackendOptions
from opsweep.errors import InputError, Unsupported
from opsweep.model import Outcome
from opsweep.model.outcome import Source
from opsweep.tenstorrent.ttnn import TtnnBackend, brief

if TYPE_CHECKING:
    from opsweep.ops.call import Plan

_FROM_TTNN = re.compile(
    r"HostDevice|'ttnn[.']|ttnn\._ttnn|create_sharded_memory_config|TT_FATAL|TT_THROW"
    r"|can't allocate memory|MemoryError"
)


class TtnnCpuBackend(TtnnBackend):
    name = "ttnn-cpu"
    holds_state = False
    runs_kernels = False
    description = "TT-NN's host tensors and golden functions: what a perfect kernel would score"

    def __init__(self, options: BackendOptions | None = None) -> None:
        super().__init__(options)
        self.effects: frozenset[Source] = frozenset(get_args(Source))
        self.steps: dict[str, int] | None = {}
        """The composite ops that have run, with their number of steps. None while each op is one step."""
        self.computed = False
        """Whether a golden function has stood in for an op in this vector."""
        self._gap = ""

    def devices(self) -> None:
        if self.options.watcher or self.options.device_perf:
            raise InputError("--watcher and --device-perf need a card, so backend ttnn-cpu has neither")

    def environment(self) -> dict[str, str]:
        return {}

    def reset(self) -> None:
        """A fresh worker is all it takes."""

    @property
    def arch(self) -> str:
        return "cpu"

    @property
    def resource(self) -> str:
        return "CPU"

    def open_with(self, opener: Callable[[], Any]) -> Any:
        return opener()

    def begin_module(self, device: Any) -> None:
        """There is no device to check."""

    def _connect(self) -> None:
        # On a mock cluster, TT-NN's host code leaves alone any card that the machine does have.
        os.environ["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(Path(__file__).with_name("cluster.yaml"))
        for name in ("TT_METAL_SIMULATOR", "TT_VISIBLE_DEVICES"):
            os.environ.pop(name, None)
        from opsweep.tenstorrent.ttnn_cpu.standins import stand_ins

        stand_ins().backend = self

    def model_only(self, sources: frozenset[Source], fused: bool = False) -> None:
        self.effects, self.steps = sources, None if fused else {}

    def composites(self) -> str:
        built = " and ".join(f"{name} from {count} steps" for name, count in (self.steps or {}).items())
        return built and f"TT-NN builds {built}, and stores each"

    def note_gap(self, reason: str) -> Unsupported:
        """The error for what can't be done here. The vector is NOT_RUN even if its module catches it."""
        self._gap = self._gap or brief(reason)
        return Unsupported(brief(reason))

    def finish(self, outcome: Outcome, device: Any) -> Outcome:
        gap, computed, self._gap, self.computed = self._gap, self.computed, "", False
        if not gap and outcome.kind == "exception" and not _is_the_modules_own(outcome, computed):
            gap = f"no verdict without a card: {brief(outcome.message)}"
        return Outcome("NOT_RUN", "unsupported", gap, outcome.trace) if gap else outcome

    def script(self, plan: Plan) -> None:
        return None

    def device_script(self) -> None:
        return None


def _is_the_modules_own(error: Outcome, computed: bool) -> bool:
    """Whether an exception is the module's verdict, or one that it would raise beside a card too."""
    import ttnn

    folders = (Path(ttnn.__file__).parent, Path(__file__).parent)
    if _FROM_TTNN.search(error.message) or any(f'File "{folder}/' in error.trace for folder in folders):
        return False
    return error.message.startswith("AssertionError") or not computed
