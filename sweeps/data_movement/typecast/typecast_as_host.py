"""The device and the host make different bfloat8_b values from one bfloat16 tensor.

The reference is the host's conversion, and each failure's message gives the share that differs.
"""

from opsweep import normal


def reference(a):
    from opsweep import quantize

    return quantize(a, "bfloat8_b", rounding="host")


backend = "tensix"
parameters = {
    "xfail": {
        "op": ["typecast"],
        "shape": [[256, 256]],
        "dtype": ["bfloat16"],
        "output_dtype": ["bfloat8_b"],
        "range": [normal()],
        "bfp8_pack_precise": [False, True],
        "atol": [0],
    },
}
