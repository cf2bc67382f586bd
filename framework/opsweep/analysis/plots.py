"""An op's error against its input, drawn with matplotlib. Colours come from its settings."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from opsweep.analysis.accuracy import Accuracy
from opsweep.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 512
_FILE_TYPES = (".png", ".svg", ".pdf")


def draw_accuracy(axes: Axes, found: Accuracy) -> None:
    """Every input gets the same width, which makes the axis logarithmic on either side of zero."""
    from matplotlib import rcParams
    from matplotlib.ticker import FuncFormatter

    starts = np.unique(np.linspace(0, len(found.ulps), _BINS, endpoint=False).astype(int))
    wrong = np.isinf(found.ulps)
    errors = np.where(wrong, 0, found.ulps)
    worst = np.maximum.reduceat(errors, starts)
    edges = np.append(starts, len(errors))
    top = max(1.0, worst.max()) * (1.25 if worst.max() <= 1 else 2)
    axes.stairs(worst, edges, fill=True, color="C0", alpha=0.35, label="worst")
    axes.stairs(np.add.reduceat(found.means, starts) / np.diff(edges), edges, color="C0", label="mean")
    axes.axhline(0.5, color=rcParams["text.color"], linewidth=0.7, linestyle="--", label="correct rounding")
    if (bad := np.logical_or.reduceat(wrong, starts)).any():
        axes.stairs(bad * top, edges, fill=False, hatch="////", color="C1", label="wrong NaN or infinity")
    if top > 4:
        axes.set_yscale("symlog", linthresh=1)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    sizes = (1e-20, 1, 1e20) if found.inputs[-1] > 1e20 else (0.01, 1, 100)
    ticks = [*(-each for each in reversed(sizes)), 0, *sizes]
    if found.between:
        ticks = found.inputs[np.linspace(0, len(errors) - 1, 5).astype(int)].tolist()
    axes.set_xticks(np.searchsorted(found.inputs, ticks), [f"{each:g}" for each in ticks])
    label = "input" if len(found.operands) == 1 else "first input"
    axes.set(xlim=(0, len(errors)), ylim=(0, top), xlabel=label, ylabel="error (ULP)")
    axes.set_title(f"{found.op} in {found.dtype} on {found.backend}", loc="left", parse_math=False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=4, frameon=False, fontsize="small")


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _FILE_TYPES:
        raise InputError(f"a plot's name ends in {', '.join(_FILE_TYPES)}; {path} doesn't")


def save_plot(path: Path, found: Sequence[Accuracy]) -> None:
    from matplotlib.figure import Figure

    check_plot_path(path)
    if not all(each.bands for each in found):
        raise InputError("there is no finite input to plot")
    figure = Figure(figsize=(8, 3.2 * len(found)), layout="constrained")
    for axes, each in zip(figure.subplots(len(found), squeeze=False)[:, 0], found, strict=True):
        draw_accuracy(axes, each)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
