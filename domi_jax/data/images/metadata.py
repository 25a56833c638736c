"""What an image file says about itself, none of which may make its pixels unreadable."""

from PIL import ExifTags, Image

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"eXIf", b"IDAT", b"IEND")
_JPEG_SCAN, _JPEG_ADOBE = 0xDA, 0xEE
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
    """EXIF's number for it. Pillow's own transpose also rewrites the other tags, which can fail."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # a damaged block raises whatever its bytes lead to
        return 1


def without_metadata(content: bytes) -> bytes:
    """A PNG or JPEG without its text, profiles and makers' notes. The orientation stays."""
    if content.startswith(_PNG):
        kept, at = [_PNG], len(_PNG)
        while at < len(content):
            stop = at + 12 + int.from_bytes(content[at : at + 4])
            kept.append(content[at:stop] if content[at + 4 : at + 8] in _PNG_KEPT else b"")
            at = stop
        return b"".join(kept)
    kept, at = [content[:2]], 2
    while content[at : at + 1] == b"\xff" and content[at + 1 : at + 2] not in (
        b"",
        bytes([_JPEG_SCAN]),
    ):
        stop = at + 2 + int.from_bytes(content[at + 2 : at + 4])
        marker, is_exif = content[at + 1], content.startswith(b"Exif\0\0", at + 4)
        kept.append(content[at:stop] if marker < 0xE0 or marker == _JPEG_ADOBE or is_exif else b"")
        at = stop
    return b"".join(kept) + content[at:]
