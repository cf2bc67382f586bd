"""Tenstorrent's simulator, ttsim, which ends the process at whatever it won't do."""

import os
import re

from msgspec.structs import replace

from opsweep.model import Outcome

_LAST_WORDS = re.compile(r"\[\d+\] ERROR: (\w+): (.*)\s*\Z")
_ITS_GAPS = (
    "UnsupportedFunctionality",
    "UnimplementedFunctionality",
    "UntestedFunctionality",
    "MissingSpecification",
)
_ITS_FAULTS = ("AssertionFailure", "SystemError", "ConfigurationError")


def in_use() -> bool:
    return bool(os.environ.get("TT_METAL_SIMULATOR"))


def after_exit(crash: Outcome) -> Outcome:
    """The other categories, such as `UndefinedBehavior`, are faults of the kernel."""
    if not (found := _LAST_WORDS.search(crash.trace)):
        return crash
    message = f"the simulator stopped with {found[1]}: {found[2]}"
    if found[1] in _ITS_GAPS:
        return Outcome("NOT_RUN", "unsupported", message, crash.trace)
    if found[1] in _ITS_FAULTS:
        return Outcome("NOT_RUN", "infrastructure", message, crash.trace)
    return replace(crash, message=message)
