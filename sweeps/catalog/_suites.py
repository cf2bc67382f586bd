"""The suites that put every op of the catalog to a backend, each on its default inputs."""

from opsweep import scalar
from opsweep.ops import CATALOG, Op

# The last dimension is even, since the gated activations halve it.
SHAPES = [[1, 1, 32, 32], [2, 64, 96], [3, 45, 70]]


def ops(wanted):
    return [name for name, op in CATALOG.items() if wanted(op)]


def on_floats(op: Op) -> bool:
    return op.takes != "integer"


def suites(dtypes, integers, layouts):
    floats = {"shape": SHAPES, "dtype": dtypes}
    families = dict.fromkeys(op.family for op in CATALOG.values())
    by_family = {
        family: {
            "op": ops(lambda op, family=family: op.family == family and on_floats(op)),
            **floats,
            "layout": layouts,
        }
        for family in families
    }
    by_family["typecast"]["output_dtype"] = [*dtypes, "int32"]
    return {
        **by_family,
        "integer": {"op": ops(lambda op: op.takes != "float"), "shape": SHAPES, "dtype": integers},
        "broadcast": {
            "op": ops(lambda op: op.elementwise and on_floats(op) and "input_b" in op.prefixes),
            "shape": [[2, 64, 96]],
            "input_b_shape": [[96], [2, 64, 1], [1, 1, 1]],
            "dtype": dtypes,
        },
        "scalar": {"op": ops(lambda op: op.scalar and on_floats(op)), **floats, "scalar": [scalar(1, 20)]},
        "dim": {
            "op": ops(lambda op: "dim" in op.keywords and on_floats(op)),
            "shape": [[4, 34, 70]],
            "dtype": dtypes,
            "dim": [0, 1],
        },
        "round_mode": {
            "op": ops(lambda op: "round_mode" in op.keywords),
            **floats,
            "round_mode": ["floor", "trunc"],
        },
    }
