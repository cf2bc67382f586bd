"""Ops that work element by element, under TT-NN's names. Their operands broadcast."""

from collections.abc import Callable
from typing import Any

from opsweep.comparison import EXACT, ROUNDED
from opsweep.inputs import excluding, special
from opsweep.ops.deferred import F, torch
from opsweep.ops.op import CHAINED, SERIES, STEPWISE, STORED, Op, family
from opsweep.ops.operand import A, B, C, Operand, anything, integers, numbers

POSITIVE = (0.01, 100)
NEAR = (-10, 10)
UNIT = (-0.99, 0.99)
DIVISOR = excluding(-100, 100, band=(-0.5, 0.5))
# Uniform values are never equal, zero or infinite, so they would leave a predicate's answer constant.
TIES = special(-100, 100, values=[-1, 0, 1], share=0.5)
ZEROS = special(-100, 100, values=[0], share=0.5)
NON_FINITE = special(-100, 100, share=0.5)
BITS = (-(2**15), 2**15)
SHIFT = B((0, 15), domain=(0, 32))


def _truth(name: str, expression: Callable[..., Any], *operands: Operand) -> Op:
    return Op(name, expression, anything(*operands), EXACT, gives="truth", scalar=len(operands) == 2)


UNARY = family(
    "unary",
    Op("abs", lambda a: torch.abs(a), numbers(A), EXACT),
    Op("neg", lambda a: torch.neg(a), numbers(A), EXACT),
    Op("identity", lambda a: a.clone(), numbers(A), EXACT),
    Op("sign", lambda a: torch.sign(a), numbers(A(TIES)), EXACT),
    Op("floor", lambda a: torch.floor(a), numbers(A), EXACT),
    Op("ceil", lambda a: torch.ceil(a), numbers(A), EXACT),
    Op("trunc", lambda a: torch.trunc(a), numbers(A), EXACT),
    Op("round", lambda a: torch.round(a), numbers(A), EXACT),
    Op("frac", lambda a: torch.frac(a), [A(NEAR)], EXACT),
    Op("square", lambda a: torch.square(a), numbers(A), ROUNDED),
    Op("sqrt", lambda a: torch.sqrt(a), [A(POSITIVE)]),
    Op("rsqrt", lambda a: torch.rsqrt(a), [A(POSITIVE)]),
    Op("cbrt", lambda a: torch.copysign(a.abs() ** (1 / 3), a), [A], STORED),
    Op("reciprocal", lambda a: torch.reciprocal(a), [A(DIVISOR)]),
    Op("exp", lambda a: torch.exp(a), [A(NEAR)]),
    Op("exp2", lambda a: torch.exp2(a), [A(NEAR)]),
    Op("expm1", lambda a: torch.expm1(a), [A(NEAR)]),
    Op("log", lambda a: torch.log(a), [A(POSITIVE)]),
    Op("log2", lambda a: torch.log2(a), [A(POSITIVE)]),
    Op("log10", lambda a: torch.log10(a), [A(POSITIVE)]),
    Op("log1p", lambda a: torch.log1p(a), [A((-0.99, 100))]),
    Op("logit", lambda a, epsilon=None: torch.logit(a, epsilon), [A((0.01, 0.99))], STORED),
    Op("sin", lambda a: torch.sin(a), [A(NEAR)]),
    Op("cos", lambda a: torch.cos(a), [A(NEAR)]),
    Op("tan", lambda a: torch.tan(a), [A((-1.45, 1.45))]),
    Op("asin", lambda a: torch.asin(a), [A((-1, 1))]),
    Op("acos", lambda a: torch.acos(a), [A((-1, 1))]),
    Op("atan", lambda a: torch.atan(a), [A(NEAR)]),
    Op("sinh", lambda a: torch.sinh(a), [A((-9, 9))]),
    Op("cosh", lambda a: torch.cosh(a), [A((-9, 9))]),
    Op("tanh", lambda a: torch.tanh(a), [A((-4, 4))]),
    Op("asinh", lambda a: torch.asinh(a), [A]),
    Op("acosh", lambda a: torch.acosh(a), [A((1.01, 100))]),
    Op("atanh", lambda a: torch.atanh(a), [A(UNIT)]),
    Op("erf", lambda a: torch.erf(a), [A((-3, 3))]),
    Op("erfc", lambda a: torch.erfc(a), [A((-3, 3))]),
    Op("erfinv", lambda a: torch.erfinv(a), [A(UNIT)], CHAINED),
    Op("lgamma", lambda a: torch.lgamma(a), [A((0.1, 100))], CHAINED),
    Op("digamma", lambda a: torch.digamma(a), [A((0.1, 100))], CHAINED),
    Op("polygamma", lambda a, k=1: torch.polygamma(k, a), [A((1, 10))], SERIES),
    Op("multigammaln", lambda a: torch.mvlgamma(a, 4), [A((1.6, 100))], STORED),
    Op("i0", lambda a: torch.i0(a), [A(NEAR)], SERIES),
    Op("i1", lambda a: torch.special.i1(a), [A(NEAR)], SERIES),
    Op("deg2rad", lambda a: torch.deg2rad(a), [A]),
    Op("rad2deg", lambda a: torch.rad2deg(a), [A]),
    Op("pow", lambda a, exponent=2.5: torch.pow(a, exponent), [A((0.1, 10))]),
    Op("rpow", lambda a, exponent=2.5: torch.pow(exponent, a), [A((-5, 5))]),
    Op(
        "rdiv",
        lambda a, scalar=50.0, round_mode=None: torch.div(
            torch.full_like(a, scalar), a, rounding_mode=round_mode
        ),
        [A(DIVISOR)],
        STORED,
    ),
    Op("clamp", lambda a, min=0, max=50: torch.clamp(a, min, max), numbers(A), EXACT),
    Op("clip", lambda a, min=0, max=50: torch.clip(a, min, max), numbers(A), EXACT),
    Op("fill", lambda a, fill_value=3: torch.full_like(a, fill_value), numbers(A), EXACT),
    Op("zeros_like", lambda a: torch.zeros_like(a), numbers(A), EXACT),
    Op("ones_like", lambda a: torch.ones_like(a), numbers(A), EXACT),
    Op(
        "polyval",
        lambda a, coeffs=(1.5, -2.0, 0.5): sum(
            coeff * a**power for power, coeff in enumerate(reversed(coeffs))
        ),
        [A((-4, 4))],
        STORED,
    ),
    Op("bitwise_not", lambda a: torch.bitwise_not(a), integers(A(BITS)), EXACT),
    _truth("eqz", lambda a: a == 0, A(TIES)),
    _truth("nez", lambda a: a != 0, A(TIES)),
    _truth("gtz", lambda a: a > 0, A(TIES)),
    _truth("gez", lambda a: a >= 0, A(TIES)),
    _truth("ltz", lambda a: a < 0, A(TIES)),
    _truth("lez", lambda a: a <= 0, A(TIES)),
    _truth("signbit", lambda a: torch.signbit(a), A(TIES)),
    _truth("logical_not", lambda a: torch.logical_not(a), A(ZEROS)),
    _truth("isfinite", lambda a: torch.isfinite(a), A(NON_FINITE)),
    _truth("isinf", lambda a: torch.isinf(a), A(NON_FINITE)),
    _truth("isnan", lambda a: torch.isnan(a), A(NON_FINITE)),
    _truth("isposinf", lambda a: torch.isposinf(a), A(NON_FINITE)),
    _truth("isneginf", lambda a: torch.isneginf(a), A(NON_FINITE)),
    elementwise=True,
)

ACTIVATIONS = family(
    "activation",
    Op("relu", lambda a: torch.relu(a), numbers(A), EXACT),
    Op("relu6", lambda a: F.relu6(a), [A(NEAR)], EXACT),
    Op("relu_max", lambda a, upper_limit=6.0: torch.relu(a).clamp(max=upper_limit), [A(NEAR)], EXACT),
    Op("relu_min", lambda a, lower_limit=1.0: torch.clamp(a, min=lower_limit), [A(NEAR)], EXACT),
    Op("leaky_relu", lambda a, negative_slope=0.01: F.leaky_relu(a, negative_slope), [A(NEAR)]),
    Op("elu", lambda a, alpha=1.0: F.elu(a, alpha), [A(NEAR)]),
    Op("celu", lambda a, alpha=1.0: F.celu(a, alpha), [A(NEAR)], CHAINED),
    Op("selu", lambda a: F.selu(a), [A(NEAR)], CHAINED),
    Op("gelu", lambda a, approximate="none": F.gelu(a, approximate=approximate), [A((-5, 5))]),
    Op("sigmoid", lambda a: torch.sigmoid(a), [A(NEAR)], CHAINED),
    Op("log_sigmoid", lambda a: F.logsigmoid(a), [A(NEAR)], CHAINED),
    Op("silu", lambda a: F.silu(a), [A(NEAR)], CHAINED),
    Op("swish", lambda a: F.silu(a), [A(NEAR)], CHAINED),
    Op("mish", lambda a: F.mish(a), [A(NEAR)], CHAINED),
    Op("softplus", lambda a, beta=1.0, threshold=20.0: F.softplus(a, beta, threshold), [A(NEAR)], CHAINED),
    Op("softsign", lambda a: F.softsign(a), [A(NEAR)], STEPWISE),
    Op("softshrink", lambda a, lambd=0.5: F.softshrink(a, lambd), [A((-4, 4))], ROUNDED),
    Op("hardshrink", lambda a, lambd=0.5: F.hardshrink(a, lambd), [A((-4, 4))], EXACT),
    Op("tanhshrink", lambda a: F.tanhshrink(a), [A((-4, 4))], STORED),
    Op("hardsigmoid", lambda a: F.hardsigmoid(a), [A((-5, 5))]),
    Op("hardswish", lambda a: F.hardswish(a), [A((-5, 5))]),
    Op("hardtanh", lambda a, min_val=-1.0, max_val=1.0: F.hardtanh(a, min_val, max_val), [A((-2, 2))], EXACT),
    Op("heaviside", lambda a, value=0.5: torch.heaviside(a, torch.full_like(a, value)), [A(TIES)], EXACT),
    Op("threshold", lambda a, threshold=1.0, value=-2.0: F.threshold(a, threshold, value), [A(NEAR)], EXACT),
    elementwise=True,
)

BINARY = family(
    "binary",
    Op("add", lambda a, b: torch.add(a, b), numbers(A, B), ROUNDED, scalar=True),
    Op("sub", lambda a, b: torch.sub(a, b), numbers(A, B), ROUNDED, scalar=True),
    Op("rsub", lambda a, b: torch.rsub(a, b), numbers(A, B), ROUNDED, scalar=True),
    Op("mul", lambda a, b: torch.mul(a, b), numbers(A, B), ROUNDED, scalar=True),
    Op(
        "div",
        lambda a, b, round_mode=None: torch.div(a, b, rounding_mode=round_mode),
        [A, B(DIVISOR)],
        STORED,
        scalar=True,
    ),
    Op(
        "div_no_nan",
        lambda a, b: torch.where(torch.as_tensor(b) == 0, 0, a / b),
        [A, B(special(excluding(-100, 100, band=(-0.5, 0.5)), values=[0]))],
        scalar=True,
    ),
    Op("floor_div", lambda a, b: torch.floor_divide(a, b), numbers(A, B(DIVISOR)), STORED, scalar=True),
    Op("remainder", lambda a, b: torch.remainder(a, b), numbers(A, B(DIVISOR)), ROUNDED, scalar=True),
    Op("fmod", lambda a, b: torch.fmod(a, b), numbers(A, B(DIVISOR)), ROUNDED, scalar=True),
    Op("addalpha", lambda a, b, alpha=2.5: torch.add(a, b, alpha=alpha), [A, B], STORED),
    Op("subalpha", lambda a, b, alpha=2.5: torch.sub(a, b, alpha=alpha), [A, B], STORED),
    Op("maximum", lambda a, b: torch.maximum(a, b), numbers(A, B), EXACT),
    Op("minimum", lambda a, b: torch.minimum(a, b), numbers(A, B), EXACT),
    Op("squared_difference", lambda a, b: torch.square(a - b), numbers(A, B), STEPWISE, scalar=True),
    Op("hypot", lambda a, b: torch.hypot(a, b), [A, B]),
    Op("atan2", lambda a, b: torch.atan2(a, b), [A, B]),
    Op("ldexp", lambda a, b: torch.ldexp(a, b), [A(NEAR), B(NEAR)], STEPWISE),
    Op("pow_tensor", lambda a, b: torch.pow(a, b), [A((0.1, 10)), B((-3, 3))]),
    Op("logaddexp", lambda a, b: torch.logaddexp(a, b), [A(NEAR), B(NEAR)], STORED),
    Op("logaddexp2", lambda a, b: torch.logaddexp2(a, b), [A(NEAR), B(NEAR)], STORED),
    Op("xlogy", lambda a, b: torch.xlogy(a, b), [A, B(POSITIVE)], STEPWISE),
    Op("bias_gelu", lambda a, b: F.gelu(a + b), [A((-3, 3)), B((-3, 3))], STORED, scalar=True),
    Op("prelu", lambda a, b: torch.where(a < 0, a * b, a), [A(NEAR), B((0, 1))], ROUNDED, scalar=True),
    Op(
        "isclose",
        lambda a, b, rel_tol=1e-05, abs_tol=1e-08, equal_nan=False: torch.isclose(
            a, b, rel_tol, abs_tol, equal_nan
        ),
        [A(TIES), B(TIES)],
        EXACT,
        gives="truth",
    ),
    _truth("eq", lambda a, b: a == b, A(TIES), B(TIES)),
    _truth("ne", lambda a, b: a != b, A(TIES), B(TIES)),
    _truth("gt", lambda a, b: a > b, A(TIES), B(TIES)),
    _truth("ge", lambda a, b: a >= b, A(TIES), B(TIES)),
    _truth("lt", lambda a, b: a < b, A(TIES), B(TIES)),
    _truth("le", lambda a, b: a <= b, A(TIES), B(TIES)),
    _truth("logical_and", lambda a, b: (a != 0) & (b != 0), A(ZEROS), B(ZEROS)),
    _truth("logical_or", lambda a, b: (a != 0) | (b != 0), A(ZEROS), B(ZEROS)),
    _truth("logical_xor", lambda a, b: (a != 0) ^ (b != 0), A(ZEROS), B(ZEROS)),
    Op("bitwise_and", lambda a, b: torch.bitwise_and(a, b), integers(A(BITS), B(BITS)), EXACT, scalar=True),
    Op("bitwise_or", lambda a, b: torch.bitwise_or(a, b), integers(A(BITS), B(BITS)), EXACT, scalar=True),
    Op("bitwise_xor", lambda a, b: torch.bitwise_xor(a, b), integers(A(BITS), B(BITS)), EXACT, scalar=True),
    Op("bitwise_left_shift", lambda a, b: a << b, integers(A(BITS), SHIFT), EXACT, scalar=True),
    Op("bitwise_right_shift", lambda a, b: a >> b, integers(A(BITS), SHIFT), EXACT, scalar=True),
    Op("gcd", lambda a, b: torch.gcd(a, b), integers(A((-1000, 1000)), B((-1000, 1000))), EXACT),
    Op("lcm", lambda a, b: torch.lcm(a, b), integers(A((-11, 12)), B((-11, 12))), EXACT),
    elementwise=True,
)

TERNARY = family(
    "ternary",
    Op(
        "where",
        lambda a, b, c: torch.where(a != 0, b, c),
        [A(ZEROS, takes="any", role="mask"), *numbers(B, C)],
        EXACT,
    ),
    Op("mac", lambda a, b, c: a * b + c, numbers(A, B, C), STORED),
    Op("addcmul", lambda a, b, c, value=1.5: torch.addcmul(a, b, c, value=value), [A, B, C], STORED),
    Op("addcdiv", lambda a, b, c, value=1.5: torch.addcdiv(a, b, c, value=value), [A, B, C(DIVISOR)], STORED),
    Op("lerp", lambda a, b, c: torch.lerp(a, b, c), [A, B, C((0, 1))], STORED),
    elementwise=True,
)

TYPECAST = family(
    "typecast", Op("typecast", lambda a: a.clone(), anything(A), EXACT, gives="cast"), elementwise=True
)

OPS = [*UNARY, *ACTIVATIONS, *BINARY, *TERNARY, *TYPECAST]
