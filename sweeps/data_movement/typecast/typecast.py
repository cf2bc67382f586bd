"""Casts on the device. It has no NaN in its 16-bit and block formats, which the results report."""

from opsweep import normal, special

FLOATS = ["float32", "bfloat16", "bfloat8_b", "bfloat4_b"]
CASTS = {"op": ["typecast"], "shape": [[64, 64], [3, 50, 41]], "bfp8_pack_precise": [False, True]}
NON_FINITE = special(-100, 100, values=[float("inf"), float("-inf"), float("nan")], share=0.02)

backend = "tensix"
parameters = {
    "nightly": CASTS | {"dtype": FLOATS, "output_dtype": FLOATS, "range": [normal()]},
    "non_finite": CASTS | {"dtype": ["float32", "bfloat16"], "output_dtype": FLOATS, "range": [NON_FINITE]},
}
