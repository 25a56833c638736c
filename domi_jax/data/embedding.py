"""Photos and texts as an encoder's vectors: `embed`, and the step of `load` that does the same."""

import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from domi_jax.core.arrays import as_inputs
from domi_jax.core.data import DomainData, Originals
from domi_jax.core.encoding import MAX_UNKNOWN_TOKEN_SHARE, Embedding, Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.progress import Progress, silent
from domi_jax.core.row_hashes import hash_row
from domi_jax.core.rows import LazyRows, infer_encoding
from domi_jax.core.types import ArrayLike, EncoderLike
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.columns.cells import as_text
from domi_jax.data.images.decoding import DEFAULT_SIZE, on_white
from domi_jax.data.images.paths import looks_like_paths
from domi_jax.data.images.rows import ImageRows, check_images, open_file
from domi_jax.data.options import LoadOptions
from domi_jax.data.reading import ReadRequest
from domi_jax.encoders.base import Encoder, Framing
from domi_jax.encoders.lookup import find_encoder, stored_encoder
from domi_jax.encoders.precision import with_precision
from domi_jax.encoders.streaming import EncoderInputs, embed_inputs
from domi_jax.encoders.user_function import with_probes

PHOTOS_AT_ONCE = 256
Photos = np.ndarray | LazyRows | Sequence[Image.Image | np.ndarray]
"""Image files, an array of pixels, or a list of images of any sizes."""


class Embedded(NamedTuple):
    """What an encoder made of texts or photos.

    Attributes:
        vectors: `[n, d]`.
        digests: uint8 `[n, 32]`, of the inputs' content.
        widths: how many of the `d` numbers each of the encoder's `parts` gave.
    """

    vectors: np.ndarray
    digests: np.ndarray
    widths: list[int]

    @classmethod
    def of(cls, blocks: list[np.ndarray], digests: list[bytes]) -> "Embedded":
        return cls(
            np.hstack(blocks) if len(blocks) > 1 else blocks[0],
            np.frombuffer(b"".join(digests), np.uint8).reshape(len(digests), -1),
            [block.shape[1] for block in blocks],
        )


def embed(
    inputs: ArrayLike | Iterable[object],
    encoder: EncoderLike,
    cache: bool = True,
    *,
    precision: str | None = None,
    progress: Progress = silent,
) -> np.ndarray:
    """The vectors `[n, d]` of texts or photos, in float32.

    Args:
        inputs: texts, image paths, Pillow images, or pixels `[n, h, w, c]`.
        encoder: "vision", "minilm", "multilingual", a hub name, a folder, or a function of a list
            of texts or of uint8 photos `[n, h, w, 3]`. A list gives their vectors side by side.
        cache: keep a pretrained encoder's vectors on disk, and use those that are there.
        precision: "float32", the default, or "int8", which is faster on a CPU.

    Example:
        >>> import domi_jax as domi
        >>> domi.embed(["a fox", "an owl"], lambda texts: [[len(t)] for t in texts]).tolist()
        [[5.0], [6.0]]
    """
    items = _as_list_or_array(inputs)
    encoder = with_precision(find_encoder(encoder), precision, "precision")
    if not isinstance(items, list) or any(map(is_picture, items)):
        return embed_photos(items, encoder, cache, progress).vectors
    strings = list(map(as_text, items))
    has_paths = any(isinstance(item, os.PathLike) for item in items)
    if encoder.reads == "text" and has_paths:
        raise DomiError(f"{encoder.name} reads text, and was given paths")
    request = ReadRequest(LoadOptions(cache=cache), progress, encoder=encoder)
    if encoder.reads == "text" or not (encoder.reads or has_paths or looks_like_paths(strings)):
        return embed_texts(strings, encoder, request, "embed").vectors
    bad = BadRows("the list", "path", np.array(strings, object))
    files = check_images(partial(open_file, Path.cwd()), strings, bad, request)
    if bad.faults:
        raise DomiError(f"{encoder.name} reads photos, and cannot read {bad.lines()[0]}")
    return embed_photos(files, encoder, cache, progress).vectors


def _as_list_or_array(inputs: Any) -> list[Any] | np.ndarray | LazyRows:
    """Arrays of pixels stay as they are. Any other column or iterable becomes a list."""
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
    return inputs


def is_picture(value: object) -> bool:
    return isinstance(value, Image.Image) or getattr(value, "ndim", 0) > 1


def encoder_for(request: ReadRequest) -> Encoder | None:
    """The encoder of training, which the options may give again; or else the one they name."""
    options, stored = request.options, request.trained.embedding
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
    if request.encoding is not None:
        raise DomiError(f"training had no {keyword('encoder')}, so new rows cannot have one")
    encoder = with_precision(
        find_encoder(options.encoder), options.encoder_precision, "encoder_precision"
    )
    if options.image_size and encoder.reads:
        raise DomiError(
            f"{keyword('image_size')} does not apply to {encoder.name}, which has its own"
        )
    return encoder


def embedded(
    data: DomainData, request: ReadRequest, trained: Encoding | None, place: str
) -> DomainData:
    """`data` with its photos as vectors. Texts were already embedded by the table's reader."""
    encoder, options = request.encoder, request.options
    assert encoder is not None
    if data.encoding.embedding or (trained and data.x.ndim == 2):
        return data
    if data.x.ndim != 4:
        wanted = encoder.reads or "photos or text"
        raise DomiError(f"{place} holds no {wanted} for the encoder {encoder.name} to read")
    vectors, digests, widths = embed_photos(data.x, encoder, options.cache, request.progress)
    record = embedding_record(encoder, widths, trained, photo_shape=data.x.shape[1:])
    encoding = replace(data.encoding, kind="vectors", shape=vectors.shape[1:], embedding=record)
    photos, data = data.x, data.with_inputs(vectors, encoding)
    data.originals = Originals(digests, photos=photos)
    return data


def without_encoder(data: DomainData) -> DomainData:
    """The reverse of `embedded`: with its photos in place of their vectors, if it has any."""
    if (photos := data.photos) is None or photos is data.x:
        return data
    pixel_range = infer_encoding(photos).pixel_range
    data = data.with_inputs(photos, replace(data.encoding.photo_encoding, pixel_range=pixel_range))
    data.originals = None
    return data


def embedding_record(
    encoder: Encoder,
    widths: list[int],
    trained: Encoding | None,
    texts: Mapping[str, np.ndarray] | None = None,
    photo_shape: tuple[int, ...] = (),
) -> Embedding:
    """What the encoding stores about the encoder. New rows keep the record of training."""
    given = encoder if encoder.is_function else None
    if trained and trained.embedding:
        return replace(trained.embedding, given=given or trained.embedding.given)
    record = Embedding(
        encoder=encoder.name,
        revision=encoder.revision,
        checksum=encoder.checksum,
        width=sum(widths),
        texts=tuple(texts or ()),
        photo_shape=photo_shape,
        own=encoder.is_function,
        usage=encoder.usage,
        given=given,
    )
    if len(encoder.parts) > 1:
        parts = (
            replace(embedding_record(part, [width], None, texts, photo_shape), given=None)
            for part, width in zip(encoder.parts, widths, strict=True)
        )
        return replace(record, parts=tuple(parts))
    if not encoder.is_function:
        return record
    cells = [_plain_text(cell) for column in (texts or {}).values() for cell in column]
    return with_probes(record, encoder, cells)


def embedded_again(data: DomainData, request: ReadRequest, place: str) -> DomainData:
    """With the vectors that its photos or texts have when the encoder is used as in training."""
    stored = request.trained.embedding
    assert stored is not None and data.originals is not None
    encoder = stored_encoder(stored, request.options.encoder)
    texts, photos = data.originals.texts, data.originals.photos
    vectors = [embed_texts(cells, encoder, request, place).vectors for cells in texts.values()]
    if photos is not None:
        vectors = [embed_photos(photos, encoder, request.options.cache, request.progress).vectors]
    x = np.hstack([data.column_values, *vectors])
    return data.with_inputs(x, replace(data.encoding, shape=x.shape[1:], embedding=stored))


def embed_texts(
    cells: Iterable[str], encoder: Encoder, request: ReadRequest, place: str
) -> Embedded:
    """The texts are refused if too large a share of them is in unknown tokens."""
    stored = request.trained.embedding
    texts = [_plain_text(cell) for cell in cells]
    digests = [hash_row(text.encode()) for text in texts]
    for part in encoder.parts:
        part.check_texts(texts, place, stored.most_lost if stored else MAX_UNKNOWN_TOKEN_SHARE)

    def read(rows: np.ndarray) -> tuple[list[str], list[bytes]]:
        return [texts[row] for row in rows], [digests[row] for row in rows]

    inputs, cache = EncoderInputs("texts", digests, read), request.options.cache
    blocks = [embed_inputs(inputs, part, cache, request.progress) for part in encoder.parts]
    return Embedded.of(blocks, digests)


def embed_photos(photos: Photos, encoder: Encoder, cache: bool, progress: Progress) -> Embedded:
    if encoder.reads == "text":
        raise DomiError(
            f"{encoder.name} reads text, and these are photos; give {keyword('encoder', 'vision')}"
        )
    digests: list[bytes] = []
    for start in range(0, len(photos), PHOTOS_AT_ONCE):
        rows = np.arange(start, min(start + PHOTOS_AT_ONCE, len(photos)))
        if isinstance(photos, ImageRows):
            digests += photos.digests(rows)
        else:
            digests += (_digest(_as_image(photos, row)) for row in rows.tolist())
        progress("reading photos", len(digests), len(photos))
    blocks = [
        embed_inputs(_framed(photos, digests, part.framing), part, cache, progress)
        for part in encoder.parts
    ]
    return Embedded.of(blocks, digests)


def _framed(photos: Photos, digests: list[bytes], framing: Framing | None) -> EncoderInputs:
    if isinstance(photos, ImageRows):
        read = partial(photos.for_encoder, framing=framing)
        preparation = photos.encoding().grey_range, framing or photos.shape[1:3]
        return EncoderInputs("photos", digests, read, preparation)
    size = framing or _common_size(photos)
    return EncoderInputs("photos", digests, partial(_from_memory, photos, size), size)


def _plain_text(cell: str) -> str:
    """The same text, whichever system saved it. Half an emoji becomes a question mark."""
    text = cell.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
    return cell if (text := unicodedata.normalize("NFC", text)) == cell else text


def _digest(image: Image.Image) -> bytes:
    return hash_row(str(image.size).encode() + image.tobytes())


def _common_size(photos: Photos) -> tuple[int, int]:
    """(width, height) for a user's function: that of the photos, or a default if they differ."""
    rows = range(len(photos) if isinstance(photos, list) else 1)
    sizes = {_as_image(photos, row).size for row in rows}
    return sizes.pop() if len(sizes) == 1 else (DEFAULT_SIZE, DEFAULT_SIZE)


def _from_memory(
    photos: Photos, framing: Framing | tuple[int, int], rows: np.ndarray
) -> tuple[list[np.ndarray], list[bytes]]:
    pixels, digests = [], []
    for image in (_as_image(photos, row) for row in rows):
        if callable(framing):
            pixels.append(np.asarray(framing(image)))
        else:
            pixels.append(np.asarray(image.resize(framing, Image.Resampling.BILINEAR)))
        digests.append(_digest(image))
    return pixels, digests


def _as_image(photos: Photos, row: int) -> Image.Image:
    """Upright and in RGB, with any transparency on white, as a file is read."""
    photo = photos.read(np.array([row]))[0] if isinstance(photos, LazyRows) else photos[int(row)]
    if not is_picture(photo):
        raise DomiError(f"index {row} is {quoted(str(photo))}, among images; give one kind only")
    if isinstance(photo, Image.Image) and photo.mode.startswith(("I", "F")):
        raise DomiError(f"the image at index {row} has more than 8 bits; give its file's path")
    if not isinstance(photo, Image.Image):
        photo = Image.fromarray(_as_uint8(photo, row))
    return on_white(ImageOps.exif_transpose(photo)).convert("RGB")


def _as_uint8(photo: np.ndarray, row: int) -> np.ndarray:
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
