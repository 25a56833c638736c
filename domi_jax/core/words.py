"""The words of a text. Case is ignored, and a sign such as ? or an emoji counts as a word."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from domi_jax.core.errors import DomiError

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: each character is a word
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0e4e"  # \w lacks them
_LETTER = rf"(?:[^\W{_UNSPACED}]|[{_MARKS}])"
_WORD = re.compile(rf"{_LETTER}+(?:['’]{_LETTER}+)*|[^\s.,:;()'\"‘’“”…–—\u200d\ufe0f-]")


def words_of(text: str) -> set[str]:
    return set(map(_folded, set(_WORD.findall(text))))


def rows_by_word(texts: Iterable[str]) -> dict[str, np.ndarray]:
    """For each word, in alphabetical order, the positions of the texts that have it."""
    rows = defaultdict(list)
    for row, text in enumerate(texts):
        for word in words_of(text):
            rows[word].append(row)
    return {word: np.array(rows[word]) for word in sorted(rows)}


def has_word(texts: Iterable[str], words: str) -> np.ndarray:
    """Per text, whether it has any of `words`, which commas separate."""
    wanted = {_folded(word.strip()) for word in words.split(",")}
    if faulty := sorted(word for word in wanted if words_of(word) != {word}):
        raise DomiError(f"{faulty[0]!r} is not one word; separate several with commas")
    return np.array([not wanted.isdisjoint(words_of(text)) for text in texts], bool)


def without_word(text: str, word: str) -> str:
    """`word` is spelt as `words_of` gives it."""
    rest = _WORD.sub(lambda match: "" if _folded(match[0]) == word else match[0], text)
    return re.sub("  +", " ", rest).strip()


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word.lower().replace("’", "'"))
