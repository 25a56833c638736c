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
from domi_jax.encoders.frozen_network import Forward, FrozenNetwork, check_shapes
from domi_jax.encoders.hub import ModelFiles
from domi_jax.encoders.int8 import in_8_bits
from domi_jax.encoders.transformer_weights import text_module, text_params
from domi_jax.encoders.unknown_tokens import UnknownTokens
from domi_jax.models.network import Tree

# Short texts are packed into rows of this length, so that little is padding and few shapes compile.
ROW_TOKENS = 128
CORE_BATCH_TOKENS = 256  # that a CPU core takes at a time
TEXTS_AT_ONCE = 512  # for each core, between two writes to the cache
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
        pooling, normalise, self._pools_prompt = _read_pooling(files)
        module = text_module(files.read_json("config.json"), pooling, normalise)
        self._module = module
        sentence_config = files.read_json("sentence_bert_config.json") or {}
        limit = sentence_config.get("max_seq_length")
        if not limit:
            limit = (files.read_json("tokenizer_config.json") or {}).get("model_max_length")
        self._max_tokens = int(min(limit or module.max_tokens, module.max_tokens))
        self._lower_case = sentence_config.get("do_lower_case", False)
        files.require("tokenizer.json")
        settings = files.read_json("tokenizer.json")
        self._tokenizer = _make_tokenizer(settings)
        if len(vocabulary := self._tokenizer.get_vocab()) > module.vocabulary_size:
            raise DomiError("its tokenizer.json has more tokens than its weights")
        self._unknown = UnknownTokens(settings["model"], vocabulary, self._tokens)
        self.identify(files)
        self.usage = _read_usage(files)  # not in the checksum, since a model stores it apart
        self.weights = text_params(module, files.weights())
        check_shapes(self.weights, module, *np.zeros((3, 1, 2), np.int32))

    @property
    def program(self) -> Forward:
        module = self._module.clone(config=replace(self._module.config, int8=self.usage.int8))
        if self._pools_prompt or not self.usage.prompt:
            return Forward(module)
        (prompt,) = self._tokens([self.usage.prompt])
        return Forward(module.clone(unpooled_tokens=len(prompt) - 1))  # without its end token

    def int8_weights(self) -> Tree:
        packed, _ = self._pack(self._cut_tokens(_MADE_UP_TEXTS), min(ROW_TOKENS, self._max_tokens))
        return in_8_bits(self._module, self.weights, *packed)

    @property
    def inputs_per_call(self) -> int:
        return self.layout.seats * self.device_batch(TEXTS_AT_ONCE)

    def check_texts(self, texts: list[str], place: str, max_unknown: float) -> None:
        self._unknown.check(texts, place, self.name, max_unknown)
        texts = self._prompted(texts)
        # A text has at most a token for each byte, and three more, so most need no tokenizing.
        long = [text for text in texts if len(text.encode()) + 3 > self._max_tokens]
        chunks = (long[i : i + TEXTS_AT_ONCE] for i in range(0, len(long), TEXTS_AT_ONCE))
        if cut := sum(
            len(ids) > self._max_tokens for chunk in chunks for ids in self._tokens(chunk)
        ):
            notices.warning(
                f"%s: cut {cut:,} of {len(texts):,} texts to their first {self._max_tokens} tokens "
                "(words or parts of words), which is all that %s reads",
                place,
                self.name,
            )

    def __call__(self, inputs: Sequence[str]) -> np.ndarray:
        tokens = self._cut_tokens(self._prompted(inputs))
        lengths = np.array(list(map(len, tokens)))
        vectors = np.zeros((len(inputs), self._module.config.width), np.float32)
        # Each text goes into the shortest rows that hold it. Their length doubles at each turn.
        done_length, length = 0, min(ROW_TOKENS, self._max_tokens)
        while done_length < lengths.max():
            if len(texts := np.flatnonzero((done_length < lengths) & (lengths <= length))):
                packed, slots = self._pack([tokens[text] for text in texts], length)
                batch = self.device_batch(max(1, CORE_BATCH_TOKENS // length))
                vectors[texts] = self.run(batch, *packed)[tuple(slots)]
            done_length, length = length, min(2 * length, self._max_tokens)
        return vectors[:, : self.usage.dimensions]

    def _prompted(self, texts: Sequence[str]) -> list[str]:
        return [self.usage.prompt + text for text in texts]

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        texts = [text.strip().lower() if self._lower_case else text.strip() for text in texts]
        return [encoded.ids for encoded in self._tokenizer.encode_batch(texts)]

    def _cut_tokens(self, texts: list[str]) -> list[list[int]]:
        """No more than the model reads. A text that is cut keeps its end token."""
        return [ids[:-1][: self._max_tokens - 1] + ids[-1:] for ids in self._tokens(texts)]

    def _pack(self, texts: list[list[int]], length: int) -> tuple[list[np.ndarray], np.ndarray]:
        """The module's inputs, and `[2, texts]`: each text's row and slot in its output."""
        rows = list(packed_rows(list(map(len, texts)), length, self._module.texts_per_row))
        tokens, positions = np.zeros((2, len(rows), length), np.int32)
        text_ids = np.full_like(tokens, -1)
        slots = np.empty((2, len(texts)), int)
        for row, members in enumerate(rows):
            start = 0
            for slot, text in enumerate(members):
                span = slice(start, start + len(texts[text]))
                tokens[row, span], text_ids[row, span] = texts[text], slot
                positions[row, span] = range(len(texts[text]))
                slots[:, text] = row, slot
                start = span.stop
        return [tokens, positions, text_ids], slots


def packed_rows(lengths: Sequence[int], row_length: int, max_texts: int) -> Iterator[list[int]]:
    """The texts of each row, which takes the longest that still fits until it is full."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__)
    while waiting:
        row, free = list[int](), row_length
        while len(row) < max_texts:
            fitting = bisect_right(waiting, free, key=lengths.__getitem__)
            if not fitting:
                break
            row.append(waiting.pop(fitting - 1))
            free -= lengths[row[-1]]
        yield row


def _make_tokenizer(settings: dict[str, Any]) -> Any:
    """Without the file's truncation and padding. Its class depends on the library's version."""
    try:
        settings = settings | {"padding": None, "truncation": None}
        tokenizer = Tokenizer.from_str(json.dumps(settings))
        # From tokenizers 1.0 on, it must be compiled. transformers still needs an older version.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # the library raises nothing more exact
        raise DomiError(f"its tokenizer.json is damaged ({error})") from error


def _read_usage(files: ModelFiles) -> EncoderUsage:
    config = files.read_json("config_sentence_transformers.json") or {}
    name, prompts = config.get("default_prompt_name"), config.get("prompts") or {}
    if name is not None and not isinstance(prompts.get(name), str):
        raise DomiError(f"its default prompt, {name!r}, is not among its prompts")
    if (dimensions := config.get("truncate_dim")) is not None:
        check_count("truncate_dim", dimensions)
    return EncoderUsage(prompt=prompts.get(name, ""), dimensions=dimensions)


def _read_pooling(files: ModelFiles) -> tuple[str, bool, bool]:
    """The pooling, whether vectors get length 1, and whether a prompt's tokens are pooled.

    A plain BERT, which states none, gives the mean of its tokens.
    """
    steps: dict[str, str] = {
        step["type"].rpartition(".")[2]: step["path"]
        for step in files.read_json("modules.json") or ()
    }
    if step := min(steps.keys() - {"Transformer", "Pooling", "Normalize"}, default=None):
        raise DomiError(f"its modules.json has the step {step}, which is not supported")
    config = files.read_json(f"{steps.get('Pooling', '1_Pooling')}/config.json")
    if config is None and "Pooling" in steps:
        raise DomiError(f"it lacks {steps['Pooling']}/config.json")
    config = config or {"pooling_mode": "mean"}
    modes = [key.removeprefix("pooling_mode_") for key in config if "_mode_" in key and config[key]]
    modes = modes or np.ravel(config["pooling_mode"]).tolist()
    modes = [_POOLINGS.get(mode, mode) for mode in modes]
    if len(modes) > 1 or modes[0] not in _POOLINGS.values():
        raise DomiError(f"its pooling is {' and '.join(modes)}, and not one of mean, cls and max")
    return modes[0], "Normalize" in steps, config.get("include_prompt", True)
