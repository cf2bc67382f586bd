"""Backward ops. Autograd derives each from its forward op, so a record holds only its budget."""

from typing import Any

from opsweep.ops import elementwise, structured
from opsweep.ops.op import Op, backward

_FORWARD = {op.name: op for op in (*elementwise.OPS, *structured.OPS)}


def _of(names: str, **changes: Any) -> list[Op]:
    return [backward(_FORWARD[name], **changes) for name in names.split()]


OPS = [
    *_of("abs neg sign floor ceil trunc round frac clamp clip add sub rsub concat", ulps=0),
    *_of("relu relu6 hardtanh hardshrink softshrink threshold", ulps=0),
    *_of("where", ulps=0, wrt="bc"),
    *_of("maximum", name="max_bw", ulps=0),
    *_of("minimum", name="min_bw", ulps=0),
    *_of("square sqrt rsqrt reciprocal exp exp2 log log2 log10 log1p logit deg2rad rad2deg pow rpow rdiv"),
    *_of("sin cos tan atan sinh cosh asinh erf erfc erfinv lgamma digamma i0"),
    *_of("expm1 tanh tanhshrink sigmoid asin acos acosh atanh"),
    *_of("leaky_relu elu celu selu gelu log_sigmoid silu mish softplus softsign hardsigmoid hardswish"),
    *_of("mul div remainder fmod addalpha subalpha squared_difference hypot atan2 ldexp"),
    *_of("logaddexp logaddexp2 xlogy bias_gelu addcmul addcdiv lerp"),
    *_of("sum mean softmax log_softmax matmul linear"),
]
