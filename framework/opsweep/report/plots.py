"""The page's plots. Series differ in marker, dash or hatch as well as in colour."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from opsweep.analysis.accuracy import Accuracy
from opsweep.analysis.plots import draw_accuracy
from opsweep.model import Result
from opsweep.report.figures import COLOURS, legend, svg
from opsweep.report.renderer import clipped
from opsweep.report.states import STATES, pass_rate, state_of
from opsweep.report.trend import RunTotals
from opsweep.values import plain, show

_MARKERS = {"passed": "o", "limited": "^", "xfailed": "s", "failed": "x"}
_NINES = 7
_NO_FLOOR = -1.0
_DECADES = (-2, 7)
"""The powers of ten of ULP that the error plot spans. What lies beyond is drawn on its edge."""
_MAX_DTYPES = 8


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    svg: Markup


def accuracy_plots(results: Sequence[Result], weights: Sequence[float]) -> list[Plot]:
    """Results that fall on one spot share a mark, so the size of a plot doesn't grow with their number."""
    correlations: dict[str, set[tuple[float, float]]] = {state: set() for state in _MARKERS}
    errors: dict[str, dict[str, dict[float, float]]] = {}
    for each, weight in zip(results, weights, strict=True):
        state = state_of(each.status, each.limited).replace("xpassed", "passed")
        if state in _MARKERS and each.pcc is not None and each.pcc == each.pcc:
            known = each.floor_pcc is not None and each.floor_pcc == each.floor_pcc
            correlations[state].add((_nines(each.floor_pcc or 0) if known else _NO_FLOOR, _nines(each.pcc)))
        if state in _MARKERS and each.ulp is not None and each.ulp >= 0:
            spots = errors.setdefault(_dtype(each), {}).setdefault(state, {})
            spot = round(
                6 * math.log10(min(max(2 * each.ulp, 2 * 10.0 ** _DECADES[0]), 2 * 10.0 ** _DECADES[1]))
            )
            spots[spot] = spots.get(spot, 0) + weight
    plots = []
    if any(correlations.values()):
        caption = "On the diagonal, a result is as good as its format allows."
        plots.append(_plot("PCC against the floor", caption, _draw_correlations, correlations))
    if errors:
        caption = "The worst element of each result. A larger mark stands for more results."
        if len(errors) > _MAX_DTYPES:
            caption += f" The {_MAX_DTYPES} most common of {len(errors)} dtypes are shown."
        plots.append(_plot("Error against the floor", caption, _draw_errors, errors))
    return plots


def op_plot(module: str, found: Accuracy) -> Plot:
    def draw(found: Accuracy, axes: Axes) -> None:
        draw_accuracy(axes, found)
        axes.set_title("", loc="left")
        legend(axes)

    title = f"{found.op} in {found.dtype} on {found.backend}"
    caption = f"On every {found.dtype} input, as {clipped(module, 100)} runs it now."
    return _plot(title, caption, draw, found, 2.4)


def trend_plots(runs: Sequence[RunTotals]) -> list[Plot]:
    """`runs` are oldest first."""
    if len(runs) < 2:
        return []
    return [
        _plot("Pass rate", "Of the vectors that ran, for each backend.", _draw_pass_rates, runs, 2.4),
        _plot("Failures", "Runs may differ in what they selected.", _draw_failures, runs, 2.4),
    ]


def _plot(title: str, caption: str, draw: Any, data: object, height: float = 3.1) -> Plot:
    return Plot(title, caption, svg(title, partial(draw, data), height))


def _nines(pcc: float) -> float:
    return round(-8 * math.log10(min(max(1 - pcc, 10.0**-_NINES), 1))) / 8


def _dtype(result: Result) -> str:
    params = plain(result.params)
    names = ("output_dtype", "input_a_dtype", "dtype", *(name for name in params if name.endswith("dtype")))
    return clipped(show(next((params[name] for name in names if params.get(name)), "unstated")), 16)


def _mark(state: str) -> dict[str, Any]:
    colours = (
        {"color": COLOURS[state]} if state == "failed" else {"facecolor": "none", "edgecolor": COLOURS[state]}
    )
    return {"marker": _MARKERS[state], "linewidth": 0.9, **colours}


def _draw_correlations(points: dict[str, set[tuple[float, float]]], axes: Axes) -> None:
    axes.plot([0, _NINES], [0, _NINES], color=COLOURS["soft"], linestyle="--", linewidth=0.8)
    for state, spots in points.items():
        if spots:
            x, y = zip(*sorted(spots), strict=True)
            axes.scatter(x, y, s=15, label=STATES[state], zorder=3, **_mark(state))
    ticks = {0.0: "≤ 0", 1: ".9", 2: ".99", 3: ".999", 4: ".9999", 5: "5 nines", _NINES: f"≥ {_NINES} nines"}
    axes.set_yticks(list(ticks), ticks.values())
    if any(x == _NO_FLOOR for spots in points.values() for x, _ in spots):
        ticks = {_NO_FLOOR: "unknown", **ticks}
    axes.set_xticks(list(ticks), ticks.values())
    axes.set(xlabel="PCC of a perfect kernel", ylabel="PCC measured")
    legend(axes)


def _draw_errors(errors: dict[str, dict[str, dict[float, float]]], axes: Axes) -> None:
    sizes = Counter(
        {name: sum(sum(spots.values()) for spots in found.values()) for name, found in errors.items()}
    )
    names = sorted(name for name, _ in sizes.most_common(_MAX_DTYPES))
    most = max(count for name in names for spots in errors[name].values() for count in spots.values())
    largest = min(90, 420 / len(names))
    for state in _MARKERS:
        offset = 0.17 if state.endswith("failed") else -0.17
        marks = [
            (spot / 6 - math.log10(2), at + offset, 8 + largest * math.sqrt(count / most))
            for at, name in enumerate(names)
            for spot, count in errors[name].get(state, {}).items()
        ]
        if marks:
            x, y, area = zip(*marks, strict=True)
            axes.scatter(x, y, s=area, zorder=3, **_mark(state))
            axes.scatter([], [], s=15, label=STATES[state], **_mark(state))
    axes.axvline(math.log10(0.5), color=COLOURS["soft"], linestyle="--", linewidth=0.8)
    ticks = {
        _DECADES[0]: "≤ .01",
        math.log10(0.5): "½",
        1: "10",
        2: "100",
        3: "1e3",
        5: "1e5",
        _DECADES[1]: "≥ 1e7",
    }
    axes.set_xticks(list(ticks), ticks.values())
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel="error in ULP; a correctly rounded result is within ½")
    legend(axes)


def _label_runs(runs: Sequence[RunTotals], axes: Axes) -> None:
    places = range(len(runs) - 1, -1, -math.ceil(len(runs) / 5))
    axes.set_xticks(places, [f"{clipped(runs[at].run.id, 12)}\n{runs[at].started[5:16]}" for at in places])
    axes.set_xlim(-0.6, len(runs) - 0.4)
    axes.xaxis.grid(False)


def _draw_pass_rates(runs: Sequence[RunTotals], axes: Axes) -> None:
    lines: dict[str, list[tuple[int, float]]] = {}
    for at, each in enumerate(runs):
        for backend, totals in each.by_backend.items():
            if (rate := pass_rate(totals)) is not None:
                lines.setdefault(backend, []).append((at, rate))
    styles = cycle(
        [("o-", "xpassed"), ("s--", "ink"), ("^:", "limited"), ("D-.", "xfailed"), ("v-", "passed")]
    )
    for (backend, points), (style, colour) in zip(sorted(lines.items()), styles, strict=False):
        axes.plot(*zip(*points, strict=True), style, color=COLOURS[colour], label=clipped(backend, 16))
    low = min((rate for points in lines.values() for _, rate in points), default=0)
    margin = max(1 - low, 0.01) / 10
    axes.set_ylim(min(low, 0.99) - margin, 1 + margin)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _label_runs(runs, axes)
    if lines:
        legend(axes)


def _draw_failures(runs: Sequence[RunTotals], axes: Axes) -> None:
    failed, expected = ([each.totals[state] for each in runs] for state in ("failed", "xfailed"))
    hatched: dict[str, Any] = {
        "hatch": "/////",
        "facecolor": "none",
        "edgecolor": COLOURS["xfailed"],
        "linewidth": 0,
    }
    axes.bar(range(len(runs)), failed, 0.6, color=COLOURS["failed"], label=STATES["failed"])
    axes.bar(range(len(runs)), expected, 0.6, failed, label=STATES["xfailed"], **hatched)
    axes.set_ylim(0, 1.05 * max(1, *map(sum, zip(failed, expected, strict=True))))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    _label_runs(runs, axes)
    legend(axes)
