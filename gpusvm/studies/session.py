"""One run of a study: its folder, checkpoint, progress and warnings."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any, Self, TypeAlias

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.parallel import Parallel, delayed

from gpusvm.devices import Limits, n_threads
from gpusvm.report import folder
from gpusvm.report.document import Report
from gpusvm.report.sheets import write_csv
from gpusvm.sweeps.checkpoint import Checkpoint, Mismatch, Section
from gpusvm.sweeps.cluster import Crew
from gpusvm.tables.reading import read_table
from gpusvm.tables.roles import Dataset, assign_roles

from .options import Options

Source: TypeAlias = str | PathLike[str] | pd.DataFrame
# What scikit-learn says of its other models, and of small resamples, is not the user's concern.
_NOISE = (
    "y_pred contains classes not in",
    "A single label was found",
    "Only one class",
    "R\\^2 score is",
)


def _quieten() -> None:
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    warnings.filterwarnings("ignore", category=RuntimeWarning)
    for start in *_NOISE, "Variables are collinear", "X does not have valid feature names":
        warnings.filterwarnings("ignore", start)


def _job(function: Callable[[Any], Any], limits: Limits | None, part: tuple[str, Any]) -> Any:
    own = Limits.current() if limits is None else limits
    with warnings.catch_warnings(), own.applied():
        _quieten()
        return part[0], function(part[1])


class Session:
    n_jobs: int | None = -1  # for models that are fitted one by one

    def __init__(self, name: str, source: Source, options: Options) -> None:
        self.name, self.options, self.started = name, options, perf_counter()
        self.source = "the table" if isinstance(source, pd.DataFrame) else Path(source).name
        self._section: Section | None = None
        self._prefix = ""
        self.warnings: dict[str, None] = {}
        self._lately: dict[str, None] = {}
        self._stack = ExitStack()

    def say(self, message: str) -> None:
        if self.options.verbose:
            print(message, file=sys.stderr, flush=True)

    def progress(self, step: str) -> None:
        self.say(f"[{perf_counter() - self.started:4.0f} s] {step}")

    @staticmethod
    def pass_on(error: Exception) -> None:
        """Raise an error that must end the run, where others only cost a model its place."""
        if isinstance(error, Mismatch):
            raise error

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings())
            stack.enter_context(self.options.limits(here=True).applied())
            warnings.showwarning = partial(self._note, warnings.showwarning)
            warnings.filterwarnings("always", category=UserWarning, module="gpusvm")
            _quieten()
            self._checkpoint = self._place_checkpoint()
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
        if not options.overwrite and not (options.resume and path.exists()):
            remedy = "use --resume to go on with that run, " * path.exists()
            folder.refuse_to_overwrite(out, found + [path] * path.exists(), remedy)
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

    def read(self, source: Source, **reading: Any) -> pd.DataFrame:
        if isinstance(source, pd.DataFrame):
            table = source.reset_index(drop=not any(source.index.names)).rename(columns=str)
            if table.columns.has_duplicates:
                raise ValueError("The data frame has two columns with one name.")
            return table
        return read_table(source, numbered=True, **reading)

    def dataset(self, table: pd.DataFrame, target: str, **more: Any) -> Dataset:
        """Give the columns their roles, and show them."""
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

    def __getstate__(self) -> dict[str, Any]:
        """On another process, a session is silent, stores nothing, and uses no further processes."""
        options = replace(self.options, client=None, verbose=False, out=None, resume=False)
        away = {"_section": None, "_checkpoint": None, "_stack": None, "n_jobs": None}
        return vars(self) | away | {"options": options}

    def map(
        self, name: str, function: Callable[[Any], Any], jobs: Mapping[str, Any],
        settings: dict[str, str], in_turn: bool = False,
    ) -> dict[str, Any]:  # fmt: skip
        """Run named jobs on the cluster or on all cores, or ``in_turn`` if each can use them all.

        Each result must suit JSON. It is stored, unless it has an "error", and never computed again.
        """
        from tqdm import tqdm

        section, done = self.section(name), {}
        if section:
            section.begin(settings, {})
            done = {key: found for (key, found), _ in section.batches() if key in jobs}
        left, limits = [item for item in jobs.items() if item[0] not in done], self.options.limits()
        with ExitStack() as stack:
            if self.options.client:
                crew = Crew(self.options.client, partial(_job, function, None), limits)
                parts = iter(left)
                finished: Any = (
                    r for _, r in stack.enter_context(crew).run(lambda _: next(parts, None))
                )
            elif in_turn:
                finished = map(partial(_job, function, limits), left)
            else:
                own = replace(
                    limits,
                    n_jobs=1,
                    memory_limit=limits.memory_limit and limits.memory_limit // n_threads(-1),
                )
                work = delayed(partial(_job, function, own))
                finished = Parallel(max(2, n_threads(-1)), return_as="generator_unordered")(
                    map(work, left)
                )
            layout = "{desc} |{bar:24}| {n}/{total} [{elapsed}, {remaining} left]"
            shown = {
                "initial": len(done),
                "disable": not self.options.verbose,
                "bar_format": layout,
            }
            for key, found in tqdm(finished, name, len(jobs), smoothing=0, **shown):
                done[key] = found
                if section and "error" not in found:
                    section.add((key, found))
        return {key: done[key] for key in jobs}

    def finish(self, report: Report) -> Report:
        report.warnings = list(self.warnings)
        if self.options.out is not None:
            self.progress("Drawing the report")
            folder.write_report(
                report, self.options.out, self.options.overwrite or self.options.resume
            )
        report.summary |= {"warnings": report.warnings, "seconds": perf_counter() - self.started}
        return report
