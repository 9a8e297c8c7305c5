"""Writes files aside, so that a write that fails or is killed spoils nothing."""

import os
import re
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil

LONGEST_WRITE = 24 * 3600  # seconds; age is all that is known of a writer on another host
_DRAFT = re.compile(r"\.draft-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{8}")


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _clear_abandoned(folder: Path) -> None:
    for path in folder.glob(".draft-*"):
        if owner := _DRAFT.fullmatch(path.name):
            has_died = owner["host"] == _host() and not psutil.pid_exists(int(owner["pid"]))
            with suppress(OSError):  # it is another user's, or has just gone
                if has_died or time.time() - path.stat().st_mtime > LONGEST_WRITE:
                    shutil.rmtree(path)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """Yield a hidden folder in ``parent``, after removing any that killed processes left there."""
    _clear_abandoned(parent)
    draft = parent / f".draft-{_host()}-{os.getpid()}-{uuid4().hex[:8]}"
    draft.mkdir()
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to. Only a file that was written whole takes the place of ``path``."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}.")
    with draft_folder(path.parent) as folder:
        draft = folder / path.name
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
