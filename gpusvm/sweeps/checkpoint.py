"""An SQLite file of finished work, which survives the end of its process at any moment.

It has a *section* for each search. A section holds the settings that its results depend on, some
state, and a record for each finished batch.
"""

import json
import os
import sqlite3
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any, NamedTuple, Self

APPLICATION, VERSION = 0x6773766D, 2  # "gsvm"
PAUSE = 0.25  # seconds between commits, so that quick batches share one
_TABLES = (
    "CREATE TABLE sections (name TEXT PRIMARY KEY, settings TEXT, state TEXT)",
    "CREATE TABLE batches (section TEXT, about TEXT, numbers BLOB)",
    "CREATE INDEX by_section ON batches (section)",
    f"PRAGMA application_id = {APPLICATION}",
)


class CheckpointError(OSError):
    """A checkpoint cannot be used or written. What it already holds is unharmed."""


class Mismatch(ValueError):
    """A checkpoint belongs to other work."""


class Checkpoint:
    """The file stays locked while it is open. A thread commits, so nothing waits for the disk."""

    def __init__(self, path: str | os.PathLike[str], afresh: bool = False) -> None:
        self.path, self._lock = Path(path), Lock()
        self._waiting: list[tuple[str, tuple[Any, ...]]] = []
        self._error: BaseException | None = None
        self._has_work, self._closing, self._has_results = Event(), Event(), False
        if not self.path.parent.is_dir():
            raise CheckpointError(f"There is no folder {self.path.parent} for the checkpoint.")
        with self._explained():
            self._db = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
        try:
            with self._explained():
                self._claim()
        except BaseException:
            self._db.close()
            raise
        for table in ("sections", "batches") * afresh:
            self.read(f"DELETE FROM {table}")
        self._writer = Thread(target=self._keep_writing, name="gpusvm checkpoint", daemon=True)
        self._writer.start()

    def _claim(self) -> None:
        run = self._db.execute
        run("PRAGMA locking_mode = EXCLUSIVE")
        run("BEGIN EXCLUSIVE")  # its transaction ends with the first commit
        marks = [run(f"PRAGMA {mark}").fetchone()[0] for mark in ("application_id", "user_version")]
        if marks == [0, 0] and not run("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _TABLES:
                run(statement)
        elif marks[0] != APPLICATION:
            raise CheckpointError(f"{self.path} is a database, but not a gpusvm checkpoint.")
        elif marks[1] > VERSION:
            raise CheckpointError(
                f"{self.path} was made by a newer gpusvm, in format version {marks[1]}. This one "
                f"reads up to version {VERSION}: upgrade gpusvm."
            )
        if marks[1] < VERSION:  # the tables are the same, but an older reader would misread records
            run(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            name, kept = getattr(error, "sqlite_errorname", ""), "What it held before is kept."
            if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                cause = "is in use by another search. Wait for that, or give this one its own file."
            elif name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                cause = (
                    f"cannot be written: the disk may be full ({error}). {kept} Free some space."
                )
            elif name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
                cause = f"is damaged, or is another kind of file ({error}). It was left untouched."
            else:
                cause = f"cannot be used: {error}."
            raise CheckpointError(f"The checkpoint {self.path} {cause}") from error

    def _commit(self) -> None:
        with self._lock, self._explained():
            if self._error is None and (count := len(self._waiting)):
                if not self._db.in_transaction:
                    self._db.execute("BEGIN")
                for statement, values in self._waiting[:count]:
                    self._db.execute(statement, values)
                self._db.execute("COMMIT")
                del self._waiting[:count]

    def _keep_writing(self) -> None:
        try:
            while self._has_work.wait() and not self._closing.is_set():
                self._has_work.clear()
                self._commit()
                if self._closing.wait(PAUSE):
                    return
        except CheckpointError as error:
            self._error = error

    def write(self, statement: str, *values: Any, urgent: bool = True) -> None:
        """Queue a statement. A failure to write surfaces at a later call, or on closing."""
        if self._error:
            raise self._error
        self._waiting.append((statement, values))
        if urgent:
            self._has_results = True
            self._has_work.set()

    def read(self, statement: str, *values: Any) -> list[Any]:
        with self._lock, self._explained():
            return self._db.execute(statement, values).fetchall()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_: object) -> None:
        self._closing.set()
        self._has_work.set()
        try:
            self._writer.join()
            if self._has_results:  # or else a refusal leaves the file just as it was
                self._commit()
            if self._error and kind is None:
                raise self._error
        finally:
            self._db.close()


class Section(NamedTuple):
    """One search's part of an open checkpoint."""

    file: Checkpoint
    name: str

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def part(self, name: str) -> "Section":
        return Section(self.file, f"{self.name}/{name}")

    def state(self) -> dict[str, Any]:
        found = self.file.read("SELECT state FROM sections WHERE name = ?", self.name)
        return json.loads(found[0][0]) if found else {}

    def begin(
        self, settings: dict[str, str], state: dict[str, Any], unchecked: Container[str] = ()
    ) -> None:
        """Refuse other settings than the stored ones. Nothing is written unless they agree."""
        found = self.file.read("SELECT settings, state FROM sections WHERE name = ?", self.name)
        stored = json.loads(found[0][0]) if found else settings
        changes = [
            f"{name} ({stored.get(name, 'the default')} then, {settings.get(name, 'the default')}"
            " now)"
            for name in stored | settings
            if stored.get(name) != settings.get(name) and name not in unchecked
        ]
        if changes:
            raise Mismatch(
                f"The checkpoint {self.file.path} was made with other {'; '.join(changes[:4])}. It "
                "was left untouched: go back to those, or start afresh with another file."
            )
        if not found or state != json.loads(found[0][1]):
            values = self.name, json.dumps(stored), json.dumps(state)
            self.file.write(
                "INSERT OR REPLACE INTO sections VALUES (?, ?, ?)", *values, urgent=False
            )

    def batches(self) -> list[tuple[Any, bytes]]:
        query = "SELECT about, numbers FROM batches WHERE section = ? ORDER BY rowid"
        return [(json.loads(about), numbers) for about, numbers in self.file.read(query, self.name)]

    def add(self, about: Any, numbers: bytes = b"") -> None:
        self.file.write(
            "INSERT INTO batches VALUES (?, ?, ?)", self.name, json.dumps(about), numbers
        )


@contextmanager
def section_of(checkpoint: Any) -> Iterator[Section | None]:
    """Open a path as a file with one section. A section that is already open stays open."""
    if checkpoint is None or isinstance(checkpoint, Section):
        yield checkpoint
    elif isinstance(checkpoint, str | os.PathLike):
        with Checkpoint(checkpoint) as file:
            yield Section(file, "")
    else:
        raise ValueError(f"checkpoint must be a path or None; got {checkpoint!r}.")
