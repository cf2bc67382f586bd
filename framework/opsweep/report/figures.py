"""matplotlib figures as inline SVG whose colours are the page's CSS variables, so they follow its theme."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_VARIABLES = ("ink", "soft", "line", "card", "passed", "failed", "limited", "xfailed", "xpassed")
COLOURS = {name: f"#0102{at:02x}" for at, name in enumerate(_VARIABLES)}
"""Stand-ins to draw with. Each becomes the variable of its name."""
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "font.size": 8.5,
    "text.parse_math": False,
    "text.color": COLOURS["ink"],
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "axes.edgecolor": COLOURS["line"],
    "axes.labelcolor": COLOURS["soft"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={[COLOURS[name] for name in _VARIABLES[4:]]})",
    "grid.color": COLOURS["line"],
    "grid.linewidth": 0.5,
    "xtick.color": COLOURS["line"],
    "ytick.color": COLOURS["line"],
    "xtick.labelcolor": COLOURS["soft"],
    "ytick.labelcolor": COLOURS["soft"],
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "hatch.linewidth": 0.8,
}
# A page can't repeat ids, and a style sheet inside an inline SVG would apply to the whole page.
_UNWANTED = re.compile(r'(?<=<g) id="\w+"|<style.*?</style>', re.DOTALL)


def svg(name: str, draw: Callable[[Axes], object], height: float = 3.1) -> Markup:
    """`name` describes the figure to a screen reader, and must differ from the page's other figures'."""
    out = io.StringIO()
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": name}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure((5.4, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    text = _UNWANTED.sub("", out.getvalue().partition("<svg")[2])
    text = re.sub(r"font-family: [^;\"]*(?:; )?", "", text)
    for variable, colour in COLOURS.items():
        text = text.replace(f": {colour}", f": var(--{variable})")
    return Markup('<svg role="img" aria-label="{}"').format(name) + Markup(text)


def legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2, borderpad=0)
