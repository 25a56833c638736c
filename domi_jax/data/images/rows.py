"""Many encoded images as lazy rows: all checked up front, and decoded in threads when read."""

import hashlib
import io
import json
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from domi_jax.core.encoding import Encoding
from domi_jax.core.errors import DomiError, keyword
from domi_jax.core.formatting import quoted
from domi_jax.core.names import Names
from domi_jax.core.progress import notices
from domi_jax.core.row_hashes import hash_row
from domi_jax.core.rows import LazyRows
from domi_jax.core.threads import ignoring_warnings
from domi_jax.data.bad_rows import BadRows, Fault
from domi_jax.data.images import decoding, depth
from domi_jax.data.images.decoding import DEFAULT_SIZE
from domi_jax.data.reading import ReadRequest
from domi_jax.encoders.base import Framing

_MAX_THREADS = 16
_MAX_CHUNK = 256
_BUFFER_BYTES = 4096  # a stated size spares the system call that asks for a terminal
# Smaller files spend their time in Python, where threads only fight over the interpreter.
_BYTES_WORTH_THREADS = 4096

Opener = Callable[[str], BinaryIO]
"""Opens an image by its key, such as its path."""
T = TypeVar("T")


class ImageRows(LazyRows):
    """uint8 images `[n, h, w, c]`; `opener(keys[i])` gives the encoded bytes of row i.

    `sizes` are those of the files, and `grey_range` is the scale of any deep images.
    """

    def __init__(
        self,
        opener: Opener,
        keys: np.ndarray,
        sizes: np.ndarray,
        shape: tuple[int, ...],
        grey_range: tuple[float, float] | None,
    ) -> None:
        self._opener, self._keys, self._sizes = opener, keys, sizes
        self._grey_range = grey_range
        self.shape = (len(keys), *shape)
        self.dtype = np.dtype(np.uint8)

    def read(self, rows: np.ndarray) -> np.ndarray:
        distinct, places = np.unique(rows, return_inverse=True)
        images = np.empty((len(rows), *self.shape[1:]), np.uint8)
        grey_range = self._grey_range or depth.FULL_RANGE
        decode = partial(decoding.decode, shape=self.shape[1:], grey_range=grey_range)
        decoded = self.each(decode, distinct)
        for place, image in enumerate(decoded):
            images[place] = image
        return images if np.array_equal(distinct, rows) else images[places]

    def subset(self, rows: np.ndarray) -> "ImageRows":
        keys, sizes = self._keys[rows], self._sizes[rows]
        return ImageRows(self._opener, keys, sizes, self.shape[1:], self._grey_range)

    def encoding(self) -> Encoding:
        return Encoding("images", self.shape[1:], grey_range=self._grey_range, pixel_range=(0, 1))

    def encoded_as(self, trained: Encoding, resize: bool) -> "ImageRows":
        """The same files on the training data's scale of grey, and if `resize` in its shape."""
        shape = trained.shape if resize and _is_grey_or_rgb(trained.shape) else self.shape[1:]
        scale = trained.grey_range or self._grey_range
        return ImageRows(self._opener, self._keys, self._sizes, shape, scale)

    def fingerprint(self, rows: np.ndarray) -> str:
        # The shape is left out, so that a selection holds at any image size.
        digest = hashlib.sha256(json.dumps([self._keys.tolist(), self._sizes.tolist()]).encode())
        for content in self.digests(rows):
            digest.update(content)
        return digest.hexdigest()

    def digests(self, rows: np.ndarray) -> Iterator[bytes]:
        """Of the files' content."""
        return self.each(lambda file: hash_row(file.read()), rows)

    def for_encoder(
        self, rows: np.ndarray, framing: Framing | None
    ) -> tuple[list[np.ndarray], list[bytes]]:
        """RGB pixels, and the digests of the very bytes that they came from."""
        grey_range = self._grey_range or depth.FULL_RANGE

        def decode(file: BinaryIO) -> tuple[np.ndarray, bytes]:
            content = file.read()
            if framing is None:
                pixels = decoding.decode(io.BytesIO(content), (*self.shape[1:3], 3), grey_range)
            else:
                side = framing.decoded_side
                pixels = framing(decoding.decode_upright(io.BytesIO(content), side, grey_range))
            return pixels, hash_row(content)

        pixels, digests = zip(*self.each(decode, rows), strict=True)
        return list(pixels), list(digests)

    def each(self, work: Callable[[BinaryIO], T], rows: np.ndarray) -> Iterator[T]:
        """The result of `work` on the open file of each of `rows`."""
        remedy = f"replace it, or pass {keyword('skip_bad', True)}"

        def work_on(key: str) -> T:
            try:
                with self._opener(key) as file:
                    return work(file)
            except Exception as error:  # Pillow's decoders raise many types
                raise DomiError(
                    f"image {key!r} {decoding.describe_error(error)}; {remedy}"
                ) from error

        large = self._sizes[rows].sum() > _BYTES_WORTH_THREADS * len(rows)
        resized = np.prod(self.shape[1:]) > _BYTES_WORTH_THREADS
        return _map_in_threads(work_on, self._keys[rows].tolist(), threaded=bool(large or resized))


def open_file(root: Path, key: str) -> BinaryIO:
    path = os.path.join(root, key)  # noqa: PTH118  # a `Path` takes as long to make as to open
    # Opening a named pipe would wait for ever.
    if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116
        raise DomiError("is not a file")
    return open(path, "rb", _BUFFER_BYTES)  # noqa: PTH123


def check_images(
    opener: Opener, keys: Sequence[str], bad: BadRows, request: ReadRequest
) -> ImageRows:
    """All of `keys` as rows of one shape, with those that cannot be read added to `bad`."""
    skips, trained_range = bool(request.options.skip_bad), request.trained.grey_range

    def inspect(key: str) -> decoding.ImageHeader | str:
        """Its header, or what is wrong with it."""
        if not key:
            return "the image path is empty"
        try:
            with opener(key) as file:
                return decoding.inspect(file, skips)
        except Exception as error:  # Pillow's decoders raise many types
            return f"the image {decoding.describe_error(error)}"

    key_array = np.array(keys, object)
    files = Names.of(key_array)  # one that many rows name is read once
    count, is_wanted = len(files.values), np.zeros(len(files.values), bool)
    is_wanted[files.ids[bad.good_rows()]] = True
    sizes, shapes, levels, faults = np.zeros(count, np.int64), set(), [], dict[int, Fault]()
    with ignoring_warnings(module=r"PIL\."):  # `bad` reports the same faults, with their rows
        for at, header in enumerate(_map_in_threads(inspect, files.values.tolist(), skips)):
            if isinstance(header, str):
                # A row that is named by its path need not show that again.
                key = files.values[at]
                path = quoted(key, 200) if bad.unit != "path" and key else ""
                is_lost = path and header.endswith("missing")
                faults[at] = Fault(header, path, f"see {keyword('image_root')}" if is_lost else "")
            elif header.levels and (fault := _scale_fault(header.levels, trained_range)):
                faults[at] = fault
            elif is_wanted[at]:
                sizes[at] = header.file_size
                shapes.add((header.height, header.width, 1 if header.grey else 3))
                levels += [header.levels] if header.levels else []
            if at % _MAX_CHUNK == 0 or at + 1 == count:
                request.progress("checking images", at + 1, count)
    for row in np.flatnonzero(np.isin(files.ids, list(faults))).tolist():
        if keys[row] or row not in bad.faults:  # else its reader has said why it has no path
            bad.add(row, *faults[files.ids[row]])
    shape, grey_range = _common_shape(shapes, request), _grey_range(levels, bad.place, request)
    return ImageRows(opener, key_array, sizes[files.ids], shape, grey_range)


def _scale_fault(levels: depth.PixelLevels, trained: tuple[float, float] | None) -> Fault | None:
    """For a deep image that the grey range of training would leave black or white."""
    if not (trained and depth.is_clipped_away((levels.low, levels.high), trained)):
        return None
    return Fault(
        cause=f"the image's values are far from the {trained[0]:g} to {trained[1]:g} of training",
        example=f"{levels.low:g} to {levels.high:g}",
        remedy="scale it as those were",
    )


def _grey_range(
    all_levels: list[depth.PixelLevels], place: str, request: ReadRequest
) -> tuple[float, float] | None:
    """The values of deep images that become 0 and 255: those of training, if it had any."""
    trained = request.trained.grey_range
    if not all_levels:
        return trained
    if not trained:
        least, most = depth.common_range(all_levels)
        notices.info(
            f"{place}: in images of over 8 bits, {least:g} to {most:g} becomes black to white"
        )
        return least, most
    least, most = trained
    low, high = min(levels.low for levels in all_levels), max(levels.high for levels in all_levels)
    margin = (most - least) / 4
    if low < least - margin or high > most + margin:
        notices.warning(
            f"{place} has values from {low:g} to {high:g}, which are clipped to the {least:g} to "
            f"{most:g} of the training images"
        )
    return trained


def _is_grey_or_rgb(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (1, 3)


def _common_shape(shapes: set[tuple[int, int, int]], request: ReadRequest) -> tuple[int, ...]:
    """That of training, of the encoder or of the option; else the images' own, if it is small."""
    if request.encoding is not None and _is_grey_or_rgb(request.encoding.shape):
        return request.encoding.shape
    if request.encoder and request.encoder.crop:
        return (*request.encoder.crop.size, 3)
    channels = max((shape[2] for shape in shapes), default=3)
    if request.options.image_size is not None:
        return (request.options.image_size, request.options.image_size, channels)
    sizes = {shape[:2] for shape in shapes}
    if len(sizes) == 1 and max(size := min(sizes)) <= DEFAULT_SIZE:
        return (*size, channels)
    if sizes:
        notices.info(
            "images are resized to %d pixels a side; see %s", DEFAULT_SIZE, keyword("image_size")
        )
    return (DEFAULT_SIZE, DEFAULT_SIZE, channels)


def _map_in_threads(work: Callable[[str], T], keys: Sequence[str], threaded: bool) -> Iterator[T]:
    """`map`, in threads that last for this call only, so that the rows survive a fork."""
    threads = min(_MAX_THREADS, os.cpu_count() or 1, len(keys)) if threaded else 1
    if threads <= 1:
        yield from map(work, keys)
        return
    step = min(_MAX_CHUNK, -(-len(keys) // (4 * threads)))
    chunks = (keys[start : start + step] for start in range(0, len(keys), step))
    with ThreadPoolExecutor(threads) as pool:
        for results in pool.map(lambda chunk: [work(key) for key in chunk], chunks):
            yield from results
