"""`div_bw` takes the reciprocal of the divisor and of its square, which bfloat8_b often stores as zero."""

from ..._families import DTYPES, WHOLE_TILES

AS_REPORTED = {"op": ["div_bw"], "shape": WHOLE_TILES, "range": [(-100, 100)], "pcc": [0.999]}
AS_REPORTED |= {"grad_dtype": DTYPES, "input_a_dtype": DTYPES}
PASSING = [("bfloat16", None), *((dtype, mode) for dtype in DTYPES for mode in ("floor", "trunc"))]

backend = "tensix"
parameters = {
    "nightly": AS_REPORTED | {"input_b_dtype,round_mode": PASSING},
    "xfail": AS_REPORTED | {"input_b_dtype": ["bfloat8_b"], "round_mode": [None]},
}
