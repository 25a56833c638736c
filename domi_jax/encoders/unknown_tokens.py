"""Texts that a vocabulary cannot spell. All that it lacks becomes one and the same token."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed
from domi_jax.core.progress import notices
from domi_jax.encoders.hub import SHORT_NAMES

LEAST_KNOWN = 2 / 3  # of a text's characters
MANY_TEXTS = 5  # fewer are never refused, so that one odd text does not stop a prediction
_LONG_WORD = 100  # characters, beyond which WordPiece gives a word up
_TEXTS_AT_ONCE = 1024


class UnknownTokens:
    """`model` is that part of a tokenizer.json, and `tokenize` gives the tokens of some texts."""

    def __init__(
        self,
        model: Mapping[str, Any],
        vocabulary: Mapping[str, int],
        tokenize: Callable[[list[str]], list[list[int]]],
    ) -> None:
        self._token = model.get("unk_id", vocabulary.get(model.get("unk_token", "")))
        self._pieces = {token: piece for piece, token in vocabulary.items()}
        self._tokenize = tokenize

    def check(self, texts: list[str], place: str, encoder: str, most_lost: float) -> None:
        distinct = list(filter(None, dict.fromkeys(texts)))
        if not (lost := self.lost(distinct)):
            return
        found = (
            f"{place}: {encoder} cannot read {len(lost):,} of {len(distinct):,} different texts, "
            f"such as {listed(lost[:2])}, whose characters are not in its vocabulary"
        )
        if len(lost) < MANY_TEXTS or len(lost) <= most_lost * len(distinct):
            notices.warning("%s", found)
        elif encoder == SHORT_NAMES["multilingual"]:
            raise DomiError(f"{found}; give a model or a function that knows them as the encoder")
        else:
            raise DomiError(
                f"{found}, so unlike texts would get one vector; train with "
                + keyword("encoder", "multilingual")
            )

    def lost(self, texts: list[str]) -> list[str]:
        """Those that are largely unknown, or that differ from another only in what is unknown."""
        suspects = [text for text in texts if not text.isascii() or _has_long_word(text)]
        lost, alike = set[str](), defaultdict[tuple[int, ...], list[str]](list)
        for start in range(0, len(suspects), _TEXTS_AT_ONCE):
            some = suspects[start : start + _TEXTS_AT_ONCE]
            for text, tokens in zip(some, self._tokenize(some), strict=True):
                if self._token in tokens:
                    alike[tuple(tokens)].append(text)
                    if self._known_characters(tokens) < LEAST_KNOWN * len(_characters(text)):
                        lost.add(text)
        for group in alike.values():
            if len(set(map(_characters, group))) > 1:
                lost.update(group)
        return [text for text in suspects if text in lost]

    def _known_characters(self, tokens: list[int]) -> int:
        pieces = (self._pieces[token] for token in tokens[1:-1] if token != self._token)
        return len(_characters("".join(piece.removeprefix("##").lstrip("▁") for piece in pieces)))


def _has_long_word(text: str) -> bool:
    return len(text) > _LONG_WORD and max(map(len, text.split()), default=0) > _LONG_WORD


def _characters(text: str) -> str:
    """Without case, accents, spaces and control characters, which a tokenizer drops on purpose."""
    parts = unicodedata.normalize("NFKD", text.lower())
    return "".join(part for part in parts if unicodedata.category(part)[0] not in "MZC")
