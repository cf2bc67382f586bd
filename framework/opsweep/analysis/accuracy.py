"""A unary op's error on every value of a 16-bit format."""

import math
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from opsweep.analysis.subject import TIMEOUT, Setup, Subject, measure
from opsweep.errors import InputError, Unsupported
from opsweep.formats import FORMATS, get_format
from opsweep.isolation import Template

DTYPES = ("bfloat16", "float16")
_GRADES = (0.5, 1, 2, 4, 16, 256, 1e300)
"""In ULP. Neighbouring powers of two whose worst errors share a grade make one band."""
_ROUNDING_SLACK = 1e-3
_MAX_BANDS = 24


class Band(Struct, frozen=True):
    low: float
    high: float
    values: int
    worst_ulp: float
    """Infinite where a NaN or infinity is wrong."""
    mean_ulp: float | None
    """Over the finite errors."""
    rounded: float
    """The share that is correctly rounded."""
    worst_input: float
    note: str
    """What all its values share: `subnormal input`, `subnormal result`, or a `NaN` or `infinite` result."""


class Special(Struct, frozen=True):
    name: str
    input: float
    got: float
    expected: float
    ulp: float


class Accuracy(Struct, frozen=True):
    op: str
    backend: str
    dtype: str
    bands: tuple[Band, ...]
    """They cover every finite input."""
    specials: tuple[Special, ...]
    inputs: np.ndarray
    """Every finite value, rising."""
    ulps: np.ndarray

    @property
    def worst_ulp(self) -> float:
        return max(*(each.worst_ulp for each in self.bands), *(each.ulp for each in self.specials))

    def record(self) -> dict[str, Any]:
        tables = {
            name: list(map(msgspec.structs.asdict, getattr(self, name))) for name in ("bands", "specials")
        }
        whole = {"values": 2**16, "worst_ulp": self.worst_ulp}
        return {"op": self.op, "backend": self.backend, "dtype": self.dtype} | whole | tables


def accuracy(
    template: Template, subject: Subject, dtype: str = DTYPES[0], *, timeout: float = TIMEOUT
) -> Accuracy:
    """An error is against the float64 reference, in ULP of the output, so correct rounding is within 0.5."""
    if (name := get_format(dtype).name) not in DTYPES:
        raise InputError(f"accuracy tries every value, so it takes {' or '.join(DTYPES)}, not {name}")
    return measure(template, subject, _measure, name, timeout=timeout)


def _measure(setup: Setup, dtype: str) -> Accuracy:
    import torch

    from opsweep import trial
    from opsweep.comparison import elementwise_errors
    from opsweep.trial.judgement import paired

    form, backend = FORMATS[dtype], setup.backend
    plan = setup.plan(shape=[256, 256], dtype=dtype)
    if len(plan.inputs) != 1 or not (plan.op.elementwise or plan.op.expression is None):
        advice = "; --set scalar=NUMBER makes it one" if plan.op.scalar else ""
        raise InputError(
            f"accuracy takes an elementwise op of one input, which {plan.op.name} is not{advice}"
        )
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(form.torch_dtype).float().sort().values
    operands = [
        every if slot in plan.inputs else torch.ones_like(every) for slot in plan.operands if slot.range
    ]
    call = trial.bind(plan, [each.reshape(256, 256) for each in operands])
    scene = paired(call, trial.reference(call), trial.execute(call, backend, setup.device), backend)[0]
    expected, actual, output = scene.expected, scene.actual, scene.form
    if not output.is_float:
        raise Unsupported(f"{plan.op.name} gives {output}, which has no ULP")
    errors = elementwise_errors(expected, actual, output, backend.rounding(call))
    inputs, want, got = (torch.as_tensor(each).double().numpy().ravel() for each in (every, expected, actual))
    ulps, floor = errors.ulps.ravel(), errors.floor.ravel()
    # A device that flushes subnormal results to zero is off by many ULP there, and that is not hidden.
    rounded = (got == floor) | (ulps == 0)
    finite = np.isfinite(inputs)
    remarks = {
        "subnormal input": abs(inputs) < form.tiny,
        "NaN": np.isnan(floor),
        "infinite": np.isinf(floor),
        "subnormal result": (want != 0) & (abs(want) < output.tiny),
    }
    notes = np.select(list(remarks.values()), list(remarks), "")
    bands = _bands(inputs[finite], ulps[finite], rounded[finite], notes[finite])
    specials = []
    for name, value in _special_values(dtype).items():
        alike = (
            np.isnan(inputs)
            if value != value
            else (inputs == value) & (np.signbit(inputs) == np.signbit(value))
        )
        at = np.flatnonzero(alike)[ulps[alike].argmax()]
        specials.append(Special(name, value, float(got[at]), float(want[at]), float(ulps[at])))
    return Accuracy(plan.op.name, backend.name, dtype, bands, tuple(specials), inputs[finite], ulps[finite])


def _special_values(dtype: str) -> dict[str, float]:
    form = FORMATS[dtype]
    sizes = {"0": 0.0, "subnormal": form.tiny * form.eps, "tiny": form.tiny, "1": 1.0, "max": form.max}
    signed = {
        f"{mark}{name}": sign * size
        for name, size in (sizes | {"inf": math.inf}).items()
        for mark, sign in (("+", 1), ("-", -1))
    }
    return signed | {"NaN": math.nan}


def _bands(inputs: np.ndarray, ulps: np.ndarray, rounded: np.ndarray, notes: np.ndarray) -> tuple[Band, ...]:
    """Cut at powers of two, and exactly where NaN or infinities start or stop."""
    power = np.frexp(inputs)[1] * (notes != "subnormal input")
    marks = (power, np.sign(inputs), notes, np.isinf(ulps))
    cuts = np.flatnonzero(np.any([each[1:] != each[:-1] for each in marks], axis=0)) + 1
    pieces = np.split(np.arange(len(inputs)), cuts)
    grades = [int(np.searchsorted(_GRADES, ulps[each].max() - _ROUNDING_SLACK)) for each in pieces]
    alike = groupby(zip(grades, pieces, strict=True), lambda each: (each[0], notes[each[1][0]]))
    spans = [np.concatenate([piece for _, piece in members]) for _, members in alike]
    # A table is for reading, so its smallest bands join a neighbour. The worst error stays in view.
    while len(spans) > _MAX_BANDS:
        at = min(range(len(spans) - 1), key=lambda at: len(spans[at]) + len(spans[at + 1]))
        spans[at : at + 2] = [np.concatenate(spans[at : at + 2])]
    return tuple(_band(inputs[each], ulps[each], rounded[each], notes[each]) for each in spans)


def _band(inputs: np.ndarray, ulps: np.ndarray, rounded: np.ndarray, notes: np.ndarray) -> Band:
    finite = ulps[np.isfinite(ulps)]
    return Band(
        float(inputs[0]) + 0.0,
        float(inputs[-1]) + 0.0,
        len(inputs),
        float(ulps.max()),
        float(finite.mean()) if len(finite) else None,
        float(rounded.mean()),
        float(inputs[ulps.argmax()]),
        str(notes[0]) if (notes == notes[0]).all() else "",
    )
