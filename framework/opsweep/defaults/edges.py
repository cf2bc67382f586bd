"""The kinds of values on which kernels go wrong, each as a range that is cut to what an operand takes."""

import math
from dataclasses import replace
from typing import Any

from opsweep.formats import FORMATS, Format
from opsweep.inputs import Range, parse_range

Domain = tuple[float, float]
EVERYTHING: Domain = (-math.inf, math.inf)
USUAL = "(-3, 3)"

# Where exp, exp2 and a square leave float16 and float32, and where formats run out of whole numbers.
_THRESHOLDS = "0.49999997, 11, 11.125, 20, 87, 88.5, 89, 104, 127, 128, 255, 256, 8388609, 2147483648"
FLOAT_EDGES = {
    "unit": "(0, 1)",
    "moderate": "(-20, 20)",
    "wide": "(-120, 120)",
    "large": "(-1000, 1000)",
    "small": "(-0.002, 0.002)",
    "positive": "(70, 90)",
    "negative": "(-6, -2)",
    "far_negative": "(-20000, -12000)",
    "near_one": "normal(1, 0.01)",
    "offset": "normal(10, 0.25)",
    "far_offset": "normal(1000, 1)",
    "uneven_rows": "by_row(-300, 300)",
    "outliers": "special(-1, 1, values=[500, -500], share=0.002)",
    "magnitudes": "log_uniform(1e-6, 1e4, signed=True)",
    "tiny": "log_uniform(1e-12, 1e-6, signed=True)",
    "billions": "log_uniform(1e4, 1e10, signed=True)",
    "constant": "(100.3, 100.3)",
    "zeros": "(0, 0)",
    "some_zeros": "special(-3, 3, values=[0.0, -0.0, 1, -1], share=0.5)",
    "zero_on_top": "special(-3, -1, values=[0.0, -0.0], share=0.05)",
    "ties": "special(-3, 3, values=[-3, -2.5, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 6], share=1)",
    "thresholds": f"special(-3, 3, values=[{_THRESHOLDS}, -{_THRESHOLDS.replace(' ', ' -')}], share=0.25)",
    "minute": "log_uniform(1e-37, 1e-20, signed=True)",
    "huge": "log_uniform(1e15, 1e36, signed=True)",
    "largest": "special(-3, 3, values=[{max}, -{max}], share=0.25)",
    "subnormal": "special(-3, 3, values=[{tiny}, -{tiny}, {subnormal}, -{subnormal}], share=0.25)",
    "masked": "masked(-3, 3)",
    "all_masked": "special(-3, 3, values=[-inf], share=1)",
    "infinite": "special(-3, 3, values=[inf, -inf], share=0.25)",
    "nan": "special(-3, 3, values=[nan], share=0.005)",
}
INTEGER_EDGES = {
    "few_integers": "(-3, 4)",
    "negative_integers": "(-1000, -1)",
    "large_integers": "(-30000, 30000)",
    "past_float32": "(16777216, 16778240)",
    "all_integers": "({min}, {max})",
    "top_bit": "({half}, {max})",
    "integer_limits": "special(-100, 100, values=[0, 1, -1, {min}, {max}], share=0.5)",
}
EDGES = FLOAT_EDGES | INTEGER_EDGES


def edge_range(text: str, dtype: str, domain: Domain = EVERYTHING) -> Any:
    """The value for a `range` axis. None if nothing of the edge lies in both the domain and the dtype."""
    form = FORMATS[dtype]
    # Floats are drawn in float32. References work on integers in int64, where the least has no opposite.
    held = form if form.bits < 64 or not form.is_float else FORMATS["float32"]
    limits = {"min": max(held.min, 1 - 2**63), "max": held.max, "half": held.max // 2 + 1}
    edge = parse_range(text.format(**limits, tiny=held.tiny, subnormal=held.tiny / 4))
    cut = _within(edge, max(domain[0], held.min), min(domain[1], held.max), form)
    if cut is None or not edge.share:
        return cut and cut.value
    values = [each for each in edge.values or () if _holds(each, domain, held)]
    return replace(cut, values=tuple(values)).value if values else None


def _holds(value: float, domain: Domain, form: Format) -> bool:
    if math.isnan(value):
        return domain == EVERYTHING
    return domain[0] <= value <= domain[1] and (math.isinf(value) or form.min <= value <= form.max)


def _within(edge: Range, low: float, high: float, form: Format) -> Range | None:
    if edge.kind == "normal":
        mean, std = edge.args
        return edge if low <= mean - 7 * std and mean + 7 * std <= high else None
    if edge.kind == "masked":
        return edge if low == form.min and high >= edge.args[1] else None
    start, end = max(edge.args[0], low), min(edge.args[1], high)
    if edge.kind == "log_uniform":
        start = max(start, form.tiny * form.eps)
        return replace(edge, args=(start, end, low <= -end)) if start < end else None
    if start < end or start == end == edge.args[0] == edge.args[1]:
        return replace(edge, args=(start, end))
    return None


def usual_range(dtype: str, domain: Domain) -> Any:
    """For an operand that has none of its own."""
    text = USUAL if FORMATS[dtype].is_float else "(-100, 100)"
    low, high = domain
    return edge_range(text, dtype, domain) or (
        (low, min(high, 2 * low)) if low > 0 else (max(low, 2 * high), high)
    )
