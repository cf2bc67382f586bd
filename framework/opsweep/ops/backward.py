"""Backward ops. Autograd derives each from its forward op, so a record holds only its budget and ranges."""

from typing import Any

from opsweep.comparison import EXACT, Budget
from opsweep.ops import elementwise, structured
from opsweep.ops.elementwise import TIES
from opsweep.ops.op import Op, backward

_FORWARD = {op.name: op for op in (*elementwise.OPS, *structured.OPS)}


def _of(names: str, *ranges: Any, **changes: Any) -> list[Op]:
    return [backward(_FORWARD[name], ranges=ranges, **changes) for name in names.split()]


OPS = [
    *_of("abs neg sign floor ceil trunc round frac clamp clip add sub rsub where concat sum", budget=EXACT),
    *_of("relu relu6 hardtanh hardshrink softshrink threshold", budget=EXACT),
    *_of("maximum", TIES, TIES, name="max_bw", budget=EXACT),
    *_of("minimum", TIES, TIES, name="min_bw", budget=EXACT),
    *_of("square sqrt reciprocal log log2 log10 log1p logit deg2rad rad2deg pow rpow rdiv"),
    *_of("sin cos tan atan asinh mul addalpha subalpha squared_difference hypot atan2"),
    *_of("xlogy", (-10, 10), (0.5, 100)),
    *_of("leaky_relu elu selu log_sigmoid hardsigmoid remainder addcmul lerp mean"),
    *_of("exp exp2 sinh cosh", (-6, 6)),
    *_of("ldexp", (-5, 5), (-5, 5)),
    *_of("celu softplus"),
    *_of("rsqrt", (0.1, 100)),
    *_of("div addcdiv fmod"),
    *_of("erf erfc", (-2.5, 2.5)),
    *_of("erfinv lgamma"),
    *_of("digamma", (1, 100)),
    *_of("i0", (-6, 6)),
    *_of("asin acos acosh atanh"),
    *_of("expm1", (-6, 6)),
    *_of("tanh tanhshrink sigmoid softsign gelu silu mish hardswish bias_gelu"),
    *_of("logaddexp logaddexp2", (-4, 4), (-4, 4)),
    *_of("softmax log_softmax"),
    *_of("matmul linear", budget=Budget()),
]
