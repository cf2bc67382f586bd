"""The ops that TT-NN builds from others, step by step. Any other op is one step.

The order of the steps and of their operands follows TT-NN, since it decides what is rounded and to
which format. Its approximations are left out: series, short constants, and the steps that only put
back the infinities and NaNs that exact arithmetic gives anyway.
"""

import math
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from opsweep.formats import FORMATS, Format
from opsweep.ops.call import Plan, as_outputs
from opsweep.tenstorrent.tensix.steps import Device, Stored
from opsweep.values import dumps, loads

_FLOAT32 = FORMATS["float32"]
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _hypot(a: Stored, b: Stored) -> Stored:
    return (a.square() + b.square()).sqrt()


def _atan2(a: Stored, b: Stored) -> Stored:
    angle = (a * b.reciprocal()).atan()
    left = (angle + math.pi).where(a.ge(0), angle - math.pi)
    return angle.where(b.gt(0), left.where(b.lt(0), a.sign() * (math.pi / 2)))


def _rdiv(a: Stored, scalar: float, round_mode: str | None) -> Stored:
    quotient = a.reciprocal() * scalar
    return quotient.step(round_mode) if round_mode else quotient


def _pow(a: Stored, exponent: float) -> Stored:
    if exponent < 0 or exponent == int(exponent):
        return a.pow(exponent)
    return a.pow(int(exponent)) * (a.log() * (exponent % 1)).exp()


def _logit(a: Stored, epsilon: float | None) -> Stored:
    inside = a if epsilon is None else a.clamp(epsilon, 1 - epsilon)
    return (inside * (1 - inside).reciprocal()).log()


def _polyval(a: Stored, coeffs: Any) -> Stored:
    if len(coeffs) == 1:
        return a.full_like(coeffs[0])
    return reduce(lambda total, coeff: a * (total + coeff), coeffs[1:-1], a * coeffs[0]) + coeffs[-1]


def _selu(a: Stored) -> Stored:
    return (a.relu() + (a.expm1() * _SELU_ALPHA).clamp_max(0)) * _SELU_SCALE


def _gated(activation: str) -> Callable[..., Stored]:
    def gated(a: Stored, dim: int) -> Stored:
        first, second = (a.step(lambda x, half=half: x.chunk(2, dim)[half], whole=True) for half in (0, 1))
        return first * second.step(activation)

    return gated


def _normalize(a: Stored, dims: tuple[int, ...] | None) -> Stored:
    def mean(x: Stored) -> Stored:
        return x.step(lambda values: values.double().mean(dims, keepdim=True), whole=True)

    centred = a - mean(a)
    return centred * mean(centred.square()).sqrt().reciprocal()


def _rdiv_bw(grad: Stored, a: Stored, scalar: float, round_mode: str | None) -> Stored:
    return grad.zeros_like() if round_mode else -grad * (a.square().reciprocal() * scalar)


def _div_bw(grad: Stored, a: Stored, b: Stored, round_mode: str | None) -> tuple[Stored, ...]:
    if round_mode:
        return grad.zeros_like().into(a), grad.zeros_like().into(b)
    return (grad * b.reciprocal()).into(a), (-grad * (a * b.square().reciprocal())).into(b)


def _hypot_bw(grad: Stored, a: Stored, b: Stored) -> tuple[Stored, ...]:
    inverse = _hypot(a, b).reciprocal()
    return grad * (a * inverse), grad * (b * inverse)


def _atan2_bw(grad: Stored, a: Stored, b: Stored) -> tuple[Stored, ...]:
    scaled = grad * _hypot(a, b).pow(-2)
    return b * scaled, -a * scaled


def _ldexp_bw(grad: Stored, a: Stored, b: Stored) -> tuple[Stored, ...]:
    scaled = grad * (b * math.log(2)).exp()
    return scaled, a * (scaled * math.log(2))


def _logaddexp_bw(log_base: float) -> Callable[..., tuple[Stored, ...]]:
    def share(difference: Stored) -> Stored:
        return ((difference if log_base == 1 else difference * log_base).exp() + 1).reciprocal()

    return lambda grad, a, b: (grad * share(b - a), grad * share(a - b))


def _pow_bw(grad: Stored, a: Stored, exponent: float) -> Stored:
    if exponent == 0:
        return a.zeros_like()
    power = _pow(a, abs(exponent - 1))
    return (power.reciprocal() if exponent < 1 else power) * exponent * grad


def _logit_bw(grad: Stored, a: Stored, epsilon: float | None) -> Stored:
    low, outside = (0.0, math.nan) if epsilon is None else (epsilon, 0.0)
    return (grad * (a * (1 - a)).reciprocal()).where(a.ge(low) * a.le(1 - low), outside)


def _sigmoid_bw(grad: Stored, a: Stored) -> Stored:
    y = a.sigmoid()
    return y * (1 - y) * grad


def _silu_bw(grad: Stored, a: Stored) -> Stored:
    y = a.sigmoid()
    return (grad * y * ((1 - y) * a + 1)).into(a)


def _log_sigmoid_bw(grad: Stored, a: Stored) -> Stored:
    small = (-a.abs()).exp()
    part = small * (small + 1).reciprocal()
    return grad * (1 - part).where(a.lt(0), part)


def _softplus_bw(grad: Stored, a: Stored, beta: float, threshold: float) -> Stored:
    scaled = a * beta
    grown = scaled.exp()
    return grad.where((scaled - threshold).gt(0), grad * grown * (grown + 1).reciprocal())


def _gelu_bw(grad: Stored, a: Stored, approximate: str = "none") -> Stored:
    if approximate == "tanh":
        beta, kappa, square = math.sqrt(2 / math.pi), 0.044715, a * a
        y = ((a + square * a * kappa) * beta).tanh()
        return grad * ((y + 1) * 0.5 + -(y * y - 1) * (a * 0.5) * ((square * kappa * 3 + 1) * beta))
    density = (a * a * -0.5).exp() * (1 / math.sqrt(2 * math.pi))
    return grad * (((a * math.sqrt(0.5)).erf() + 1) * 0.5 + a * density)


def _hardswish_bw(grad: Stored, a: Stored) -> Stored:
    return (grad * (a * (1 / 3) + 0.5)).where(a.lt(3), grad).where(a.gt(-3), 0.0)


def _squared_difference_bw(grad: Stored, a: Stored, b: Stored) -> tuple[Stored, ...]:
    first = grad * (a - b) * 2
    return first, -first


def _modulo_bw(rounding: str) -> Callable[..., tuple[Stored, ...]]:
    def modulo_bw(grad: Stored, a: Stored, b: Stored) -> tuple[Stored, ...]:
        return grad, -grad * a.div(b).into(_FLOAT32).step(rounding).into(a)

    return modulo_bw


def _xlogy_bw(grad: Stored, a: Stored, b: Stored) -> tuple[Stored, ...]:
    return grad * b.log().where(a.ne(0) + b.gt(0), 0.0), grad * (a * b.reciprocal())


def _addcdiv_bw(grad: Stored, a: Stored, b: Stored, c: Stored, value: float) -> tuple[Stored, ...]:
    return grad, grad * value * c.reciprocal(), -grad * value * b * c.square().reciprocal()


def _chain(slope: Callable[[Any], Any]) -> Callable[..., Stored]:
    """A gradient whose slope is one chain of unary ops, which stores nothing on the way."""
    return lambda grad, a: grad * a.step(slope)


RECIPES: dict[str, Callable[..., Any]] = {
    "cbrt": lambda a: (a.abs().log() * (1 / 3)).exp() * a.sign(),
    "logit": _logit,
    "multigammaln": lambda a: (
        a.lgamma() + (a - 0.5).lgamma() + (a - 1).lgamma() + (a - 1.5).lgamma() + 3 * math.log(math.pi)
    ),
    "polyval": _polyval,
    "pow": _pow,
    "rdiv": _rdiv,
    "rpow": lambda a, exponent: (
        (a * math.log(exponent)).exp() if exponent > 0 else a.step(lambda x: exponent**x)
    ),
    "selu": _selu,
    "atan2": _atan2,
    "hypot": _hypot,
    "addcdiv": lambda a, b, c, value: a + b.div(c) * value,
    "addcmul": lambda a, b, c, value: a + b * c * value,
    "lerp": lambda a, b, c: a + (b - a) * c,
    "mac": lambda a, b, c: a * b + c,
    "glu": _gated("sigmoid"),
    "reglu": _gated("relu"),
    "geglu": _gated("gelu"),
    "swiglu": _gated("silu"),
    "normalize_hw": lambda a: _normalize(a, (-2, -1)),
    "normalize_global": lambda a: _normalize(a, None),
    "acos_bw": lambda grad, a: grad * -(-a * a + 1).rsqrt(),
    "acosh_bw": lambda grad, a: grad * (a.square() - 1).rsqrt(),
    "asin_bw": _chain(lambda x: ((1 - x) * (1 + x)).rsqrt()),
    "asinh_bw": _chain(lambda x: (x * x + 1).rsqrt()),
    "atan_bw": _chain(lambda x: 1 / (x * x + 1)),
    "atanh_bw": _chain(lambda x: 1 / ((1 - x) * (1 + x))),
    "celu_bw": lambda grad, a, alpha: grad.where(a.gt(0), grad * (a * (1 / alpha)).exp()),
    "cos_bw": lambda grad, a: grad * -a.sin(),
    "cosh_bw": lambda grad, a: grad * a.sinh(),
    "digamma_bw": _chain(lambda x: x.double().polygamma(1)),
    "elu_bw": lambda grad, a, alpha: grad.where(a.gt(0), grad * (a.exp() * alpha)),
    "erf_bw": lambda grad, a: (-a.square()).exp() * grad * _ERF_SLOPE,
    "erfc_bw": lambda grad, a: (-a.square()).exp() * grad * -_ERF_SLOPE,
    "erfinv_bw": lambda grad, a: a.erfinv().square().exp() * grad * math.sqrt(math.pi) * 0.5,
    "exp_bw": lambda grad, a: (grad * a.exp()).into(a),
    "exp2_bw": lambda grad, a: grad * (a.exp2() * math.log(2)),
    "expm1_bw": lambda grad, a: grad * (a.expm1() + 1),
    "gelu_bw": _gelu_bw,
    "hardswish_bw": _hardswish_bw,
    "i0_bw": lambda grad, a: grad * a.i1(),
    "lgamma_bw": lambda grad, a: grad * a.digamma(),
    "log_bw": lambda grad, a: grad * a.reciprocal(),
    "log10_bw": lambda grad, a: grad * (a * math.log(10)).reciprocal(),
    "log1p_bw": lambda grad, a: grad * (a + 1).reciprocal(),
    "log2_bw": lambda grad, a: grad * (a * math.log(2)).reciprocal(),
    "log_sigmoid_bw": _log_sigmoid_bw,
    "logit_bw": _logit_bw,
    "pow_bw": _pow_bw,
    "rdiv_bw": _rdiv_bw,
    "reciprocal_bw": lambda grad, a: -grad * a.square().reciprocal(),
    "rsqrt_bw": lambda grad, a: grad * a.rsqrt().into(grad).pow(3) * -0.5,
    "selu_bw": lambda grad, a: (scaled := grad * _SELU_SCALE).where(a.gt(0), scaled * _SELU_ALPHA * a.exp()),
    "sigmoid_bw": _sigmoid_bw,
    "silu_bw": _silu_bw,
    "sin_bw": lambda grad, a: grad * a.cos(),
    "sinh_bw": lambda grad, a: grad * a.cosh(),
    "softplus_bw": _softplus_bw,
    "softsign_bw": _chain(lambda x: (x.abs() + 1) ** -2),
    "sqrt_bw": lambda grad, a: (grad * (a.sqrt() * 2).reciprocal()).into(a).where(a.ge(0), math.nan),
    "square_bw": lambda grad, a: grad * 2 * a,
    "tan_bw": lambda grad, a: grad * (a.tan().square() + 1),
    "tanh_bw": lambda grad, a: (grad * (1 - a.tanh().square())).into(a),
    "tanhshrink_bw": lambda grad, a: grad * a.tanh().square(),
    "atan2_bw": _atan2_bw,
    "bias_gelu_bw": lambda grad, a, b: (_gelu_bw(grad, a + b),) * 2,
    "div_bw": _div_bw,
    "fmod_bw": _modulo_bw("trunc"),
    "hypot_bw": _hypot_bw,
    "ldexp_bw": _ldexp_bw,
    "logaddexp_bw": _logaddexp_bw(1),
    "logaddexp2_bw": _logaddexp_bw(math.log(2)),
    "mul_bw": lambda grad, a, b: ((grad * b).into(a), (grad * a).into(b)),
    "remainder_bw": _modulo_bw("floor"),
    "squared_difference_bw": _squared_difference_bw,
    "xlogy_bw": _xlogy_bw,
    "addcdiv_bw": _addcdiv_bw,
    "addcmul_bw": lambda grad, a, b, c, value: (grad, grad * c * value, grad * b * value),
    "lerp_bw": lambda grad, a, b, c: (grad * (1 - c), grad * c, grad * (b - a)),
}


class Outline(NamedTuple):
    formats: tuple[Format, ...]
    """Of the outputs."""
    steps: int


def recipe_for(plan: Plan) -> Callable[..., Any] | None:
    """None for an op of one step: also for a user's kernel, on integers, and with a number for `b`."""
    recipe = RECIPES.get(plan.op.name)
    if recipe is None or plan.kernel or plan.op.is_scalar_form:
        return None
    return recipe if all(FORMATS[slot.dtype].is_float for slot in plan.operands) else None


def outline(plan: Plan) -> Outline | None:
    """What a composite op's steps come to, found without running them."""
    if (recipe := recipe_for(plan)) is None:
        return None
    return _outline(recipe, tuple(slot.dtype for slot in plan.operands), dumps(plan.arguments))


@lru_cache(maxsize=256)
def _outline(recipe: Callable[..., Any], dtypes: tuple[str, ...], arguments: str) -> Outline:
    device = Device()
    outputs = as_outputs(
        recipe(*(Stored(device, FORMATS[each], None) for each in dtypes), **loads(arguments))
    )
    return Outline(tuple(each.form for each in outputs), device.steps)
