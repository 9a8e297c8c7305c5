"""Matches names as people type them."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches


def plain(name: str) -> str:
    """Return a name without its letter case, spacing and last full stop. 1_11 is not 11_1."""
    words = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
    return re.sub(r"(?<!\d) | (?!\d)|[.:]$", "", words)


def listed(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def find_name(names: Sequence[str], wanted: str, what: str = "column") -> str:
    """Return the name that is meant. Failing any, take a number from 1, or "last"."""
    alike = [wanted] if wanted in names else [n for n in names if plain(n) == plain(wanted)]
    if len(alike) == 1:
        return alike[0]
    if not alike and wanted == "last":
        return names[-1]
    if not alike and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    close = alike or get_close_matches(wanted, names)
    hint = f"Did you mean {' or '.join(map(repr, close))}?" if close else ""
    raise ValueError(
        f"There is no {what} {wanted!r}. {hint or f'The {what}s are {listed(names, 30)}.'}"
    )
