"""Writes a report's files into a folder, and guards the results that are there already."""

import shutil
from os import PathLike
from pathlib import Path

from gpusvm.storage.drafts import draft_folder
from gpusvm.storage.files import save

from .document import Report, Table
from .page import slug, write_page
from .sheets import write_csv, write_workbook

CHECKPOINT = "checkpoint.sqlite"
OUTPUTS = "report.html", "results.csv", "tables.xlsx", "model.gpusvm", "figures", "parts"
_OURS = "[0-9][0-9]*-*"  # the names of figures and parts; other files in their folders are kept


def existing_results(folder: Path) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file, and the results need a folder.")
    paths = [folder / name for name in OUTPUTS]
    found = [list(path.glob(_OURS)) if path.is_dir() else [path] for path in paths]
    return [path for some in found for path in some if path.exists()]


def refuse_to_overwrite(folder: Path, found: list[Path], remedy: str = "") -> None:
    if found:
        raise FileExistsError(
            f"{folder} already has {found[0].relative_to(folder)}. Choose another folder, {remedy}"
            "or use --overwrite to replace the results there."
        )


def _fill(report: Report, folder: Path) -> None:
    links = {name: f"parts/{n:02}-{slug(name)}" for n, name in enumerate(report.parts, 1)}
    for name, part in report.parts.items():
        (folder / links[name]).mkdir(parents=True)
        _fill(part, folder / links[name])
    if report.model is not None:
        save(report.model, folder / "model.gpusvm")
    write_csv(report.results, folder / "results.csv")
    write_workbook(report.items(Table), folder / "tables.xlsx")
    write_page(report, folder, links)


def write_report(report: Report, out: str | PathLike[str], overwrite: bool = False) -> None:
    """Write every file aside first, so that a failure leaves earlier results as they were."""
    folder = Path(out)
    refuse_to_overwrite(folder, [] if overwrite else existing_results(folder))
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.glob(".draft-????????/"):  # a draft whose name gives no owner
        if all(path.name in OUTPUTS or path.name.startswith(".") for path in left.iterdir()):
            shutil.rmtree(left, ignore_errors=True)
    with draft_folder(folder) as draft:
        _fill(report, draft)
        for old in existing_results(folder):
            shutil.rmtree(old) if old.is_dir() else old.unlink()
        for new in existing_results(draft):
            place = folder / new.relative_to(draft)
            place.parent.mkdir(exist_ok=True)
            new.replace(place)
