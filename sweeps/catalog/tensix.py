"""Every op of the catalog on the `tensix` model."""

from opsweep.tenstorrent.tensix.recipes import RECIPES

from ._suites import on_floats, ops, suites

backend = "tensix"
parameters = suites(dtypes=["float32", "bfloat16"], integers=["int32"], layouts=["tile", "row_major"])
# Block floats make an exact kernel fail in ops of several steps, and in rows that end inside a block.
parameters["block_float"] = {
    "op": ops(lambda op: on_floats(op) and op.name not in RECIPES),
    "shape": [[1, 1, 32, 32], [2, 40, 64]],
    "dtype": ["bfloat8_b", "bfloat4_b"],
}
