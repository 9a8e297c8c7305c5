"""Figures that show the data. ``labels`` gives each row's class, and ``classes`` their order."""

from typing import Any

import numpy as np
import pandas as pd

from .style import COLOURS, GREY, WIDTH, chart, dots, legend, line, panels, sample, short


def _scatter(axes: Any, points: Any, labels: Any, classes: Any, size: float = 12) -> None:
    rows = sample(len(labels), 3000)
    for place, label in enumerate(classes):
        own = np.asarray(points)[rows[labels[rows] == label]]
        axes.scatter(*own.T, s=size * (1 if len(rows) < 500 else 0.4), alpha=0.75, **dots(place))


@chart
def histogram(canvas: Any, values: pd.Series, breaks: Any) -> None:
    axes = canvas.subplots()
    axes.hist(
        values, min(50, max(10, int(1.5 * len(values) ** 0.5))), color=COLOURS[0], rwidth=0.92
    )
    for value in breaks:
        axes.axvline(value, color=COLOURS[3], linestyle="--")
        axes.annotate(f" {value:.4g}", (value, 0.97), xycoords=("data", "axes fraction"))
    axes.set(xlabel=short(values.name, 60), ylabel="rows")


@chart
def matrix(
    canvas: Any, table: pd.DataFrame, key: str, shades: Any = None, signed: bool = False
) -> None:
    """Colour a table's cells by ``shades``, or by their values, which are written if they fit."""
    (n_rows, n_columns), values = table.shape, table.to_numpy(float)
    longest = max(len(short(name)) for name in table.index)
    is_upright = n_columns * max(len(short(name)) for name in table.columns) > 55
    width = min(WIDTH, 2 + 0.07 * longest + 0.6 * n_columns)
    canvas.set_size_inches(width, min(6.5, 1.2 + 0.4 * n_rows + is_upright))
    axes, shades = canvas.subplots(), values if shades is None else np.asarray(shades, float)
    scale = {"cmap": "RdBu_r", "vmin": -1} if signed else {"cmap": "Blues", "vmin": 0}
    canvas.colorbar(axes.imshow(shades, vmax=1, aspect="auto", **scale), label=key, shrink=0.7)
    size = 8 if n_columns <= 10 else 6
    axes.set_yticks(range(n_rows), map(short, table.index), fontsize=size)
    turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_upright else {}
    axes.set_xticks(range(n_columns), map(short, table.columns), fontsize=size, **turn)
    axes.set(xlabel=table.columns.name, ylabel=table.index.name)
    for (i, j), value in np.ndenumerate(values if n_columns <= (14 if signed else 30) else []):
        if value == value and (signed or value or n_columns <= 10):
            colour = "white" if abs(shades[i, j]) > 0.6 else "black"
            text = f"{value:.2f}" if signed else f"{value:.0f}"
            axes.text(
                j, i, text, ha="center", va="center", color=colour, fontsize=size, in_layout=False
            )


@chart
def scatter_matrix(canvas: Any, table: pd.DataFrame, labels: Any, classes: Any) -> None:
    rows, n = sample(len(table), 1200), table.shape[1]
    values, labels = table.to_numpy()[rows], labels[rows]
    canvas.set_size_inches(WIDTH + 1, WIDTH)
    grid = canvas.add_gridspec(n, n)
    for i, j in zip(*np.tril_indices(n), strict=True):
        axes = canvas.add_subplot(grid[i, j], xticks=[], yticks=[])
        if i > j:
            _scatter(axes, values[:, [j, i]], labels, classes, 8)
        for place, label in enumerate(classes if i == j else ()):
            edges = np.linspace(np.nanmin(values[:, i]), np.nanmax(values[:, i]) + 1e-12, 25)
            axes.hist(values[labels == label, i], edges, histtype="step", **line(place))
        axes.set_xlabel(short(table.columns[j], 18) * bool(i == n - 1), fontsize=8)
        axes.set_ylabel(short(table.columns[i], 18) * bool(j == 0), fontsize=8)
    legend(canvas, classes, as_dots=True)


@chart
def andrews_curves(canvas: Any, values: Any, labels: Any, classes: Any) -> None:
    rows, axes = sample(len(labels), 250), canvas.subplots()
    rows = rows[np.argsort([list(classes).index(label) for label in labels[rows]], kind="stable")]
    present = [line(place)["color"] for place, label in enumerate(classes) if label in labels[rows]]
    table = pd.DataFrame(values[rows]).assign(label=labels[rows])
    pd.plotting.andrews_curves(table, "label", axes, 80, present, linewidth=0.5, alpha=0.6)
    axes.get_legend().remove()
    axes.grid(False)
    axes.set(xlabel="t", ylabel="f(t)")
    legend(canvas, classes)


@chart
def explained_variance(canvas: Any, shares: Any, n_kept: int) -> None:
    axes, numbers = canvas.subplots(), np.arange(len(shares)) + 1
    axes.bar(numbers, 100 * shares, color=COLOURS[0])
    axes.plot(numbers, 100 * np.cumsum(shares), "o-", color=COLOURS[1], markersize=3)
    axes.axvline(n_kept + 0.5, color=GREY, linestyle="--")
    axes.set(xlabel="principal component", ylabel="variance explained (%)", xticks=numbers)


@chart
def embeddings(canvas: Any, points: dict[str, Any], labels: Any, classes: Any) -> None:
    """Each panel shows two coordinates, or one against the rows' order."""
    for axes, (name, own) in zip(panels(canvas, len(points)), points.items(), strict=True):
        _scatter(axes, np.c_[own, np.arange(len(own))][:, :2], labels, classes)
        axes.set(title=name, xticks=[], yticks=[], xlabel="first", ylabel="second")
    legend(canvas, classes, as_dots=True)


@chart
def spectra(canvas: Any, axis: Any, versions: dict[str, Any], labels: Any, classes: Any) -> None:
    every = panels(canvas, len(versions), 1, sharex=True)
    for axes, (name, values) in zip(every, versions.items(), strict=True):
        for place, label in enumerate(classes):
            if len(own := values[labels == label]):
                low, high = np.quantile(own, [0.1, 0.9], axis=0)
                axes.fill_between(
                    axis, low, high, color=line(place)["color"], alpha=0.18, linewidth=0
                )
                axes.plot(axis, own.mean(axis=0), linewidth=1, **line(place))
        axes.set(title=name, ylabel="signal")
    every[-1].set_xlabel("wavelength or wavenumber")
    legend(canvas, classes)


@chart
def partial_residuals(canvas: Any, table: pd.DataFrame) -> None:
    """The first column is the first principal component, and each other one a response."""
    x, responses = table.iloc[:, 0].to_numpy(), table.iloc[:, 1:7]
    smooth = np.linspace(x.min(), x.max())
    for axes, (name, y) in zip(panels(canvas, responses.shape[1]), responses.items(), strict=True):
        axes.scatter(x, y, s=8, alpha=0.6, **dots(0))
        axes.plot(smooth, np.polynomial.Polynomial.fit(x, y, 2)(smooth), color=COLOURS[3])
        axes.set(title=short(name), xlabel="PC1", ylabel="partial residual")


@chart
def regions(
    canvas: Any,
    table: pd.DataFrame,
    labels: Any,
    classes: Any,
    axes_values: Any,
    maps: dict[str, Any],
) -> None:
    """Each map has a class's place in ``classes`` for each point of a grid over two columns."""
    colours = [dots(place)["color"] for place in range(len(classes))]
    every = panels(canvas, len(maps), sharex=True, sharey=True)
    for axes, (name, found) in zip(every, maps.items(), strict=True):
        for place in np.unique(found):
            axes.contourf(*axes_values, found == place, [0.5, 2], colors=colours[place], alpha=0.2)
        _scatter(axes, table, labels, classes, 7)
        axes.set_title(name)
    canvas.supxlabel(short(table.columns[0], 60), fontsize=9)
    canvas.supylabel(short(table.columns[1], 50), fontsize=9)
    legend(canvas, classes, as_dots=True)
