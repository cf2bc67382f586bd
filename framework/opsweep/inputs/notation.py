"""Ranges and scalars are text such as `normal(0, 1)`, which reads well in a table and in `--where`.

The text is parsed, never evaluated.
"""

import ast
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from opsweep.errors import InputError, unknown

MAX_LENGTH = 2000
FLOAT32_MAX = 3.4028234663852886e38
_WORDS = {"inf": math.inf, "nan": math.nan}


def number(value: Any, what: str, finite: bool = True) -> float:
    """A plain int or float. Inputs are drawn in float32, so a finite one must fit that."""
    if isinstance(value, bool) or not isinstance(value, (int, float, Real)):
        raise InputError(f"{what} must be a number, not {value!r}")
    plain = float(value) if isinstance(value, float) or not isinstance(value, (int, Integral)) else int(value)
    if finite and not abs(plain) <= FLOAT32_MAX:
        raise InputError(f"{what} must be finite and fit float32, not {value!r}")
    return plain


def bounds(pair: Any, what: str) -> tuple[float, float]:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"{what} is a pair (low, high), not {pair!r}")
    low, high = (number(end, f"each end of {what}") for end in pair)
    if low > high:
        raise InputError(f"{what} runs from low to high, not from {low} to {high}")
    return low, high


def read(text: str, functions: Mapping[str, Callable[..., Any]], what: str) -> Any:
    """The value of a call of one of `functions` on numbers, lists and further such calls."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                if name not in functions:
                    raise unknown(what, name, functions)
                return functions[name](*map(value, args), **{str(k.arg): value(k.value) for k in keywords})
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return tuple(map(value, items))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.Name(id=name) if name in _WORDS:
                return _WORDS[name]
            case ast.Constant(value=int() | float() as constant):
                return constant
        raise SyntaxError("it holds more than numbers")

    if len(text) > MAX_LENGTH:
        raise InputError(f"the {what} {text[:40]!r}... is longer than {MAX_LENGTH} characters")
    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"can't read the {what} {text!r}: {error.args[0]}") from None
