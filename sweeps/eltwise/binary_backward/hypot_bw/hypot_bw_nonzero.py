"""`hypot_bw` with no zero input still fails in bfloat8_b, where rows don't end on a block's edge."""

from ..._families import away_from_zero

backend = "tensix"
parameters = away_from_zero("hypot_bw")
