"""One run of a study: its folder, checkpoint, progress and warnings."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import pandas as pd

from gpusvm.report import folder
from gpusvm.report.document import Report
from gpusvm.report.sheets import write_csv
from gpusvm.sweeps.checkpoint import Checkpoint, Section
from gpusvm.tables.names import printable
from gpusvm.tables.reading import read_table, tidy
from gpusvm.tables.roles import Dataset, assign_roles

from .options import Options

type Source = str | PathLike[str] | pd.DataFrame


def quieten() -> None:
    """What libraries say of their models and of small resamples is not the user's concern."""
    warnings.filterwarnings("ignore", module="sklearn|statsmodels")
    warnings.filterwarnings("ignore", category=RuntimeWarning)
    for start in "The least populated class", "The design matrix is rank-deficient":
        warnings.filterwarnings("ignore", start)


class Session:
    def __init__(self, name: str, source: Source, options: Options) -> None:
        self.name, self.options, self.started = name, options, perf_counter()
        self.source = "the table" if isinstance(source, pd.DataFrame) else Path(source).name
        self._section: Section | None = None
        self._checkpoint, self._prefix = self._place_checkpoint(), ""
        self.warnings: dict[str, None] = {}
        self._lately: dict[str, None] = {}
        self._stack = ExitStack()

    def say(self, message: str) -> None:
        if self.options.verbose:
            print(printable(message), file=sys.stderr, flush=True)

    def progress(self, step: str) -> None:
        self.say(f"[{perf_counter() - self.started:4.0f} s] {step}")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            stack.enter_context(self.options.limits().beside(self.options.client).applied())
            warnings.showwarning = partial(self._note, warnings.showwarning)
            warnings.filterwarnings("always", category=UserWarning, module="gpusvm")
            quieten()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _note(self, show: Any, message: Any, category: Any, *rest: Any) -> None:
        message = str(message).replace("The best model__", "The best ")
        if not issubclass(category, DeprecationWarning | FutureWarning):
            if message not in self.warnings:
                show(message, category, *rest)
            self.warnings[message] = self._lately[message] = None

    def _place_checkpoint(self) -> Path | None:
        """Refuse a folder whose results would be lost, before any work is done."""
        options = self.options
        if options.out is None:
            return (
                Path(f"{self.source}.{self.name}.{folder.CHECKPOINT}") if options.resume else None
            )
        out = Path(options.out)
        path, found = out / folder.CHECKPOINT, folder.existing_results(out)
        has_work = path.exists() and path.stat().st_size > 0  # an early error leaves it empty
        if not options.overwrite and not (options.resume and has_work):
            remedy = "use --resume to go on with that run, " * has_work
            folder.refuse_to_overwrite(out, found + [path] * has_work, remedy)
        return path

    def section(self, name: str) -> Section | None:
        """The checkpoint opens on first use, so that a mistake in the input leaves no files."""
        if self._checkpoint and not self._section:
            self._checkpoint.parent.mkdir(parents=True, exist_ok=True)
            afresh = self.options.overwrite and not self.options.resume
            self._section = Section(
                self._stack.enter_context(Checkpoint(self._checkpoint, afresh)), ""
            )
            self._section.begin({"command": self.name}, {})
        return self._section and self._section.part(self._prefix + name)

    def claim(self, name: str, **settings: Any) -> None:
        """Refuse a checkpoint whose part of this name was made with other settings."""
        if section := self.section(name):
            section.begin({key: str(value) for key, value in settings.items()}, {})

    def read(self, source: Source, **reading: Any) -> pd.DataFrame:
        if isinstance(source, pd.DataFrame):
            is_numbered = source.index.dtype.kind in "iu" and source.index.is_unique
            source = source if is_numbered and not source.index.name else source.reset_index()
            return tidy(source, missing=reading.get("missing", ()))
        return read_table(source, numbered=True, **reading)

    def dataset(self, source: Source, target: str, **more: Any) -> Dataset:
        """Give the columns their roles, and show them."""
        table = self.read(source, **self.options.reading)
        names = "group", "drop", "categorical", "numeric"
        data = assign_roles(table, target, **{n: getattr(self.options, n) for n in names} | more)
        self.say(f"Read {len(data.target):,} rows of {self.source}:")
        for role, (count, columns) in data.describe().iterrows():
            self.say(f"  {f'{role} ({count:,})' if count > 1 else role:27} {columns}")
        return data

    @contextmanager
    def step(self, name: str, search: Any) -> Iterator[None]:
        """Say what is being searched, and after Ctrl-C what it had found."""
        self.progress(name)
        try:
            yield
        except KeyboardInterrupt:
            if hasattr(search, "best_params_"):
                count, best = len(search.cv_results_["params"]), search.best_params_
                self.say(f"\nBest of {count:,} so far: {search.best_score_:.4f}, with {best}")
                if (
                    self.options.out
                    and not (path := Path(self.options.out, "results.csv")).exists()
                ):
                    write_csv(pd.DataFrame(search.cv_results_).drop(columns="params"), path)
            raise

    @contextmanager
    def part(self, name: str) -> Iterator[dict[str, None]]:
        """Give one repeat of a study its own sections. Yields the warnings that apply to it."""
        common = self._lately
        self._prefix, self._lately = f"{name}/", dict(common)
        try:
            yield self._lately
        finally:
            self._prefix, self._lately = "", common

    def varied(self, **changes: Any) -> Self:
        """Return a session with other options, which shares the checkpoint if that is open."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), options=replace(self.options, **changes), _checkpoint=None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """On another process, a session is silent, and stores nothing."""
        options = replace(self.options, client=None, verbose=False, out=None, resume=False)
        away = {"_section": None, "_checkpoint": None, "_stack": None}
        return vars(self) | away | {"options": options}

    def finish(self, report: Report) -> Report:
        report.warnings = list(self.warnings)
        if self.options.out is not None:
            self.progress("Drawing the report")
            folder.write_report(
                report, self.options.out, self.options.overwrite or self.options.resume
            )
        report.summary |= {"warnings": report.warnings, "seconds": perf_counter() - self.started}
        return report
