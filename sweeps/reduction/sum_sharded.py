"""Sums over sharded tensors, the setting of tt-metal issue 14804. Try `--device blackhole` too.

That fault lay in a kernel, so the model passes. Its limits on L1 show in the `xfail` suite.
"""

SHARDED = ["height_sharded", "width_sharded", "block_sharded"]
ONE_CORE = {"strategy": "height_sharded", "grid": (1, 1)}

backend = "tensix"
parameters = {
    "nightly": {
        "op": ["sum"],
        "shape": [[1, 1, 256, 256], [2, 4, 64, 128], [1, 2, 100, 70]],
        "dtype": ["bfloat16", "bfloat8_b"],
        "dim": [-2, -1],
        "memory_config": ["dram", "l1", *SHARDED],
    },
    "xfail": {
        "op": ["sum"],
        "shape": [[1, 1, 2048, 1024]],
        "dtype": ["bfloat16", "bfloat8_b"],
        "dim": [-2],
        "memory_config": [ONE_CORE],
    },
}
