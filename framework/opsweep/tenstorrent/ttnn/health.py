"""Telling a sound device from a broken one, and both from a wrong set-up."""

import os
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from opsweep.errors import ConfigurationError, InfrastructureError

HANG = re.compile(
    r"potential hang detected|device hang or timeout occurred|completion reader queue is not empty"
)
"""A kernel never ended, and TT-NN's own timer noticed."""
LOST = re.compile(r"the board should be reset|unexpected run_mailbox value|\bNOC\d is hung")
"""The device was past use before the op began."""
_NEEDS_A_RESET = re.compile(
    r"(?<![\w/.-])(?:reset(?:ting)?|hang|hung|timeout|timed out|run_mailbox|ARC)(?![\w/-])", re.IGNORECASE
)
_NO_ROOM = re.compile(r"Out of Memory|clash with L1 buffers")
_BACKTRACE = re.compile(r"\s*backtrace:\n(?: --- .*\n?)*|\nLocation: .*(?:\n *\d+\. .*)*")
_ONE_CHIP = "tt_metal/fabric/mesh_graph_descriptors/p150_mesh_graph_descriptor.textproto"
_HINTS = {
    "sfpi not found": "SFPI, the compiler of TT-NN's kernels, is missing. Install the release that the file "
    "tt_metal/sfpi-version names, from https://github.com/tenstorrent/sfpi/releases",
    "No chips detected": "--backend ttnn-cpu needs no card, and nor does the simulator",
    "soc_descriptor.yaml": "The simulator needs that file beside its library",
}
_checks = count()


def brief(message: str) -> str:
    """One of TT-NN's errors on one line, without its C++ backtrace."""
    return " ".join(_BACKTRACE.sub(" ", message).split())


def misconfiguration(message: str) -> str:
    """A known mistake in the set-up that the message tells of, with what to do. Else empty."""
    hint = next((hint for sign, hint in _HINTS.items() if sign in message), None)
    return f"{_reason(message).removesuffix('.')}. {hint}" if hint else ""


def _reason(message: str) -> str:
    return brief(message.rpartition("info:")[2])


def open_device(opener: Callable[[], Any], is_one_chip: bool) -> Any:
    """An error counts as the set-up's unless it speaks of the hardware: a needless reset harms others."""
    try:
        return opener()
    except RuntimeError as error:
        message = str(error)
        if is_one_chip and "for CUSTOM cluster type" in message and _describe_one_chip():
            return open_device(opener, False)
        if _NEEDS_A_RESET.search(_reason(message)):
            raise InfrastructureError(_reason(message)) from error
        raise ConfigurationError(misconfiguration(message) or _reason(message)) from error


def _describe_one_chip() -> bool:
    """TT-NN knows no cluster of one chip of a P300, but opens it when told that it is laid out as a P150."""
    import ttnn

    package = Path(ttnn.__file__).resolve().parent
    roots = (os.environ.get("TT_METAL_RUNTIME_ROOT", package), package.parent.parent)
    for file in [Path(root, _ONE_CHIP) for root in roots]:
        if file.is_file():
            os.environ.setdefault("TT_MESH_GRAPH_DESC_PATH", str(file))
            return True
    return False


def check(device: Any) -> None:
    """Raises `InfrastructureError` unless every chip adds up one tile correctly."""
    import torch
    import ttnn

    # Exact in bfloat16, and other than last time, whose answer may still lie in memory.
    values = ((torch.arange(1024, device="cpu") + next(_checks)) % 61 + 1).reshape(32, 32).bfloat16()
    try:
        tile = ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
        sums = [ttnn.to_torch(each) for each in ttnn.get_device_tensors(ttnn.add(tile, tile))]
    except RuntimeError as error:
        if _NO_ROOM.search(str(error)):  # what the vector still holds says nothing against the device
            return
        reason = f"x + x raised {_reason(str(error))}"
        if _NEEDS_A_RESET.search(reason):
            raise InfrastructureError(reason) from error
        raise ConfigurationError(reason) from error
    if wrong := sum(int((each != 2 * values).sum()) for each in sums):
        raise InfrastructureError(f"x + x is wrong in {wrong:,} of {1024 * len(sums):,} elements")
