"""Calling the sizes of a matmul M, K and N."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from opsweep.analysis.triage.evidence import OP
from opsweep.analysis.triage.faults import Fault
from opsweep.analysis.triage.rules import Rule

Words = Callable[[Rule], str]


def named_sizes(faults: Sequence[Fault]) -> Words:
    names = _matmul_sizes(faults[0])
    if not names or any(_matmul_sizes(each) != names for each in faults[1:]):
        return str
    pattern = re.compile(f"(?:{'|'.join(map(re.escape, names))})(?! of )")
    return lambda rule: pattern.sub(lambda found: names[found[0]], str(rule))


def _matmul_sizes(fault: Fault) -> dict[str, str]:
    """It is one if the op says so, or if two operands' inner sizes always agree and the last don't."""
    evidence, cases = fault.evidence, np.concatenate([fault.failing, fault.clear])
    codes, shapes = evidence.table.parts("shapes")
    seen = [shapes[each] for each in np.unique(codes[cases]).tolist()]
    paths = sorted(
        {path for each in seen for path in each} - {"grad_shape"}, key=lambda each: (each != "shape", each)
    )
    if not paths or OP not in evidence.table.columns or set(evidence.ops(fault.failing)) != {"matmul"}:
        pairs = [[each.get(path, ()) for path in paths[:2]] for each in seen] if len(paths) > 1 else []
        inner = {a[-1] for a, b in pairs if len(a) > 1 < len(b)}
        if len(inner) < 3 or not all(len(a) > 1 < len(b) and a[-1] == b[-2] for a, b in pairs):
            return {}
        if all(a[-1] == b[-1] for a, b in pairs):
            return {}
    names: dict[str, str] = {}
    for path, letters in zip(paths, ("MK", "KN"), strict=False):
        of = "" if path == "shape" else f" of {path}"
        names |= {f"the next-to-last dimension{of}": letters[0], f"the last dimension{of}": letters[1]}
    return names
