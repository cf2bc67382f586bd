"""What a sweep says of its inputs: shapes, ranges, scalars and files. Importing it loads no torch."""

from opsweep.inputs.files import load_tensors
from opsweep.inputs.ranges import Range, excluding, log_uniform, nonzero, normal, parse_range, special
from opsweep.inputs.scalars import resolve_scalar, scalar
from opsweep.inputs.sizes import parse_shape, shapes

__all__ = [
    "Range",
    "excluding",
    "load_tensors",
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
