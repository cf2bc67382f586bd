"""PyTorch's ops through `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from opsweep.backends.base import BackendOptions, Script
from opsweep.backends.torch import TorchBackend
from opsweep.errors import Unsupported
from opsweep.ops import source
from opsweep.ops.call import Call, Plan

if TYPE_CHECKING:
    from torch import Tensor

COMPILE_SECONDS = 900
"""After this long, a compilation counts as a hang."""
# With fullgraph, a graph break or too many recompilations is an error, never a quiet return to eager.
COMPILE = "torch.compile(fullgraph=True, dynamic=False)"


class TorchCompileBackend(TorchBackend):
    name = "torch-compile"
    description = "PyTorch's ops through torch.compile, on --device cpu or cuda"
    holds_state = True

    def __init__(self, options: BackendOptions | None = None) -> None:
        super().__init__(options)
        self._ready: tuple[object, Callable[..., Any]] | None = None

    def environment(self) -> dict[str, str]:
        # Workers already fill the cores; a pool of compilers in each would oversubscribe them.
        return {"TORCHINDUCTOR_COMPILE_THREADS": "1"}

    def _function(self, call: Call, tensors: list[Tensor]) -> Callable[..., Any]:
        key = (call.op, call.kernel, repr(call.kwargs), [(t.shape, t.stride(), t.dtype) for t in tensors])
        if self._ready is None or self._ready[0] != key:
            with self.untimed(COMPILE_SECONDS):
                self._ready = key, _compiled(call, tensors)
        return self._ready[1]

    def script(self, plan: Plan) -> Script:
        if plan.kernel:
            eager = self._script(plan, f"{COMPILE}(kernel)")
        else:
            name = f"compiled_{source.function_name(plan.op)}"
            eager = self._script(plan, name, source.definition(plan.op, name, f"@{COMPILE}"))
        return replace(eager, body=f"torch.compiler.reset()\n{eager.body}", untimed=COMPILE_SECONDS)


def _compiled(call: Call, tensors: list[Tensor]) -> Callable[..., Any]:
    """The compiled op. Compilation happens in a first call, so one is made here, on copies."""
    import torch
    import torch._dynamo

    from opsweep.formats.tensors import copies

    # A clean slate makes a vector's code the same whatever ran before it, as it is in its repro.
    torch.compiler.reset()
    torch._dynamo.config.suppress_errors = False
    compiled = partial(torch.compile, fullgraph=True, dynamic=False)
    function = compiled(call.kernel) if call.kernel else call.op.build(compiled)
    counts = torch._dynamo.utils.counters["stats"]
    before = counts["unique_graphs"]
    function(*copies(tensors, tensors[0].device), **call.kwargs)
    if counts["unique_graphs"] == before:
        raise Unsupported("torch.compile made no graph (is it switched off?), so the op ran only eagerly")
    return function
