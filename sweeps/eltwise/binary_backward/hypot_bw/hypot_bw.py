"""tt-metal issue 13776: `hypot_bw` has a low PCC when either input is bfloat8_b.

It stores the square of each input, and then takes the reciprocal of the root of their sum.
"""

from ..._families import DTYPES, WHOLE_TILES

AS_REPORTED = {"op": ["hypot_bw"], "shape": WHOLE_TILES, "range": [(-100, 100)], "pcc": [0.999]}
AS_REPORTED |= {"grad_dtype": DTYPES, "memory_config": ["dram", "l1"]}
PAIRS = [(first, second) for first in DTYPES for second in DTYPES]

backend = "tensix"
parameters = {
    "nightly": AS_REPORTED | {"input_a_dtype,input_b_dtype": PAIRS[:1]},
    "xfail": AS_REPORTED | {"input_a_dtype,input_b_dtype": PAIRS[1:]},
}
