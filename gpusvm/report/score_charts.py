"""Figures that show how searches went, and how well models do."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from .style import COLOURS, GREY, WIDTH, chart, dots, legend, line, log_axis, panels, sample, short


@chart
def intervals(canvas: Any, table: pd.DataFrame, label: str, as_bars: bool = False) -> None:
    """A row for each name: a value, then any two ends of an interval, then any letters."""
    canvas.set_size_inches(
        WIDTH, 0.9 + (0.24 + 0.1 * any(len(str(n)) > 40 for n in table.index)) * len(table)
    )
    axes, places, values = canvas.subplots(), np.arange(len(table)), table.iloc[:, 0]
    if as_bars:
        axes.barh(places, values, color=COLOURS[5])
    else:
        axes.scatter(values, places, zorder=3, **dots(0))
    if table.shape[1] > 2:
        axes.hlines(places, table.iloc[:, 1], table.iloc[:, 2], color=COLOURS[6], linewidth=1)
    for place, (end, text) in enumerate(
        table.iloc[:, 2:4].to_numpy() if table.shape[1] > 3 else ()
    ):
        axes.annotate(text, (end, place), (5, 0), textcoords="offset points", va="center")
    axes.set_yticks(places, [fill(short(name, 76), 40) for name in table.index])
    axes.set(xlabel=label, ylim=(len(table) - 0.4, -0.6), axisbelow=True)
    axes.grid(axis="x", color="#e6e6e6")


@chart
def landscape(canvas: Any, table: pd.DataFrame, sign: int) -> None:
    """The columns are C, any γ, and the score. With ``sign`` −1, less is better."""
    axes, label = canvas.subplots(), table.columns[-1]
    table = table.dropna()[::-1].sort_values(label, ascending=sign > 0, kind="stable")
    x, y, scores = (table.iloc[:, place].to_numpy(float) for place in (0, 1, -1))
    if table.shape[1] > 2:
        # The poorest third of the rest share a colour, which leaves the scale to good ones.
        below = scores[~np.isclose(scores, scores[-1])]
        ends = sorted([np.quantile(below, 0.5 - sign / 6) if len(below) else 0, scores[-1]])
        shown = axes.scatter(
            x, y, c=scores, s=np.clip(9000 / len(x), 6, 45), linewidths=0, rasterized=len(x) > 3000,
            cmap="viridis" if sign > 0 else "viridis_r", vmin=ends[0], vmax=ends[1],
        )  # fmt: skip
        canvas.colorbar(shown, label=label, extend="min" if sign > 0 else "max")
        log_axis(axes.yaxis)
    else:
        axes.scatter(x, y, s=14, **dots(0))
    axes.scatter(x[-1], y[-1], s=170, marker="*", color=COLOURS[3], edgecolors="white")
    log_axis(axes.xaxis)
    axes.set(xlabel="C", ylabel="γ" if table.shape[1] > 2 else label)


@chart
def curves(
    canvas: Any,
    sets: dict[str, dict[Any, Any]],
    x: str,
    y: str = "",
    **style: Any,
) -> None:
    """Each set is a panel of named lines, (x, y). Without ``y``, a set's name labels its axis."""
    names = list(dict.fromkeys(name for lines in sets.values() for name in lines))
    every = panels(canvas, len(sets), 2 if len(sets) <= 4 else 3, 2.4 if len(sets) > 1 else 3.6)
    for axes, (title, lines) in zip(every, sets.items(), strict=True):
        for name, points in lines.items():
            axes.plot(*points, linewidth=1.3, markersize=3.5, **line(names.index(name)) | style)
        if np.ptp(ends := axes.dataLim.intervaly) == 0:  # a flat line
            axes.set_ylim(ends[0] - 0.01, ends[0] + 0.002)
        axes.set(title=short(title, 26) if y else "", xlabel=x, ylabel=y or title)
    if len(names) > 1:
        legend(canvas, names)


@chart
def score_grids(canvas: Any, grids: dict[str, pd.DataFrame], label: str) -> None:
    """A panel for each table of scores. An empty cell is a setting that could not be used."""
    values = np.concatenate([grid.to_numpy(float).ravel() for grid in grids.values()])
    every, ends = panels(canvas, len(grids)), {"vmin": np.nanmin(values), "vmax": np.nanmax(values)}
    for axes, (name, grid) in zip(every, grids.items(), strict=True):
        shown = axes.imshow(grid.to_numpy(float), aspect="auto", origin="lower", **ends)
        axes.set_xticks(range(grid.shape[1]), grid.columns, fontsize=7)
        axes.set_yticks(range(len(grid)), grid.index, fontsize=7)
        axes.set(title=name, xlabel=grid.columns.name, ylabel=grid.index.name)
    canvas.colorbar(shown, ax=list(every), label=label, shrink=0.7)


@chart
def agreement(canvas: Any, sets: dict[str, tuple[Any, Any]], target: str, columns: int = 3) -> None:
    """A panel for each pair of observed and predicted values."""
    every = panels(
        canvas, len(sets), columns, 2.4 if len(sets) > 1 else 4.4, sharex=True, sharey=True
    )
    for axes, (name, (observed, predicted)) in zip(every, sets.items(), strict=True):
        rows, (slope, intercept) = sample(len(observed), 3000), np.polyfit(observed, predicted, 1)
        r2 = 1 - np.mean((observed - predicted) ** 2) / np.var(observed)
        axes.scatter(
            observed[rows], predicted[rows], s=5 + 10 * (len(rows) < 300), alpha=0.55, **dots(0)
        )
        ends = np.array([observed.min(), observed.max()])
        axes.plot(ends, ends, color=GREY, linestyle="--", linewidth=1)
        axes.plot(ends, slope * ends + intercept, color=COLOURS[3], linewidth=1)
        text = (
            f"y = {slope:.2f}x {'−' if intercept < 0 else '+'} {abs(intercept):.3g}\nR² = {r2:.3f}"
        )
        axes.text(0.04, 0.97, text, transform=axes.transAxes, va="top", fontsize=8)
        axes.set_title(name)
    canvas.supxlabel(f"observed {short(target, 50)}", fontsize=9)
    canvas.supylabel(f"predicted {short(target, 40)}", fontsize=9)


@chart
def points(canvas: Any, sets: dict[str, pd.DataFrame], x: str, y: str) -> None:
    """A panel for each table, whose rows are named points: an x on a log scale, and a y."""
    names = list(dict.fromkeys(name for table in sets.values() for name in table.index))
    for axes, (title, table) in zip(panels(canvas, len(sets), 2), sets.items(), strict=True):
        for name, point in table.iterrows():
            axes.scatter(*point, s=26, **dots(names.index(name)))
        log_axis(axes.xaxis)
        axes.set(title=short(title), xlabel=x, ylabel=y)
    legend(canvas, names, as_dots=True)
