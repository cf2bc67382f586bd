"""Backward ops. Autograd derives each from its forward op, so a record holds only its budget."""

from typing import Any

from opsweep.comparison import EXACT, Budget
from opsweep.ops import elementwise, structured
from opsweep.ops.elementwise import TIES, nearly_whole
from opsweep.ops.op import Op, backward

_FORWARD = {op.name: op for op in (*elementwise.OPS, *structured.OPS)}


def _of(names: str, **changes: Any) -> list[Op]:
    return [backward(_FORWARD[name], **changes) for name in names.split()]


_SLOPE = "grad * (1 + a.abs())"
_BESIDE_ONE = "eps * y * (2 + a * a / (1 - a * a).abs())"
_ROW_DOT = "(grad.abs() * a.softmax(dim)).sum(dim, True)"
_PRODUCTS = (
    "4 * acc * (grad.abs() @ b.abs().mT).sum_to_size(y.shape)",
    "4 * acc * (a.abs().mT @ grad.abs()).sum_to_size(y.shape)",
)

OPS = [
    *_of("abs neg sign floor ceil trunc round frac clamp clip add sub rsub where concat sum", budget=EXACT),
    *_of("relu relu6 hardtanh hardshrink softshrink threshold", budget=EXACT),
    *_of("maximum", name="max_bw", budget=EXACT, range=TIES),
    *_of("minimum", name="min_bw", budget=EXACT, range=TIES),
    *_of("square sqrt reciprocal log log2 log10 log1p logit deg2rad rad2deg pow rpow rdiv"),
    *_of("sin cos tan atan asinh mul addalpha subalpha squared_difference hypot atan2"),
    *_of("xlogy", range={"a": (-10, 10), "b": (0.5, 100)}),
    *_of("leaky_relu elu selu log_sigmoid hardsigmoid remainder addcmul lerp mean"),
    *_of("exp exp2 sinh cosh", range=(-6, 6)),
    *_of("ldexp", range=(-5, 5), noise=("", "tiny * grad * a")),
    *_of("celu", noise="acc * y * a / alpha"),
    *_of("softplus", noise="acc * y * a * beta"),
    *_of("rsqrt", noise="3 * eps * y", range=(0.1, 100)),
    *_of("div addcdiv"),
    *_of("fmod", noise=("", f"grad * ({nearly_whole('a / b')})")),
    *_of("erf erfc", noise="eps * y * (2 + a * a)", range=(-2.5, 2.5)),
    *_of("erfinv", noise="2 * eps * y * (1 + torch.erfinv(a) ** 2)"),
    *_of("lgamma", noise="8 * acc * grad"),
    *_of("digamma", noise="8 * acc * y", range=(1, 100)),
    *_of("i0", noise="12 * acc * y", range=(-6, 6)),
    *_of("asin acos acosh atanh", noise=_BESIDE_ONE),
    # These take the derivative from the stored output, whose rounding is large beside a small derivative.
    *_of("expm1", noise="eps * grad", range=(-6, 6)),
    *_of("tanh tanhshrink", noise="eps * grad"),
    *_of("sigmoid", noise="eps * grad * a.sigmoid() ** 2"),
    *_of("softsign", noise="2 * eps * grad / (1 + a.abs())"),
    *_of("gelu silu mish hardswish", noise=f"2 * acc * {_SLOPE}"),
    *_of(
        "bias_gelu",
        noise="grad * (4 * acc + eps * (a + b).abs() * (1 + (a + b) ** 2) / ((a + b) ** 2 / 2).exp())",
    ),
    *_of("logaddexp logaddexp2", noise="eps * y * (2 + (a - b).abs() / 2)", range=(-4, 4)),
    *_of(
        "softmax",
        noise=f"((eps + acc * (8 - a.log_softmax(dim))) * a.softmax(dim) + tiny) * (grad.abs() + {_ROW_DOT})",
    ),
    *_of(
        "log_softmax",
        noise="a.softmax(dim) * (4 * acc * grad.abs().sum(dim, True) "
        "+ eps * (2 - a.log_softmax(dim)) * grad.sum(dim, True).abs())",
    ),
    *_of("matmul", budget=Budget(), noise=_PRODUCTS),
    *_of("linear", budget=Budget(), noise=(*_PRODUCTS, "2 * acc * grad.abs().sum_to_size(y.shape)")),
]
