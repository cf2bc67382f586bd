"""One vector of a declarative module as TT-NN calls: made for real, or written out for a repro."""

from collections.abc import Callable
from typing import Any

from opsweep.backends.base import Script
from opsweep.errors import Unsupported
from opsweep.formats import FORMATS
from opsweep.ops.call import Call, Plan, Slot
from opsweep.tenstorrent.tensix.settings import PRECISE, check_settings, packs_precisely, pad_value
from opsweep.tenstorrent.ttnn.expressions import Invocation, Tensor, Value, invoke
from opsweep.tenstorrent.ttnn.mapping import translate
from opsweep.tenstorrent.ttnn.memory import memory_config

_DTYPES = ("bfloat16", "bfloat8_b", "bfloat4_b", "float32", "int32", "uint32", "uint16", "uint8", "int8")
_LAYOUTS = {
    None: "TILE_LAYOUT",
    "tile": "TILE_LAYOUT",
    "row_major": "ROW_MAJOR_LAYOUT",
    "contiguous": "ROW_MAJOR_LAYOUT",
}
_FIXTURE = '''\
@pytest.fixture
def card(request):
    """tt-metal's `device` fixture where there is one."""
    try:
        return request.getfixturevalue("device")
    except pytest.FixtureLookupError:
        device = ttnn.open_device(device_id=0)
        request.addfinalizer(lambda: ttnn.close_device(device))
        return device
'''


class Program:
    """Making one raises `Unsupported` for a plan that can't be put to TT-NN."""

    def __init__(self, plan: Plan) -> None:
        for dtype in {*plan.stated_dtypes, *(slot.dtype for slot in plan.operands)} - set(_DTYPES):
            raise Unsupported(f"TT-NN has no {dtype}")
        check_settings(plan)
        _check_packing(plan)
        self._transfers = {slot.variable: _transfer(slot, pad_value(plan, slot)) for slot in plan.operands}
        self._name: str | None = None
        self._written = {at: plan.operands[at].variable for at in plan.mutated}
        if plan.kernel:
            self._call = invoke(*(Tensor(slot.variable, slot.shape) for slot in plan.operands), **plan.kwargs)
        else:
            self._name, self._call = translate(plan, memory_config(plan.output_memory_config, None))

    def load(self, call: Call, device: Any) -> tuple[Callable[[], Any], list[Any]]:
        """Move the operands to the device. Returns the function that runs the op, and the operands."""
        import ttnn

        function = call.kernel or getattr(ttnn, self._name or "", None)
        if function is None:
            raise Unsupported(f"the installed TT-NN has no ttnn.{self._name}")
        tensors = {
            each.variable: ttnn.from_torch(
                each.stored, device=device, **self._transfers[each.variable].resolve({})[1]
            )
            for each in call.operands
        }
        args, keywords = self._call.resolve(tensors)
        return lambda: function(*args, **keywords), list(tensors.values())

    def script(self) -> Script:
        lines = [
            f"{Tensor(variable, ())} = ttnn.from_torch({variable}, device=card, {transfer.source()})"
            for variable, transfer in self._transfers.items()
        ]
        function = f"ttnn.{self._name}" if self._name else "kernel"
        lines.append(f"result = {function}({self._call.source()})")
        lines.append("actual = [ttnn.to_torch(each) for each in as_outputs(result)]")
        if self._name is None:
            read = (f"{at}: ttnn.to_torch({Tensor(variable, ())})" for at, variable in self._written.items())
            lines.append(f"after = {{{', '.join(read)}}}")
        return on_card("\n".join(lines))


def on_card(body: str) -> Script:
    return Script(body, ("import pytest", "import ttnn"), _FIXTURE, ("card",))


def _check_packing(plan: Plan) -> None:
    """TT-NN's ops choose how to pack a block format, and take no argument for it."""
    stated = plan.options.get(PRECISE)
    if stated is None or plan.kernel or stated == packs_precisely(plan):
        return
    for dtype in plan.stated_dtypes or [slot.dtype for slot in plan.operands]:
        if FORMATS[dtype].is_block:
            raise Unsupported(f"ttnn.{plan.op.name} always writes {dtype} with {PRECISE}={not stated}")


def _transfer(slot: Slot, padding: float) -> Invocation:
    if slot.layout not in _LAYOUTS:
        raise Unsupported(f"TT-NN has no {slot.layout} layout")
    if FORMATS[slot.dtype].is_block and _LAYOUTS[slot.layout] != "TILE_LAYOUT":
        raise Unsupported(f"{slot.dtype} needs tile layout")
    transfer = invoke(dtype=Value(slot.dtype), layout=Value(_LAYOUTS[slot.layout]))
    if config := memory_config(slot.memory_config, slot):
        transfer.keywords["memory_config"] = config
    if padding:
        transfer.keywords["pad_value"] = padding
    return transfer
