"""tt-metal issue 14672: in bfloat8_b, a zero input wipes out its neighbours' results.

Storing turns the smallest inputs into zeros, and their infinite results take over the blocks' exponents.
"""

from ..._families import WHOLE_TILES

AS_REPORTED = {"op": ["reciprocal"], "shape": WHOLE_TILES, "range": [(-3, 3)], "pcc": [0.999]}

backend = "tensix"
parameters = {
    "nightly": AS_REPORTED | {"dtype": ["float32", "bfloat16"], "layout": ["tile", "row_major"]},
    "xfail": AS_REPORTED | {"dtype": ["bfloat8_b"], "layout": ["tile"]},
}
