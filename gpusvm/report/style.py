"""What the figures share."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np

from .document import Figure

# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#333333", "#b8a800"
MARKERS, DASHES = "osD^v", ("-", "--", ":", "-.")
GREY, WIDTH = "#888888", 6.5  # inches: a page's width


def chart(draw: Callable[..., None]) -> Callable[..., Figure]:
    """Turn ``draw(canvas, ...)`` into ``make(title, note, ...)``, which puts the drawing off."""

    @wraps(draw)
    def make(title: str, note: str, *arguments: Any, **options: Any) -> Figure:
        return Figure(title, note, partial(_later, draw, arguments, options))

    return make


def _later(draw: Any, arguments: Any, options: Any, canvas: Any) -> None:
    draw(canvas, *arguments, **options)


def short(name: Any, most: int = 30) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def dots(place: int) -> dict[str, Any]:
    marker = MARKERS[place // len(COLOURS) % len(MARKERS)]
    return {"color": COLOURS[place % len(COLOURS)], "marker": marker, "linewidths": 0}


def line(place: int) -> dict[str, Any]:
    dashes = DASHES[place // len(COLOURS) % len(DASHES)]
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": dashes}


def legend(canvas: Any, names: Sequence[Any], as_dots: bool = False) -> None:
    from matplotlib.lines import Line2D

    styles: list[Any] = [
        line(place) | ({"linestyle": "", "marker": dots(place)["marker"]} if as_dots else {})
        for place in range(min(len(names), 24))
    ]
    labels = [f" {short(name, 26)}" for name in names[:24]]  # Matplotlib hides a label such as _a
    canvas.legend([Line2D([], [], **s) for s in styles], labels, loc="outside right upper")


def panels(canvas: Any, count: int, columns: int = 3, height: float = 2.2, **options: Any) -> Any:
    columns = min(count, columns)
    rows = -(-count // columns)
    canvas.set_size_inches(WIDTH, max(rows * height, 3))
    axes = canvas.subplots(rows, columns, squeeze=False, **options).ravel()
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def log_axis(axis: Any) -> None:
    """Matplotlib's own labels for it are mathematical text, which is turned off."""
    low, high = axis.get_data_interval()
    if high > 15 * low:  # a narrower range reads better as it is
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def sample(n_rows: int, most: int) -> Any:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])
