"""Identifies the kernels' source, to tell when compiled code is stale."""

import hashlib
import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
# Docstrings and comments. A test checks that this leaves every module's code as it is.
_REMARKS = re.compile(r'(?s:"{3}.*?"{3})|(?:^|\s)#.*', re.MULTILINE)


def code_of(text: str) -> str:
    """Return a module without its docstrings, comments and blank lines."""
    return "\n".join(filter(None, map(str.rstrip, _REMARKS.sub("", text).splitlines())))


@cache
def source_digest() -> int:
    """Return a 56-bit hash of the code of every module here, the same on any Python."""
    texts = (path.read_text(encoding="utf-8") for path in sorted(FOLDER.glob("*.py")))
    return int(hashlib.sha256("".join(map(code_of, texts)).encode()).hexdigest()[:14], 16)


def ptx_path(job: type, width: int) -> Path:
    """Return the file that holds a job's kernel for teams of one width."""
    return FOLDER / "ptx" / f"{job.__name__}{width}.ptx"
