"""From the cells of a sweep to its figures and tables."""

import math
from itertools import groupby

import numpy as np

from opsweep.analysis.accuracy.records import (
    Accuracy,
    Band,
    Description,
    Input,
    Reversal,
    Sample,
    Scope,
    Special,
)
from opsweep.formats import FORMATS

_GRADES = (0.5, 1, 2, 4, 16, 256, 1e300)
"""In ULP. Neighbouring powers of two whose worst errors share a grade make one band."""
_ROUNDING_SLACK = 1e-3
_MAX_BANDS = 24
_NOTES = {"nans": "NaN", "infinities": "infinite", "subnormals": "subnormal result"}


def summarise(
    cells: np.ndarray, specials: tuple[Special, ...], described: Description, scope: Scope, limit: int
) -> Accuracy:
    """`limit` is the length of the lists of inputs."""
    arity, tiny = len(described.operands), FORMATS[scope.dtype].tiny
    finite = cells[np.isfinite(cells["low"])]
    turned = cells[cells["reversals"] > 0]
    wrong = _wrong(cells) > 0
    stretches = cells[wrong & ~np.append(False, wrong[:-1])]
    return Accuracy(
        op=described.op,
        backend=described.backend,
        dtype=scope.dtype,
        output=scope.output,
        outputs=described.outputs,
        reference_dtype=described.reference_dtype,
        between=described.ends if scope.between else (),
        values=int(cells["values"].sum()),
        worst_ulp=float(_worst(cells).max()),
        mean_ulp=_mean(cells, "total"),
        bias=_mean(cells, "bias"),
        magnitude_bias=_mean(cells, "outward"),
        misrounded=int((cells["values"] - cells["rounded"]).sum()),
        wrong_nans=int(cells["wrong_nans"].sum()),
        wrong_infinities=int(cells["wrong_infinities"].sum()),
        reversals=int(cells["reversals"].sum()),
        first_reversal=_reversal(turned[0], arity) if len(turned) else None,
        worst=_worst_samples(cells, tiny, arity)[:limit],
        wrong=tuple(_sample(each["first_wrong"], math.inf, arity) for each in stretches[:limit]),
        bands=_bands(finite, tiny, arity) if len(finite) else (),
        specials=specials,
        inputs=finite["low"].copy(),
        ulps=_worst(finite),
        means=finite["total"] / np.maximum(finite["finite"], 1),
        operands=described.operands,
        axes=described.axes,
    )


def _wrong(cells: np.ndarray) -> np.ndarray:
    counts: np.ndarray = cells["wrong_nans"] + cells["wrong_infinities"]
    return counts


def _worst(cells: np.ndarray) -> np.ndarray:
    return np.where(_wrong(cells), np.inf, cells["worst_ulp"])


def _mean(cells: np.ndarray, field: str) -> float | None:
    count = cells["finite"].sum()
    return float(cells[field].sum() / count) if count else None


def _input(sample: np.ndarray, arity: int) -> Input:
    a, b = sample[:2].tolist()
    return a if arity == 1 else (a, b)


def _sample(sample: np.ndarray, ulp: float, arity: int) -> Sample:
    return Sample(_input(sample, arity), float(sample[2]), float(sample[3]), float(ulp))


def _reversal(cell: np.ndarray, arity: int) -> Reversal:
    start, end = cell["reversed_from"], cell["reversed_to"]
    got, expected = ((float(start[at]), float(end[at])) for at in (2, 3))
    return Reversal((_input(start, arity), _input(end, arity)), got, expected)


def _runs(*marks: np.ndarray) -> list[np.ndarray]:
    """The indices, cut wherever one of the marks changes."""
    cuts = np.flatnonzero(np.any([each[1:] != each[:-1] for each in marks], axis=0)) + 1
    return np.split(np.arange(len(marks[0])), cuts)


def _powers(cells: np.ndarray, tiny: float) -> np.ndarray:
    """The signed power of two of each cell. Zero for the subnormal ones, and infinite for NaN."""
    low = np.where(np.isnan(cells["low"]), np.inf, cells["low"])
    power = np.where(np.isinf(low), low, np.copysign(np.ldexp(0.5, np.frexp(low)[1]), low))
    return np.where(abs(low) < tiny, 0, power)


def _worst_samples(cells: np.ndarray, tiny: float, arity: int) -> tuple[Sample, ...]:
    """Neighbouring inputs mostly fail alike, so each power of two gives only its worst."""
    peaks = [cells[run[cells["worst_ulp"][run].argmax()]] for run in _runs(_powers(cells, tiny))]
    samples = [_sample(each["worst"], each["worst_ulp"], arity) for each in peaks if each["worst_ulp"]]
    return tuple(sorted(samples, key=lambda each: -each.ulp))


def _bands(cells: np.ndarray, tiny: float, arity: int) -> tuple[Band, ...]:
    """Cut at powers of two, and at the cells where NaN or infinities start or stop."""
    powers, ulps = _powers(cells, tiny), _worst(cells)
    shared = [powers == 0, *(cells[field] == cells["values"] for field in _NOTES)]
    notes = np.select(shared, ["subnormal input", *_NOTES.values()], "")
    pieces = _runs(powers, np.sign(cells["low"]), notes, np.isinf(ulps))
    grades = [int(np.searchsorted(_GRADES, ulps[each].max() - _ROUNDING_SLACK)) for each in pieces]
    alike = groupby(zip(grades, pieces, strict=True), lambda each: (each[0], notes[each[1][0]]))
    edges = np.array([*(next(members)[1][0] for _, members in alike), len(cells)])
    # A table is for reading, so its smallest bands join a neighbour. The worst error stays in view.
    while len(edges) > _MAX_BANDS + 1:
        edges = np.delete(edges, (edges[2:] - edges[:-2]).argmin() + 1)
    spans = map(slice, edges, edges[1:])
    return tuple(_band(cells[span], notes[span], arity) for span in spans)


def _band(cells: np.ndarray, notes: np.ndarray, arity: int) -> Band:
    ulps, values, mean = _worst(cells), int(cells["values"].sum()), _mean(cells, "total")
    worst = float(ulps.max())
    return Band(
        float(cells["low"][0]) + 0.0,
        float(cells["high"][-1]) + 0.0,
        values,
        worst,
        0.0 if worst == 0 else mean,
        int(cells["rounded"].sum()) / values,
        _input(cells[ulps.argmax()]["first_wrong" if worst == math.inf else "worst"], arity),
        str(notes[0]) if (notes == notes[0]).all() else "",
        _mean(cells, "bias"),
    )
