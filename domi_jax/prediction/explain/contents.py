"""Words and fragments as inputs. What one adds to a row is measured by taking it out.

A text is embedded again without the word, and a molecule is fingerprinted again without the
fragment. So one that the encoder or the model ignores is worth nothing, whatever it goes with.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from domi_jax.core.data import DomainData
from domi_jax.core.progress import Progress, without_notices
from domi_jax.core.seeds import generator
from domi_jax.core.words import without_word
from domi_jax.data.contents import Content, common_contents, most_marking
from domi_jax.data.embedding import embed_texts
from domi_jax.data.molecules import FingerprintRows
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.encoders.lookup import stored_encoder
from domi_jax.prediction.explain.inputs import Input
from domi_jax.prediction.explain.stand_ins import SHARED_VARIANCE
from domi_jax.report.explanation.findings import CLEAR_MARK
from domi_jax.scoring.domain_marks import marks_domain

_FEWEST_PICKS, _MOST_PICKS, _MOST_STAND_INS, _MOST_MARKERS = 5, 16, 4, 4
# All words share so many characters to embed again, and no more than half of the texts.
_CHARACTERS, _FEWEST_TEXTS = 100_000, 12
_LENGTH_BANDWIDTH = 0.4  # texts whose lengths differ by this much, in logarithms, are still alike


@dataclass(frozen=True, eq=False, kw_only=True)
class Word(Input):
    """Texts that were not embedded again, or that gain the word, take the mean of like ones.

    Attributes:
        place: the columns of `x` that hold the text's vector.
        lengths: of each row's text without the word, as logarithms.
        measured: the sorted rows whose texts were embedded without the word.
        additions: for each of those, its vector with the word less that without it.
    """

    place: slice
    lengths: np.ndarray
    measured: np.ndarray
    additions: np.ndarray
    noun: ClassVar[str] = "word"

    def shuffled(self, x: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        assert self.values is not None
        x, changed = x.copy(), np.flatnonzero(self.differs(rows, donors))
        rows = rows[changed]
        apart = ((self.lengths[rows, None] - self.lengths[self.measured]) / _LENGTH_BANDWIDTH) ** 2
        weights = np.exp(apart.min(1, keepdims=True) - apart, dtype=np.float32)
        is_own = rows[:, None] == self.measured
        weights = np.where(is_own.any(1, keepdims=True), is_own, weights)
        signs = np.where(self.values[rows], -1, 1).astype(np.float32)[:, None]
        x[changed, self.place] += signs * weights / weights.sum(1, keepdims=True) @ self.additions
        return x


@dataclass(frozen=True, eq=False, kw_only=True)
class Fragment(Input):
    """A molecule that gains the fragment gets the bits that its donor owes to it.

    Attributes:
        place: the columns of `x` that hold the fingerprint.
        owed, hidden: packed, for each row. The bits that go, and that come, when it is cut out.
    """

    place: slice
    owed: np.ndarray
    hidden: np.ndarray
    noun: ClassVar[str] = "fragment"

    def shuffled(self, x: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
        x, changed = x.copy(), np.flatnonzero(self.differs(rows, donors))
        rows, donors = rows[changed], donors[changed]
        bits = np.packbits(x[changed, self.place] > 0, axis=1)
        bits = bits & ~self.owed[rows] | self.hidden[rows] | self.owed[donors]
        x[changed, self.place] = np.unpackbits(bits, axis=1)
        return x


def content_inputs(
    data: DomainData,
    rows: np.ndarray,
    outputs: np.ndarray,
    given_up: Collection[str],
    seed: int,
    progress: Progress,
) -> list[Input]:
    """The words or fragments that go most with the `outputs` of those `rows`, or with the domain.

    The rows' labels have no say, since they will judge these inputs. Those that were `given_up`
    are judged too, to show that they are gone.
    """
    if not (contents := common_contents(data, np.arange(len(data)))):
        return []
    keys, masks = list(contents), np.stack(list(contents.values()), axis=1)
    shares = {keys[at]: share for at, share in _most_telling(masks[rows], outputs).items()}
    dealt = generator(seed, "random domains").permutation(data.domain_ids)
    by_chance = marks_domain(contents[most_marking(contents, dealt, 1)[0]], dealt)
    for content in most_marking(contents, data.domain_ids, _MOST_MARKERS):
        if marks_domain(contents[content], data.domain_ids) >= CLEAR_MARK + by_chance:
            shares.setdefault(content, 0.0)
    shares |= {key: 0.0 for key in keys if key.name in given_up and key not in shares}
    chosen = {content: contents[content] for content in shares}
    if isinstance(data.x, FingerprintRows):
        return _fragments(data.x, chosen)
    return _words(data, chosen, shares, seed, progress) if chosen else []


def _most_telling(masks: np.ndarray, outputs: np.ndarray) -> dict[int, float]:
    """Columns of `masks` by forward selection, each with the outputs' variance that it explains.

    One that nearly repeats a pick, or its opposite, would cover for it, so it is taken too.
    """
    centred = masks - masks.mean(0, dtype=np.float32)
    errors, picks = (outputs - outputs.mean(0)).astype(np.float32), dict[int, float]()
    whole = np.einsum("nk,nk->k", centred, centred)
    unexplained, basis = whole.copy(), np.empty((len(masks), 0), np.float32)
    by_chance = 2 * np.log(20 * masks.shape[1]) / len(masks)  # what the best of them would explain
    for number in range(_MOST_PICKS):
        is_new = unexplained > 0.05 * whole
        is_new[list(picks)] = False
        gains = np.sum((errors.T @ centred) ** 2, axis=0) / np.where(is_new, unexplained, np.inf)
        best = int(gains.argmax())
        if gains[best] <= (number >= _FEWEST_PICKS) * by_chance * np.sum(errors**2):
            break
        shared = (centred[:, best] @ centred) ** 2 / np.maximum(whole[best] * whole, 1e-9)
        alike = np.argsort(-shared, kind="stable")[: 1 + _MOST_STAND_INS]
        for at in (best, *alike[shared[alike] >= SHARED_VARIANCE].tolist()):
            picks.setdefault(at, float(gains[best]))
        direction = centred[:, best] - basis @ (basis.T @ centred[:, best])
        direction /= np.linalg.norm(direction)
        errors = errors - np.outer(direction, direction @ errors)
        unexplained, basis = unexplained - (direction @ centred) ** 2, np.c_[basis, direction]
    return picks


def _words(
    data: DomainData,
    masks: dict[Content, np.ndarray],
    shares: dict[Content, float],
    seed: int,
    progress: Progress,
) -> list[Input]:
    """The more of the outputs a word explains, the more of its texts are embedded again."""
    assert data.originals is not None and data.encoding.embedding is not None
    texts, embedding = data.originals.texts, replace(data.encoding.embedding, most_lost=1.0)
    lengths = {name: np.array(list(map(len, cells))) for name, cells in texts.items()}
    random, total, measured = generator(seed, "measured texts"), sum(shares.values()) or 1, {}
    for word, mask in masks.items():
        affordable = min(_CHARACTERS / lengths[word.column][mask].mean(), len(data) / 2)
        count = max(_FEWEST_TEXTS, round(affordable * shares[word] / total))
        measured[word] = np.sort(random.permutation(np.flatnonzero(mask))[:count])
    shorter = [
        without_word(text, word.part)
        for word, rows in measured.items()
        for text in texts[word.column][rows]
    ]
    encoding = replace(data.encoding, embedding=embedding)
    request = ReadRequest(LoadOptions(cache=data.cache), progress, encoding)
    with without_notices():  # the whole texts have had them
        vectors = embed_texts(shorter, stored_encoder(embedding), request, "the data").vectors
    words, ends = list[Input](), np.cumsum(list(map(len, measured.values())))
    for (word, rows), without in zip(measured.items(), np.split(vectors, ends[:-1]), strict=True):
        start = encoding.width + embedding.width * embedding.texts.index(word.column)
        place, own_length = slice(start, start + embedding.width), len(word.part) * masks[word]
        words.append(
            Word(
                word.name,
                masks[word],
                "flag",
                flag_names=word.group_names,
                place=place,
                lengths=np.log1p((lengths[word.column] - own_length).clip(0), dtype=np.float32),
                measured=rows,
                additions=data.x[rows][:, place] - without,
            )
        )
    return words


def _fragments(x: FingerprintRows, masks: dict[Content, np.ndarray]) -> list[Input]:
    cuts = x.packed_without({fragment.part: mask for fragment, mask in masks.items()})
    return [
        Fragment(
            fragment.name,
            mask,
            "flag",
            flag_names=fragment.group_names,
            place=slice(x.columns.shape[1], None),
            owed=x.packed & ~without,
            hidden=without & ~x.packed,
        )
        for (fragment, mask), without in zip(masks.items(), cuts, strict=True)
    ]
