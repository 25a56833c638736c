"""The spellings of each category as a regular expression, since ONNX cannot edit text.

The patterns are written so that Python and RE2, which ONNX uses, read them alike.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from domi_jax.core.encoding import InputColumn
from domi_jax.core.progress import without_notices
from domi_jax.core.spellings import name_key
from domi_jax.data.columns.cells import MISSING_WORDS
from domi_jax.data.columns.matrix import category_positions, pandas_key

_BLANKS = " \t\r\n\u00a0\u202f\u3000"
_BLANK, _SEPARATOR = f"[{_BLANKS}]", f"[{_BLANKS}_]"
_TOKEN = re.compile(r"\d+|[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|[^\s_]")


def category_patterns(column: InputColumn) -> list[str]:
    """For each category, the cells that `category_positions` takes for it."""
    categories = column.categories
    if column.ticked:
        return [_any_of([f"(?s:.*[,;|. ])?0*{_literal(box)}(?s:[,;|. ].*)?"]) for box in categories]
    look_alike, sound_alike = (Counter(map(key, categories)) for key in (pandas_key, _loosest_key))
    spellings = [[_literal(category)] for category in categories]
    for category, patterns in zip(categories, spellings, strict=True):
        key = pandas_key(category)
        words = re.sub(r"[.,]0*$", "", category).replace("_", " ").split()
        if pandas_key(" ".join(words)) != key:
            continue  # such as "NA.", whose other spellings are missing values
        if key and look_alike[key] == 1:
            patterns.append(_in_any_case([key] if key.isdecimal() else words))
        if sound_alike[_loosest_key(category)] == 1:
            patterns.append(_with_any_spaces(category))
    for word in sorted(MISSING_WORDS):
        cells = sorted({word, word.upper(), *(c for c in categories if c.lower() == word)})
        positions = positions_of(cells, column)
        for cell, position in zip(cells, positions, strict=True):
            if position >= 0:
                is_any_case = len(set(positions)) == 1
                spellings[position].append(_literal(word if is_any_case else cell, is_any_case))
    return list(map(_any_of, spellings))


def declared_pattern(words: Iterable[str]) -> str:
    """The cells that spell one of the words which the user declared as missing values."""
    return _any_of(map(_with_any_spaces, words))


def positions_of(cells: list[str], column: InputColumn) -> list[int]:
    with without_notices():
        return category_positions("", cells, column).tolist()


def _in_any_case(words: list[str]) -> str:
    """What has the same `pandas_key`."""
    zeros = "0*" if " ".join(words).isdecimal() and len(words[0]) < 19 else ""
    pattern = f"{_SEPARATOR}+".join(_literal(word, any_case=True) for word in words)
    return f"_*{zeros}{pattern}(?:[.,]0*)?_*"


def _with_any_spaces(name: str) -> str:
    """What has the same `name_key`, except with spaces within a word."""
    key = name_key(name)
    if re.fullmatch(r"-?\d+", key):
        return rf"{key}(?:\.0+)?"
    is_word = name_key(name.swapcase()) == key != key.swapcase()
    tokens = _TOKEN.findall(name.removesuffix(".") if is_word else name)
    if not name_key(" ".join(tokens)) == name_key("".join(tokens)) == key:
        tokens = [name]
    pattern = f"{_SEPARATOR}*".join(_literal(token, is_word) for token in tokens)
    return rf"{pattern}\.?" if is_word else pattern


def _loosest_key(name: str) -> str:
    return name_key(pandas_key(name) or name).casefold().removesuffix(".")


def _literal(text: str, any_case: bool = False) -> str:
    """An accent may be part of its letter, or follow it. The engines' own rules of case differ."""

    def spellings(letter: str) -> str:
        cases = (
            {letter, letter.casefold(), letter.lower(), letter.upper()} if any_case else {letter}
        )
        cases = {case for case in cases if case.casefold() == letter.casefold()}
        forms = sorted(map(re.escape, cases | {unicodedata.normalize("NFD", c) for c in cases}))
        return f"(?:{'|'.join(forms)})" if forms[1:] else forms[0]

    return "".join(map(spellings, text))


def _any_of(patterns: Iterable[str]) -> str:
    return f"{_BLANK}*(?:{'|'.join(dict.fromkeys(patterns))}){_BLANK}*"
