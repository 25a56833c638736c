"""How images were read for selections and models of the format versions 1 to 3."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ImageOps

from domi_jax.core.data import DomainData
from domi_jax.data.bad_rows import BadRows
from domi_jax.data.images import decoding, depth, folders
from domi_jax.data.images.rows import ImageRows
from domi_jax.data.reading import ReadRequest

HIGH_BYTE = (127.5, 65407.5)  # the range of grey that rounds a value to its high byte


def read_folder(root: Path, request: ReadRequest, version: int) -> DomainData:
    """Read an image folder as that version did: a folder named like a camera was a class.

    Up to version 2, there were labels only if half of the images lay in class folders. Version 1
    also knew no wrapper folders, and no images without a label among those with one.
    """
    root, paths, all_folders = folders.domain_images(root, folders.list_files(root), request)
    classes = all_folders if version == 1 else folders.class_folders(root, all_folders, request)
    if version == 3:
        return folders.labelled_images(root, paths, classes, request)
    labels, domains = folders.labels_of(classes), np.array([parts[0] for parts in classes])
    labelled = bool(np.mean(labels != "") >= 0.5)
    bad = BadRows(str(root), "path", np.array(paths, object))
    if version == 1 or not labelled:
        for row in np.flatnonzero((labels != "") != labelled):
            where = "not in" if labelled else "in"
            bad.add(row, f"the image is {where} a class folder, unlike most")
    data = folders.read_images(root, bad, labels if labelled else None, domains, request)
    return data if version == 1 else folders.without_copies(root, data)


def refused_by_version1(images: ImageRows, thorough: bool) -> np.ndarray:
    """A mask of those with floating-point pixels, or with metadata that Pillow gives up on."""

    def is_refused(file: BinaryIO) -> bool:
        with suppress(Exception), decoding.open_image(file) as image:  # Pillow raises many types
            if thorough:
                ImageOps.exif_transpose(image, in_place=True)
            return image.mode == "F"
        return True

    return np.fromiter(images.each(is_refused, np.arange(len(images))), bool)


def were_cut_to_8_bits(images: ImageRows) -> bool:
    """Whether all its deep images are of the kinds whose low byte was dropped."""

    def kind(file: BinaryIO) -> str:
        with suppress(Exception), decoding.open_image(file) as image:
            if depth.deep_layout(image) not in (None, "RGB;16B", "RGB;16L", "RGB;16N"):
                return "cut"
            return "deep" if depth.is_deep(image) else "plain"
        return "plain"

    return set(images.each(kind, np.arange(len(images)))) - {"plain"} == {"cut"}
