"""Identifies the kernels' source, to tell when compiled code is stale."""

import hashlib
from pathlib import Path

FOLDER = Path(__file__).parent


def source_digest() -> int:
    """Return a 56-bit hash of every module here, whatever its line endings."""
    text = "".join(path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.py")))
    return int(hashlib.sha256(text.encode()).hexdigest()[:14], 16)


def ptx_path(job: type, width: int) -> Path:
    """Return the file that holds a job's kernel for teams of one width."""
    return FOLDER / "ptx" / f"{job.__name__}{width}.ptx"
