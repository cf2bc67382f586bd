"""Measuring one op, outside any suite."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from opsweep.api.arguments import Names, Place, check_above, check_keywords, listed
from opsweep.errors import InputError
from opsweep.isolation import Template

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from opsweep.analysis.accuracy import Accuracy
    from opsweep.analysis.ranges import WorkingRange
    from opsweep.analysis.subject import Subject


class Measured(TypedDict, total=False):
    module: str | None
    """Measure this module's op or kernel, with its first vector's keywords."""
    backend: str | None
    device: str | None
    axes: Mapping[str, Any]
    """Keywords of the op, and other axes."""
    sweeps: Place


def working_ranges(
    op: str | None = None,
    *,
    dtype: Names = (),
    pcc: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    ulp: float | None = None,
    reference: str | None = None,
    operand: str | None = None,
    repeat: int = 3,
    timeout: float = 300,
    **measured: Unpack[Measured],
) -> list[WorkingRange]:
    """For each dtype, the widest ranges in which the op meets the thresholds, or else the default verdict."""
    check_above(0, repeat=repeat, timeout=timeout)
    with Template() as template:
        from opsweep.analysis.ranges import working_ranges

        subject = _subject(op, measured, pcc=pcc, atol=atol, rtol=rtol, ulp=ulp, reference=reference)
        return working_ranges(
            template, subject, listed(dtype), operand=operand, seeds=repeat, timeout=timeout
        )


def accuracy(
    op: str | None = None,
    *,
    dtype: Names = (),
    between: Sequence[float] | Sequence[Sequence[float]] = (),
    output: int = 0,
    worst: int = 5,
    pin: Place = None,
    ulp: float | None = None,
    plot: Place = None,
    workers: int | None = None,
    timeout: float = 300,
    progress: Callable[[str, int, int], None] = lambda _dtype, _done, _total: None,
    **measured: Unpack[Measured],
) -> list[Accuracy]:
    """For each dtype, an elementwise op's error on every input, or on every pair of inputs.

    `between` is `(low, high)`, or one of those for each input. The `worst` inputs are added to the file `pin`
    as vectors, with `ulp` as their threshold. `plot` is a PNG, SVG or PDF to write.
    """
    check_above(0, timeout=timeout, workers=workers)
    check_above(-1, output=output, worst=worst)
    intervals = _intervals(between)
    with Template() as template:
        from opsweep.analysis.accuracy import DTYPES, accuracy, check_dtype
        from opsweep.analysis.accuracy.vectors import worst_vectors
        from opsweep.analysis.plots import check_plot_path, save_plot
        from opsweep.runner.pinned import add_pinned

        # A sweep can take minutes, so what could fail after it is tried first.
        dtypes, subject = [check_dtype(each) for each in listed(dtype) or DTYPES[:1]], _subject(op, measured)
        if plot:
            check_plot_path(Path(plot))
        if pin:
            add_pinned(Path(pin), [])
        found = [
            accuracy(
                template,
                subject,
                each,
                between=intervals,
                output=output,
                worst=worst,
                workers=workers,
                timeout=timeout,
                progress=partial(progress, each),
            )
            for each in dtypes
        ]
    if pin:
        add_pinned(
            Path(pin), [vector for each in found for vector in worst_vectors(each, subject.module, ulp)]
        )
    if plot:
        save_plot(Path(plot), found)
    return found


def _intervals(between: Any) -> tuple[tuple[float, float], ...]:
    try:
        several = [between] if len(between) and isinstance(between[0], Real) else between
        intervals = tuple((float(low), float(high)) for low, high in several)
    except (TypeError, ValueError):
        raise InputError(f"between is (low, high), or one of those for each input, not {between!r}") from None
    for low, high in intervals:
        if not low <= high:
            raise InputError(f"an interval runs from low to high, not from {low:g} to {high:g}")
    return intervals


def _subject(op: str | None, measured: Measured, **stated: Any) -> Subject:
    """`stated` are axes that have arguments of their own."""
    from opsweep.analysis.subject import Subject
    from opsweep.model import Selection
    from opsweep.modules import find_folder

    check_keywords(measured, Measured)
    params = {name: value for name, value in stated.items() if value is not None}
    params |= measured.get("axes", {})
    for name in params.keys() & {"op", "dtype"}:
        raise InputError(f"--set takes PARAM=VALUE, for any axis but op and dtype, not {name!r}")
    folder, module = None, measured.get("module")
    if module:
        folder = find_folder(measured.get("sweeps"))
        modules = Selection(modules=(module,)).pick_modules(folder.names(), f"in {folder.path}")
        if module not in modules and len(modules) > 1:
            raise InputError(f"--module-name must pick one module; {module!r} picks {', '.join(modules[:5])}")
        module = module if module in modules else modules[0]
    return Subject(op, measured.get("backend"), measured.get("device"), module, folder, params)
