"""The op catalog. It loads without torch."""

from opsweep.errors import unknown
from opsweep.ops import backward, elementwise, structured
from opsweep.ops.op import Op

CATALOG: dict[str, Op] = {op.name: op for op in (*elementwise.OPS, *structured.OPS, *backward.OPS)}


def get_op(name: object) -> Op:
    if not isinstance(name, str) or name not in CATALOG:
        raise unknown("op", name, CATALOG)
    return CATALOG[name]
