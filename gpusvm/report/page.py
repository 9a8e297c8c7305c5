"""Draws a report's figures, and lays everything out as one HTML file that needs no other."""

import re
import warnings
from base64 import b64encode
from importlib.resources import files
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from .document import Figure, Report, Section, Table

MOST_ROWS, MOST_COLUMNS = 100, 30  # on the page; the workbook has them all
DPI = 300
STYLE = {
    "text.parse_math": False,  # so that a name with $ in it stays text
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
}
# For scripts that Matplotlib's own font lacks, where one of these is installed.
OTHER_FONTS = (
    "Noto Sans CJK JP", "Noto Sans Devanagari", "Microsoft YaHei", "Nirmala UI", "Arial Unicode MS",
)  # fmt: skip


def slug(text: str) -> str:
    """Return a name that is safe for a file on any system."""
    return re.sub(r"[\W_]+", "-", text.lower())[:50].strip("-")


def number(value: float) -> str:
    size = abs(value)
    if size >= 1000:
        return f"{value:,.0f}" if size < 1e9 else f"{value:.3g}"
    if size == 0 or 0.1 <= size < 10:
        return f"{value:.3f}"
    return f"{value:#.4g}" if size >= 10 else f"{value:#.3g}"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _cell(value: Any, column: Any) -> tuple[str, bool]:
    """Return a cell's text, and whether it is a number."""
    if pd.isna(value):
        return "–", True
    if (
        re.search(r"(^|its |_)p *$", str(column))
        and isinstance(value, float)
        and 0 <= value < 0.001
    ):
        return "< 0.001", True
    return number(value) if isinstance(value, float) else str(value), isinstance(value, Real)


def _table(table: Table) -> dict[str, Any]:
    whole = table.flat()
    frame = whole.iloc[:MOST_ROWS, :MOST_COLUMNS]
    columns = [[_cell(value, name) for value in column.tolist()] for name, column in frame.items()]
    cut = f" The workbook has all {len(whole):,} rows of {whole.shape[1]:,} columns."
    return {
        "head": [(str(name), all(n for _, n in c)) for name, c in zip(frame, columns, strict=True)],
        "folded": table.folded,
        "rows": list(zip(*columns, strict=True)),
        "note": table.note + cut * (frame.shape != whole.shape),
    }


def draw(figure: Figure, stem: Path) -> dict[str, Any]:
    """Save a figure as PNG and PDF, and return the first for the page."""
    import matplotlib.figure
    import matplotlib.style
    from matplotlib.font_manager import get_font_names

    fonts = {"font.family": ["DejaVu Sans", *sorted(set(OTHER_FONTS) & set(get_font_names()))]}
    with (
        matplotlib.style.context(["default", STYLE | fonts]),
        warnings.catch_warnings(action="ignore"),
    ):
        canvas = matplotlib.figure.Figure((6.5, 3.6), DPI, layout="constrained")
        figure.draw(canvas)
        canvas.savefig(stem.with_suffix(".png"), pil_kwargs={"compress_level": 3})
        canvas.set_layout_engine("none")
        canvas.savefig(stem.with_suffix(".pdf"))
    image = b64encode(stem.with_suffix(".png").read_bytes()).decode()
    return {"image": image, "width": round(110 * canvas.get_figwidth()), "note": figure.note}


def write_page(report: Report, folder: Path, links: dict[str, str]) -> None:
    """Write report.html, and the figures folder. ``links`` gives each part's own folder."""
    from jinja2 import Environment

    counts = {"Figure": 0, "Table": 0}
    (folder / "figures").mkdir()

    def show(item: Table | Figure | str) -> dict[str, Any]:
        if isinstance(item, str):
            return {"text": item}
        counts[kind := type(item).__name__] += 1
        stem = folder / "figures" / f"{counts[kind]:02}-{slug(item.title)}"
        shown = _table(item) if isinstance(item, Table) else draw(item, stem)
        return shown | {"label": f"{kind} {counts[kind]}", "title": item.title}

    ending = [
        Section("Warnings", [*report.warnings] or ["None."]),
        Section("Methods", [*report.methods]),
    ]
    sections = [(one.title, list(map(show, one.items))) for one in [*report.sections, *ending]]
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    template = Environment(autoescape=True, trim_blocks=True).from_string(source)
    page = template.render(report=report, sections=sections, links=links)
    (folder / "report.html").write_text(page, "utf-8")
