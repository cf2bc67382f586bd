"""What a sweep says of its inputs: shapes, ranges and scalars. Only `inputs.draw` imports torch."""

from opsweep.inputs.ranges import Range, excluding, log_uniform, nonzero, normal, parse_range, special
from opsweep.inputs.scalars import resolve_scalar, scalar
from opsweep.inputs.sizes import parse_shape, shapes

__all__ = [
    "Range",
    "excluding",
    "log_uniform",
    "nonzero",
    "normal",
    "parse_range",
    "parse_shape",
    "resolve_scalar",
    "scalar",
    "shapes",
    "special",
]
