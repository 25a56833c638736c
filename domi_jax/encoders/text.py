"""BERT-style sentence encoders, as sentence-transformers saves them."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from domi_jax.core.encoding import EncoderUsage
from domi_jax.core.errors import DomiError, check_count
from domi_jax.core.progress import notices
from domi_jax.encoders.frozen_network import Forward, FrozenNetwork, checked
from domi_jax.encoders.hub import ModelFiles
from domi_jax.encoders.int8 import in_8_bits
from domi_jax.encoders.transformer_weights import text_module, text_params
from domi_jax.encoders.unknown_tokens import UnknownTokens
from domi_jax.models.network import Tree

ROW = 128  # tokens. Short texts share a row, so that little is padding and little compiles
TOKENS_ON_A_CORE = 256
TEXTS_AT_ONCE = 512  # on a core
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "max_tokens": "max"}
_MADE_UP_TEXTS = [
    "Yes.",
    "The river rose by 2.5 m overnight, and most roads to the north are closed!",
    "why didn't they call? @desk #help (see http://example.org/a1)",
    "Das Ergebnis war gut; el resultado fue bueno: 結果は良かった",
]


class SentenceEncoder(FrozenNetwork):
    reads = "text"
    has_int8 = True

    def __init__(self, files: ModelFiles) -> None:
        pooling, unit, self._pools_prompt = _pooling(files)
        self._module = module = text_module(files.settings("config.json"), pooling, unit)
        how = files.settings("sentence_bert_config.json") or {}
        stated = how.get("max_seq_length") or (files.settings("tokenizer_config.json") or {}).get(
            "model_max_length"
        )
        self._longest = int(min(stated or module.longest, module.longest))
        self._lower = how.get("do_lower_case", False)
        files.require("tokenizer.json")
        self._tokenizer = _tokenizer_of(settings := files.settings("tokenizer.json"))
        if len(vocabulary := self._tokenizer.get_vocab()) > module.vocabulary:
            raise DomiError("its tokenizer.json has more tokens than its weights")
        self._unknown = UnknownTokens(settings["model"], vocabulary, self._tokens)
        self.identify(files)
        self.usage = _usage(files)  # after the checksum: a model stores the usage by itself
        params = text_params(module, files.weights())
        self.weights = checked(params, module, *np.zeros((3, 1, 2), np.int32))

    @property
    def program(self) -> Forward:  # type: ignore[override]
        module = self._module.clone(form=replace(self._module.form, int8=self.usage.int8))
        if self._pools_prompt or not self.usage.prompt:
            return Forward(module)
        (prompt,) = self._tokens([self.usage.prompt])
        return Forward(module.clone(unpooled=len(prompt) - 1))  # less its closing token

    def weights_in_8_bits(self) -> Tree:
        rows, _ = self._rows(self._cut_tokens(_MADE_UP_TEXTS), min(ROW, self._longest))
        return in_8_bits(self._module, self.weights, *rows)

    @property
    def at_once(self) -> int:  # type: ignore[override]
        return self.layout.seats * self.share(TEXTS_AT_ONCE)

    def check_texts(self, texts: list[str], place: str, most_lost: float) -> None:
        self._unknown.check(texts, place, self.name, most_lost)
        texts = self._prompted(texts)
        # But for a word's mark at the start, no token is shorter than a byte.
        long = [text for text in texts if len(text.encode()) + 3 > self._longest]
        parts = (long[at : at + TEXTS_AT_ONCE] for at in range(0, len(long), TEXTS_AT_ONCE))
        if cut := sum(len(ids) > self._longest for part in parts for ids in self._tokens(part)):
            notices.warning(
                "%s: cut %s of %s texts to their first %d tokens (words or parts of words), "
                "which is all that %s reads",
                *(place, f"{cut:,}", f"{len(texts):,}", self._longest, self.name),
            )

    def __call__(self, inputs: list[str]) -> np.ndarray:
        tokens = self._cut_tokens(self._prompted(inputs))
        lengths = np.array(list(map(len, tokens)))
        vectors = np.zeros((len(inputs), self._module.form.width), np.float32)
        shorter, length = 0, min(ROW, self._longest)
        while shorter < lengths.max():
            if len(some := np.flatnonzero((shorter < lengths) & (lengths <= length))):
                rows, seats = self._rows([tokens[at] for at in some], length)
                share = self.share(max(1, TOKENS_ON_A_CORE // length))
                vectors[some] = self.run(share, *rows)[tuple(seats)]
            shorter, length = length, min(2 * length, self._longest)
        return vectors[:, : self.usage.dimensions]

    def _prompted(self, texts: list[str]) -> list[str]:
        return [self.usage.prompt + text for text in texts]

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        texts = [text.strip().lower() if self._lower else text.strip() for text in texts]
        return [each.ids for each in self._tokenizer.encode_batch(texts)]

    def _cut_tokens(self, texts: list[str]) -> list[list[int]]:
        return [ids[:-1][: self._longest - 1] + ids[-1:] for ids in self._tokens(texts)]

    def _rows(self, texts: list[list[int]], length: int) -> tuple[list[np.ndarray], np.ndarray]:
        """The module's inputs, and each text's row and seat in its output."""
        rows = list(packed_rows(list(map(len, texts)), length, self._module.texts))
        tokens, places, owners = np.zeros((3, len(rows), length), np.int32)
        owners -= 1
        seats = np.empty((2, len(texts)), int)
        for number, row in enumerate(rows):
            start = 0
            for seat, text in enumerate(row):
                span = slice(start, start := start + len(texts[text]))
                tokens[number, span], owners[number, span] = texts[text], seat
                places[number, span], seats[:, text] = range(len(texts[text])), (number, seat)
        return [tokens, places, owners], seats


def packed_rows(lengths: Sequence[int], room: int, most: int) -> Iterator[list[int]]:
    """Each row takes the longest text that still fits, until it is full or has `most`."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    while waiting:
        row, left = list[int](), room
        while len(row) < most and (fit := bisect_right(waiting, left, key=lengths.__getitem__)):
            row.append(waiting.pop(fit - 1))
            left -= lengths[row[-1]]
        yield row


def _tokenizer_of(settings: Any) -> Any:
    """Without the file's own cutting and padding, which are not the model's."""
    try:
        read = Tokenizer.from_str(json.dumps(settings | {"padding": None, "truncation": None}))
        # From tokenizers 1.0 on, only a compiled one encodes. transformers still holds it below.
        return read.compile() if hasattr(read, "compile") else read
    except Exception as error:  # the library raises nothing more exact
        raise DomiError(f"its tokenizer.json is damaged ({error})") from error


def _usage(files: ModelFiles) -> EncoderUsage:
    how = files.settings("config_sentence_transformers.json") or {}
    name, prompts = how.get("default_prompt_name"), how.get("prompts") or {}
    if name is not None and not isinstance(prompts.get(name), str):
        raise DomiError(f"its default prompt, {name!r}, is not among its prompts")
    if (dimensions := how.get("truncate_dim")) is not None:
        check_count("truncate_dim", dimensions)
    return EncoderUsage(prompt=prompts.get(name, ""), dimensions=dimensions)


def _pooling(files: ModelFiles) -> tuple[str, bool, bool]:
    """The pooling, whether vectors get length 1, and whether a prompt's tokens are pooled.

    A plain BERT gives its tokens' mean.
    """
    steps: dict[str, Any] = {
        step["type"].rpartition(".")[2]: step["path"]
        for step in files.settings("modules.json") or ()
    }
    if step := min(steps.keys() - {"Transformer", "Pooling", "Normalize"}, default=None):
        raise DomiError(f"its modules.json has the step {step}, which is not supported")
    how = files.settings(f"{steps.get('Pooling', '1_Pooling')}/config.json")
    if how is None and "Pooling" in steps:
        raise DomiError(f"it lacks {steps['Pooling']}/config.json")
    how = how or {"pooling_mode": "mean"}
    modes = [key.removeprefix("pooling_mode_") for key in how if "_mode_" in key and how[key]]
    modes = [_POOLINGS.get(mode, mode) for mode in modes or np.ravel(how["pooling_mode"]).tolist()]
    if len(modes) > 1 or modes[0] not in _POOLINGS.values():
        raise DomiError(f"its pooling is {' and '.join(modes)}, and not one of mean, cls and max")
    return modes[0], "Normalize" in steps, how.get("include_prompt", True)
