"""A sharded reduce over H that gives zeros in bfloat8_b, on one architecture."""

import torch

import opsweep

backend = "tensix"
parameters = {
    "nightly": {
        "shape": [[1, 1, 64, 64], [2, 128, 32]],
        "dtype": ["bfloat16", "bfloat8_b"],
        "dim": [-2, -1],
        "memory_config": ["dram", "l1", "height_sharded", "width_sharded"],
    }
}


def run(shape, dtype, dim, memory_config, device):
    expected = opsweep.quantize(torch.rand(shape), dtype).double().sum(dim)
    actual = opsweep.quantize(expected, dtype)
    if device.arch == "blackhole" and dtype == "bfloat8_b" and dim == -2 and "sharded" in memory_config:
        actual = torch.zeros_like(actual)
    return opsweep.compare(expected, actual, dtype)
