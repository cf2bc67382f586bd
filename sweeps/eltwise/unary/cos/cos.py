"""tt-metal issue 25519: `cos` in bfloat16 has a low PCC near zero, where it is nearly constant.

The default verdict passes the same result, and counts it as limited by the format.
"""

from ..._families import DTYPES, WHOLE_TILES

NEAR_ZERO = (-0.07, 0.09)

backend = "tensix"
parameters = {
    "nightly": {"op": ["cos"], "shape": WHOLE_TILES, "dtype": DTYPES, "range": [NEAR_ZERO, (0, 6.3)]},
    "xfail": {
        "op": ["cos"],
        "shape": WHOLE_TILES,
        "dtype": ["bfloat16"],
        "range": [NEAR_ZERO],
        "pcc": [0.99],
    },
}
