"""One run of a workflow: its folder, checkpoint, progress and warnings."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import pandas as pd
from tqdm import tqdm

from gpusvm.report import folder
from gpusvm.report.document import Report
from gpusvm.sweeps.checkpoint import Checkpoint, Section
from gpusvm.tables.names import printable

from .notes import noting
from .options import Options, Source


def name_of(source: Source) -> str:
    return "the table" if isinstance(source, pd.DataFrame) else Path(source).name


class Session:
    def __init__(self, name: str, source: Source, options: Options) -> None:
        self.name, self.options, self.source = name, options, name_of(source)
        self.notes: list[str] = []  # each warning, as often as it was raised
        self._started = perf_counter()
        self._section: Section | None = None
        self._checkpoint = self._place_checkpoint()
        self._stack = ExitStack()

    def say(self, message: str) -> None:
        if self.options.verbose:
            print(printable(message), file=sys.stderr, flush=True)

    def progress(self, step: str) -> None:
        self.say(f"[{perf_counter() - self._started:4.0f} s] {step}")

    def bar(
        self, steps: Iterable[Any], name: str, total: int, done: int = 0, is_shown: bool = True
    ) -> Any:
        """Return the same steps, which draw a bar as they are taken."""
        layout = "{desc} |{bar:24}| {n}/{total} [{elapsed}, {remaining} left]"
        is_hidden = not (is_shown and self.options.verbose)
        return tqdm(
            steps, name, total, initial=done, smoothing=0, disable=is_hidden, bar_format=layout
        )

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(noting(self.notes))
            stack.enter_context(self.options.limits().beside(self.options.client).applied())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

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
            remedy = "use --resume to go on with that run, " if has_work else ""
            folder.refuse_to_overwrite(out, [*found, path] if has_work else found, remedy)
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
        return self._section and self._section.part(name)

    def claim(self, name: str, **settings: Any) -> None:
        """Refuse a checkpoint whose part of this name was made with other settings."""
        if section := self.section(name):
            section.begin({key: str(value) for key, value in settings.items()}, {})

    def __getstate__(self) -> dict[str, Any]:
        """On another process, a session is silent, and stores nothing."""
        options = replace(self.options, client=None, verbose=False, out=None, resume=False)
        away = {"_section": None, "_checkpoint": None, "_stack": None}
        return vars(self) | away | {"options": options}

    def finish(self, report: Report) -> Report:
        report.warnings = list(dict.fromkeys(self.notes))
        if self.options.out is not None:
            self.progress("Drawing the report")
            folder.write_report(
                report, self.options.out, self.options.overwrite or self.options.resume
            )
        report.summary |= {"warnings": report.warnings, "seconds": perf_counter() - self._started}
        return report
