"""Decides which spellings of a category are one label."""

import re
import unicodedata
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from .names import listed, plain

_WHOLE = re.compile(r"(\d{1,19})(\.0*)?")
_GENOTYPE = re.compile(r"(([^\W\d_])([/|]?(\2|_))+[\s/;,-]*)+", re.I)  # Aa, A/a, AaBb, A_bb
SHORT, LEAST_COMMON = 2, 5


def _word(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.15g}"
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def _mapped(column: pd.Series, codes: Any, words: list[Any]) -> pd.Series:
    return pd.Series(np.array([*words, None], object)[codes], column.index, object, column.name)


def bare(value: Any) -> str:
    """Return a value as text, in which 1, 1.0 and 01 are alike, as are encodings of a letter."""
    whole = _WHOLE.fullmatch(word := _word(value))
    return str(int(whole[1])) if whole else word


def as_text(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(column)
    return _mapped(column, codes, list(map(bare, values)))


def are_codes(labels: Collection[str]) -> bool:
    return all(len(plain(label)) <= SHORT for label in labels)


def label_key(label: str, among_codes: bool) -> str:
    """Return what all spellings of a label share. In a code, letter case has a meaning."""
    key = plain(label := bare(label))
    is_code = len(key) <= (SHORT if among_codes else 1) or _GENOTYPE.fullmatch(label)
    return label.replace(" ", "") if is_code else key


def has_variants(distinct: Collection[Any]) -> bool:
    """Whether some values could be spellings of one label."""
    return len({plain(str(value)) for value in distinct}) < len(distinct)


def _check_rare(column: pd.Series, spellings: list[str], counts: dict[str, int]) -> None:
    """A short label that is common in two letter cases may be two codes."""
    usual, *others = spellings
    for other in others if len(plain(usual)) <= SHORT + 1 else ():
        is_common = counts[other] >= max(LEAST_COMMON, counts[usual] / 2)
        if is_common and re.sub(r"\W", "", other) != re.sub(r"\W", "", usual):
            raise ValueError(
                f"Column {column.name!r} has both {usual!r} and {other!r}, in {counts[usual]:,} "
                f"and {counts[other]:,} rows. Spell them alike, or rename one if they differ."
            )


def one_spelling(column: pd.Series) -> pd.Series:
    """Give each label its commonest spelling, whatever the case, spacing and last full stop."""
    codes, values = pd.factorize(column)
    words, counts = list(map(_word, values)), dict[str, int]()
    for word, count in zip(words, np.bincount(codes[codes >= 0]).tolist(), strict=True):
        counts[word] = counts.get(word, 0) + count
    among_codes, alike = are_codes(counts), dict[str, list[str]]()
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        alike.setdefault(label_key(word, among_codes), []).append(word)
    usual: dict[str, str] = {}
    for spellings in alike.values():
        if len(set(map(bare, spellings))) > 1:
            _check_rare(column, spellings, counts)
        usual |= dict.fromkeys(spellings, spellings[0])
    if changed := [word for word in usual if bare(word) != bare(usual[word])]:
        warnings.warn(
            f"In column {column.name!r}, these are read as other spellings of "
            f"{listed(list(dict.fromkeys(usual[word] for word in changed)))}: {listed(changed)}.",
            stacklevel=2,
        )
    return _mapped(column, codes, [usual[word] for word in words])
