"""Measuring one op, outside any suite."""

from __future__ import annotations

from collections.abc import Mapping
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
    plot: Place = None,
    timeout: float = 300,
    **measured: Unpack[Measured],
) -> list[Accuracy]:
    """For each dtype, a unary op's error on every 16-bit input. `plot` is a PNG, SVG or PDF to write."""
    check_above(0, timeout=timeout)
    with Template() as template:
        from opsweep.analysis.accuracy import DTYPES, accuracy
        from opsweep.analysis.plots import check_plot_path, save_plot

        if plot:
            check_plot_path(Path(plot))
        subject = _subject(op, measured)
        found = [accuracy(template, subject, each, timeout=timeout) for each in listed(dtype) or DTYPES[:1]]
    if plot:
        save_plot(Path(plot), found)
    return found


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
