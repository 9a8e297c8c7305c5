"""How much of the host's memory this process can still use."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from time import monotonic

import psutil

GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By version of Linux's control groups: the limit, the use, and the part of that which can be freed.
_FILES = {
    2: ("memory.max", "memory.current", "inactive_file"),
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _groups() -> Iterator[tuple[Path, int]]:
    """Yield this process's control groups and their parents. Containers and batch jobs are such."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            root, own = GROUPS / "memory" if controllers else GROUPS, Path(name.lstrip("/"))
            yield from ((root / path, 1 if controllers else 2) for path in (own, *own.parents))


@cache
def _limited_groups() -> list[tuple[Path, int, int]]:
    found = []
    for folder, version in _groups():
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            if (limit := int((folder / _FILES[version][0]).read_text())) < 2**60:
                found.append((folder, version, limit))
    return found


def available_memory() -> int:
    """Return the least of what the machine and each enclosing limit have left, in bytes."""
    return _available(int(10 * monotonic()))


@lru_cache(1)
def _available(_moment: int) -> int:
    """Asking takes longer than a small fit, so an answer serves for a tenth of a second."""
    left = [psutil.virtual_memory().available]
    for folder, version, limit in _limited_groups():
        _, used, spare = _FILES[version]
        left.append(limit)
        with suppress(OSError):
            counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            left.append(limit - int((folder / used).read_text()) + int(counts.get(spare, 0)))
    return max(min(left), 0)
