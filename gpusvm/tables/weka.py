"""Reads Weka's ARFF files."""

import re
from pathlib import Path

import arff
import pandas as pd

from .limits import check_shape

# To Weka, commas and spaces both only separate words, and % begins a comment.
_WORD = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\s,{}%]+""")
_NOT_PLAIN = re.compile(r"[%\s}]")
_KINDS = {"integer": "real", "date": "string"}  # liac-arff cuts decimals off, and has no dates


def _words(line: str) -> list[str]:
    return [word for word in _WORD.findall(line) if not word.startswith("%")]


def _plain_declarations(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return the attributes' names, and the lines down to @data in the form that liac-arff takes.

    It does not undo the escapes in a name, so it is given numbers for names.
    """
    names: list[str] = []
    plain: list[str] = []
    for line in lines:
        keyword, *rest = _words(line) or [""]
        match keyword.lower(), rest:
            case "@relation", _:
                line = "@relation table"
            case "@attribute", [name, kind, *more]:
                names.append(re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name)
                if kind == "{" and more[-1:] == ["}"]:
                    kind = "{" + ",".join(more[:-1]) + "}"
                line = f"@attribute {len(names)} {_KINDS.get(kind.lower(), kind)}"
            case "@data", _:
                return names, [*plain, "@data"]
        plain.append(line)
    return names, plain


def read_arff(path: Path, text: str) -> pd.DataFrame:
    """Nominal attributes become categories, and dates text. Rows may be sparse."""
    lines = re.split(r"\r\n?|\n", text)
    names, declarations = _plain_declarations(lines)
    rows = lines[len(declarations) :]
    check_shape(path, len(rows), len(names))
    for place, row in enumerate(rows):
        if _NOT_PLAIN.search(row):
            words = _words(row)
            if words[-3:-2] == ["{"] and words[-1] == "}":
                raise ValueError(
                    f"Line {len(declarations) + place + 1} of {path} gives its row a weight, "
                    "which cannot be used. Save the file without weights."
                )
            if words[:1] != ["{"]:
                rows[place] = ",".join(words)
    try:
        found = arff.load([*declarations, *rows])
    except (arff.ArffException, ValueError, IndexError) as error:
        raise ValueError(f"{path} cannot be read as ARFF: {error}") from None
    frame = pd.DataFrame(found["data"], columns=range(len(names)))
    kinds = [kind for _, kind in found["attributes"]]
    types = [
        "category" if isinstance(k, list) else object if k == "STRING" else float for k in kinds
    ]
    return frame.astype(dict(enumerate(types))).set_axis(names, axis=1)
