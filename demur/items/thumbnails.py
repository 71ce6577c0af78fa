"""A short way through Pillow for small, plain PNG files.

Opening a thumbnail costs Pillow more than decoding it. A file that holds pixels and nothing else
needs no opening: its data goes straight to the decoder that `Image.open` would reach.
"""

import struct
import zlib

from PIL import Image

# The signature, the header chunk, and the length and name of the chunk after it.
_START = struct.Struct(">16sII5sII4s")
_SIGNATURE_AND_IHDR = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_CHECKED_BY_CRC = slice(12, 29)
# 8 bits a sample, grey or colour, and not interlaced.
_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB"}
_CRC_BYTES = 4
_END = b"\0\0\0\0IEND\xaeB`\x82"
# Above this, opening is a small part of the work.
_MOST_PIXELS = 256 * 256


def read_plain_png(content: bytes) -> Image.Image | None:
    """None for any other file, and for a damaged one: the full reader says what is wrong."""
    if len(content) < _START.size or not content.startswith(_SIGNATURE_AND_IHDR):
        return None
    _, width, height, kind, crc, length, chunk = _START.unpack_from(content)
    end = _START.size + length
    is_plain = (
        kind in _MODES
        and chunk == b"IDAT"
        and content[end + _CRC_BYTES :] == _END
        and 0 < width * height <= _MOST_PIXELS
        and crc == zlib.crc32(content[_CHECKED_BY_CRC])
    )
    if not is_plain:
        return None
    mode = _MODES[kind]
    try:
        return Image.frombytes(mode, (width, height), content[_START.size : end], "zip", mode)
    except ValueError:
        return None
