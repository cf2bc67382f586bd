"""`exp` in bfloat8_b loses accuracy on wide ranges, through the rounding of its input."""

from ..._families import exponential

backend = "tensix"
parameters = exponential("exp")
