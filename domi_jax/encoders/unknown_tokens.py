"""Texts that a vocabulary cannot spell. All that it lacks becomes one and the same token."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import listed
from domi_jax.core.progress import notices
from domi_jax.encoders.hub import SHORT_NAMES

MIN_KNOWN_SHARE = 2 / 3  # of a text's characters, or it counts as unreadable
MIN_TEXTS_TO_REFUSE = 5  # so that one odd text does not stop a prediction
_LONG_WORD = 100  # characters, beyond which WordPiece gives a word up
_TEXTS_AT_ONCE = 1024


class UnknownTokens:
    """Finds unreadable texts. `model` is the entry of that name in a tokenizer.json."""

    def __init__(
        self,
        model: Mapping[str, Any],
        vocabulary: Mapping[str, int],
        tokenize: Callable[[list[str]], list[list[int]]],
    ) -> None:
        self._unknown_token = model.get("unk_id", vocabulary.get(model.get("unk_token", "")))
        self._pieces = {token: piece for piece, token in vocabulary.items()}
        self._tokenize = tokenize

    def check(self, texts: list[str], place: str, encoder: str, max_unknown: float) -> None:
        """Warn of unreadable texts, or refuse them if they exceed the share `max_unknown`."""
        distinct = list(filter(None, dict.fromkeys(texts)))
        if not (lost := self._unreadable(distinct)):
            return
        message = (
            f"{place}: {encoder} cannot read {len(lost):,} of {len(distinct):,} different texts, "
            f"such as {listed(lost[:2])}, whose characters are not in its vocabulary"
        )
        count = len(lost)
        if count < MIN_TEXTS_TO_REFUSE or count <= max_unknown * len(distinct):
            notices.warning("%s", message)
        elif encoder == SHORT_NAMES["multilingual"]:
            raise DomiError(f"{message}; give a model or a function that knows them as the encoder")
        else:
            raise DomiError(
                f"{message}, so unlike texts would get one vector; train with "
                + keyword("encoder", "multilingual")
            )

    def _unreadable(self, texts: list[str]) -> list[str]:
        """The texts that are largely unknown, or differ from another only in what is unknown."""
        suspects = [text for text in texts if not text.isascii() or _has_long_word(text)]
        lost, by_tokens = set[str](), defaultdict[tuple[int, ...], list[str]](list)
        for start in range(0, len(suspects), _TEXTS_AT_ONCE):
            chunk = suspects[start : start + _TEXTS_AT_ONCE]
            for text, tokens in zip(chunk, self._tokenize(chunk), strict=True):
                if self._unknown_token in tokens:
                    by_tokens[tuple(tokens)].append(text)
                    if self._known_characters(tokens) < MIN_KNOWN_SHARE * len(_characters(text)):
                        lost.add(text)
        for group in by_tokens.values():
            if len(set(map(_characters, group))) > 1:
                lost.update(group)
        return [text for text in suspects if text in lost]

    def _known_characters(self, tokens: list[int]) -> int:
        pieces = (self._pieces[token] for token in tokens[1:-1] if token != self._unknown_token)
        return len(_characters("".join(piece.removeprefix("##").lstrip("▁") for piece in pieces)))


def _has_long_word(text: str) -> bool:
    return len(text) > _LONG_WORD and max(map(len, text.split()), default=0) > _LONG_WORD


def _characters(text: str) -> str:
    """Without case, accents, spaces and control characters, which a tokenizer drops on purpose."""
    parts = unicodedata.normalize("NFKD", text.lower())
    return "".join(part for part in parts if unicodedata.category(part)[0] not in "MZC")
