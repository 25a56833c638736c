"""Photos and texts as an encoder's vectors: `embed`, and the step of `load` that does the same."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageOps

from domi_jax.core.arrays import as_inputs
from domi_jax.core.data import DomainData, Originals
from domi_jax.core.encoding import MAX_UNKNOWN_TOKEN_SHARE, Embedding, Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import Progress, silent
from domi_jax.core.rows import LazyRows
from domi_jax.core.types import ArrayLike, EncoderLike
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import as_text
from domi_jax.data.images.paths import looks_like_paths
from domi_jax.data.images.rows import DEFAULT_SIZE, ImageRows, check_images, open_file
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.encoders.base import Encoder, Framing
from domi_jax.encoders.lookup import find_encoder, stored_encoder
from domi_jax.encoders.precision import with_precision
from domi_jax.encoders.streaming import EncoderInputs, embed_inputs
from domi_jax.encoders.user_function import with_probes

Data = TypeVar("Data", bound=DomainData)
PHOTOS_AT_ONCE = 256


def embed(
    inputs: ArrayLike | Iterable[Any],
    encoder: EncoderLike,
    cache: bool = True,
    *,
    precision: str | None = None,
    progress: Progress = silent,
) -> np.ndarray:
    """The vectors `[n, d]` of texts or photos, in float32.

    Args:
        inputs: texts, image paths, Pillow images, or pixels `[n, h, w, c]`.
        encoder: "dinov2", "minilm", "multilingual", a hub name, a folder, or a function of a list
            of texts or of uint8 photos `[n, h, w, 3]`.
        cache: keep a pretrained encoder's vectors on disk, and use those that are there.
        precision: "float32", the default, or "int8", which is faster on a CPU.

    Example:
        >>> import domi_jax as domi
        >>> domi.embed(["a fox", "an owl"], lambda texts: [[len(t)] for t in texts]).tolist()
        [[5.0], [6.0]]
    """
    return _vectors(inputs, encoder, precision, cache, progress)


def _vectors(
    inputs: Any, encoder: EncoderLike, precision: str | None, cache: bool, progress: Progress
) -> np.ndarray:
    if isinstance(inputs, str | bytes | os.PathLike | Mapping) or not hasattr(inputs, "__iter__"):
        if not isinstance(inputs, LazyRows):
            raise DomiError(f"embed takes a list of texts or of photos, not {inputs!r:.60}")
    elif hasattr(inputs, "columns"):
        raise DomiError(
            "embed takes one column of a frame; domi.load(frame, encoder=...) takes all"
        )
    elif getattr(inputs, "ndim", 1) < 3:
        inputs = list(inputs.to_pylist() if hasattr(inputs, "to_pylist") else inputs)
    if not len(inputs):
        raise DomiError("embed needs at least one text or photo")
    found = with_precision(find_encoder(encoder), precision, "precision")
    if isinstance(inputs, list) and not any(map(is_picture, inputs)):
        texts = list(map(as_text, inputs))
        named = any(isinstance(each, os.PathLike) for each in inputs)
        if found.reads == "text" and named:
            raise DomiError(f"{found.name} reads text, and was given paths")
        if found.reads == "text" or not (found.reads or named or looks_like_paths(texts)):
            return embed_texts(texts, found, cache, progress, "embed")[0]
        bad = BadRows("the list", "path", np.array(texts, object))
        reading = ReadRequest(LoadOptions(), progress, encoder=found)
        inputs = check_images(partial(open_file, Path.cwd()), texts, bad, reading)
        if bad.faults:
            raise DomiError(f"{found.name} reads photos, and cannot read {bad.lines()[0]}")
    return embed_photos(inputs, found, cache, progress)[0]


def is_picture(value: Any) -> bool:
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1


def encoder_for(reading: ReadRequest) -> Encoder | None:
    """That of the training data, which the options may give again; or else the one they name."""
    options, stored = reading.options, reading.trained.embedding
    if stored is not None:
        used = "int8" if stored.usage.int8 else "float32"
        if options.encoder_precision not in (None, used):
            raise DomiError(
                f"training had {keyword('encoder_precision', used)}, and so must new rows"
            )
        return stored_encoder(stored, options.encoder)
    if options.encoder is None:
        if options.text_columns:
            raise DomiError(f"{keyword('text_columns')} needs {keyword('encoder', 'minilm')}")
        if options.encoder_precision:
            raise DomiError(f"{keyword('encoder_precision')} needs {keyword('encoder')}")
        return None
    if reading.encoding is not None:
        raise DomiError(f"training had no {keyword('encoder')}, so new rows cannot have one")
    encoder = with_precision(
        find_encoder(options.encoder), options.encoder_precision, "encoder_precision"
    )
    if options.image_size and encoder.reads:
        raise DomiError(
            f"{keyword('image_size')} does not apply to {encoder.name}, which has its own"
        )
    return encoder


def embedded(data: Data, reading: ReadRequest, trained: Encoding | None, place: str) -> Data:
    """With its photos as vectors. Texts are vectors already: a table's reader sees to that."""
    encoder, options = reading.encoder, reading.options
    assert encoder is not None
    if data.encoding.embedding or (trained and data.x.ndim == 2):
        return data
    if data.x.ndim != 4:
        wanted = encoder.reads or "photos or text"
        raise DomiError(f"{place} holds no {wanted} for the encoder {encoder.name} to read")
    vectors, digests = embed_photos(data.x, encoder, options.cache, reading.progress)
    own = record_of(encoder, vectors.shape[1], trained, photo_shape=data.x.shape[1:])
    made = replace(data.encoding, kind="vectors", shape=vectors.shape[1:], embedding=own)
    photos, data = data.x, data.with_inputs(vectors, made)
    data.originals = Originals(digests, photos=photos)
    return data


def record_of(
    encoder: Encoder,
    width: int,
    trained: Encoding | None,
    texts: Mapping[str, np.ndarray] | None = None,
    photo_shape: tuple[int, ...] = (),
) -> Embedding:
    """What made vectors of these columns of text, or of photos. New rows keep that of training."""
    given = encoder if encoder.is_function else None
    if trained and trained.embedding:
        return replace(trained.embedding, given=given or trained.embedding.given)
    known = encoder.name, encoder.revision, encoder.checksum, width, tuple(texts or ()), photo_shape
    record = Embedding(*known, own=encoder.is_function, usage=encoder.usage, given=given)
    if not encoder.is_function:
        return record
    cells = [_plain_text(cell) for column in (texts or {}).values() for cell in column]
    return with_probes(record, encoder, cells)


def embedded_again(data: Data, stored: Embedding, reading: ReadRequest, place: str) -> Data:
    """With the vectors that its photos or texts have when the encoder is used as `stored` says."""
    assert data.originals is not None
    given = reading.options.encoder
    how = stored_encoder(stored, given), reading.options.cache, reading.progress
    vectors = [
        embed_texts(cells.tolist(), *how, place, stored.most_lost)[0]
        for cells in data.originals.texts.values()
    ] or [embed_photos(data.originals.photos, *how)[0]]
    x = np.hstack([data.column_values, *vectors])
    return data.with_inputs(x, replace(data.encoding, shape=x.shape[1:], embedding=stored))


def embed_texts(
    cells: Sequence[str],
    encoder: Encoder,
    cache: bool,
    progress: Progress,
    place: str,
    most_lost: float = MAX_UNKNOWN_TOKEN_SHARE,
) -> tuple[np.ndarray, np.ndarray]:
    """The vectors, and the digests of the texts."""
    texts = [_plain_text(cell) for cell in cells]
    digests = [hashlib.sha256(text.encode()).digest() for text in texts]
    encoder.check_texts(texts, place, most_lost)

    def read(rows: np.ndarray) -> tuple[list[str], list[bytes]]:
        return [texts[row] for row in rows], [digests[row] for row in rows]

    return embed_inputs(EncoderInputs("texts", digests, read), encoder, cache, progress), _table(
        digests
    )


def embed_photos(
    photos: Any, encoder: Encoder, cache: bool, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The same for image files, an array of pixels, or a list of images of any sizes."""
    if encoder.reads == "text":
        raise DomiError(
            f"{encoder.name} reads text, and these are photos; give {keyword('encoder', 'dinov2')}"
        )
    if isinstance(photos, ImageRows):
        read, digests_of = partial(photos.for_encoder, framing=encoder.framing), photos.digests
        how: Any = photos.encoding().grey_range, encoder.framing or photos.shape[1:3]
    else:
        how = encoder.framing or _common_size(photos)
        read = partial(_from_memory, photos, how)

        def digests_of(rows: np.ndarray) -> Any:
            return [_digest(_as_image(photos, row)) for row in rows]

    digests: list[bytes] = []
    for start in range(0, len(photos), PHOTOS_AT_ONCE):
        digests += digests_of(np.arange(start, min(start + PHOTOS_AT_ONCE, len(photos))))
        progress("reading photos", len(digests), len(photos))
    inputs = EncoderInputs("photos", digests, read, how)
    return embed_inputs(inputs, encoder, cache, progress), _table(digests)


def _plain_text(cell: str) -> str:
    """The same text, whichever system saved it. Half an emoji becomes a question mark."""
    text = cell.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
    return cell if (text := unicodedata.normalize("NFC", text)) == cell else text


def _table(digests: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(digests), np.uint8).reshape(len(digests), -1)


def _digest(image: Image.Image) -> bytes:
    return hashlib.sha256(str(image.size).encode() + image.tobytes()).digest()


def _common_size(photos: Any) -> tuple[int, int]:
    """(width, height) for a user's function: their own, or for a mixed list that of `load`."""
    rows = range(len(photos) if isinstance(photos, list) else 1)
    sizes = {_as_image(photos, row).size for row in rows}
    return sizes.pop() if len(sizes) == 1 else (DEFAULT_SIZE, DEFAULT_SIZE)


def _from_memory(
    photos: Any, how: Framing | tuple[int, int], rows: np.ndarray
) -> tuple[list[np.ndarray], list[bytes]]:
    pixels, digests = [], []
    for image in (_as_image(photos, row) for row in rows):
        fitted = how(image) if callable(how) else image.resize(how, Image.Resampling.BILINEAR)
        pixels.append(np.asarray(fitted))
        digests.append(_digest(image))
    return pixels, digests


def _as_image(photos: Any, row: int) -> Image.Image:
    """Upright and in RGB, with any transparency on white, as a file is read."""
    photo = photos.read(np.array([row]))[0] if isinstance(photos, LazyRows) else photos[int(row)]
    if not is_picture(photo):
        raise DomiError(f"index {row} is {quoted(str(photo))}, among images; give one kind only")
    if isinstance(photo, Image.Image) and photo.mode.startswith(("I", "F")):
        raise DomiError(f"the image at index {row} has more than 8 bits; give its file's path")
    if not isinstance(photo, Image.Image):
        photo = Image.fromarray(_bytes(photo, row))
    photo = ImageOps.exif_transpose(photo)
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def _bytes(photo: Any, row: int) -> np.ndarray:
    pixels = np.asarray(as_inputs(photo[None]))[0]
    if pixels.shape[-1] not in (1, 3, 4):
        raise DomiError(f"an encoder needs grey or RGB photos, not {pixels.shape[-1]} channels")
    if pixels.dtype != np.uint8:
        if pixels.min() < 0 or pixels.max() > 1:
            raise DomiError(
                f"an encoder needs pixels in uint8, or from 0 to 1; the photo at index {row} has "
                f"{pixels.min():g} to {pixels.max():g}"
            )
        pixels = (255 * pixels).round().astype(np.uint8)
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels
