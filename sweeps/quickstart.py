"""A first sweep, on the `tensix` model of how Tenstorrent devices store tensors.

Two suites pass. The third holds a known fault, in which an exact kernel returns zeros: `opsweep triage`
finds the rule behind it, and `opsweep explain` the cause.
"""

TILES = [[32, 32], [8, 64], [2, 64, 96], [50, 48]]
RAGGED = [[32, 7], [8, 20], [2, 64, 100], [50, 41]]

backend = "tensix"
parameters = {
    "tiles": {
        "op": ["reciprocal", "exp", "add", "softmax", "matmul"],
        "shape": TILES,
        "dtype": ["float32", "bfloat16", "bfloat8_b"],
        "range": [(1, 3)],
    },
    "ragged": {
        "op": ["reciprocal", "exp", "add", "softmax", "matmul"],
        "shape": RAGGED,
        "dtype": ["float32", "bfloat16"],
        "range": [(1, 3)],
    },
    "xfail": {
        "op": ["reciprocal"],
        "shape": RAGGED,
        "dtype": ["bfloat8_b"],
        "range": [(1, 3)],
    },
}
