"""An image file's metadata. Damage to it must not make the pixels unreadable."""

from PIL import ExifTags, Image

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
_JPEG_SCAN, _JPEG_FIRST_APPLICATION, _JPEG_ADOBE = 0xDA, 0xE0, 0xEE
# By EXIF's orientation, what makes the image upright.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def orientation(image: Image.Image) -> int:
    """EXIF's number for it. Pillow's `exif_transpose` also rewrites other tags, and can fail."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # a damaged block raises whatever its bytes lead to
        return 1


def without_metadata(content: bytes) -> bytes:
    """A PNG or JPEG without its text, profiles and makers' notes. The orientation stays."""
    return _bare_png(content) if content.startswith(_PNG) else _bare_jpeg(content)


def _bare_png(content: bytes) -> bytes:
    chunks, start = [_PNG], len(_PNG)
    while start < len(content):  # a chunk is its length, its type, its data and a checksum
        stop = start + 12 + int.from_bytes(content[start : start + 4])
        if content[start + 4 : start + 8] in _PNG_KEPT:
            chunks.append(content[start:stop])
        start = stop
    return b"".join(chunks)


def _bare_jpeg(content: bytes) -> bytes:
    segments, start = [content[:2]], 2
    # Up to the scan, which holds the pixels, a segment is 0xFF, a marker, its length and its data.
    while start + 1 < len(content) and content[start] == 0xFF and content[start + 1] != _JPEG_SCAN:
        stop = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        marker, is_exif = content[start + 1], content.startswith(b"Exif\0\0", start + 4)
        if marker < _JPEG_FIRST_APPLICATION or marker == _JPEG_ADOBE or is_exif:
            segments.append(content[start:stop])
        start = stop
    return b"".join(segments) + content[start:]
