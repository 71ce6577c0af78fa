"""A short way through Pillow for small, plain PNG files.

Opening a thumbnail costs Pillow more than decoding it. A file that holds pixels and nothing else
needs no opening: its data goes straight to the decoder that `Image.open` would reach.
"""

import math
import struct
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from demur.items.base import Item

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
# A taller picture would get fresh pages from the system for each of its copies.
_PIXELS_TOGETHER = 32 * 1024
_LEAST_TOGETHER = 3


def read_plain_png(content: bytes) -> Image.Image | None:
    """None for any other file, and for a damaged one: the full reader says what is wrong."""
    plain = _plain(content)
    return plain and _decode(*plain)


def read_plain_pngs(
    items: Sequence[Item], mode: str, size: tuple[int, int]
) -> dict[int, NDArray[np.uint8]]:
    """The pixels of the plain files that have this mode and size, by their indices, unless few.

    Even a call of the decoder costs as much as its work, so they go through it as one tall picture.
    """
    found = {
        index: plain[2]
        for index, item in enumerate(items)
        if isinstance(item, bytes) and (plain := _plain(item)) and plain[:2] == (mode, size)
    }
    if len(found) < _LEAST_TOGETHER:
        return {}
    indices, step = list(found), max(1, _PIXELS_TOGETHER // math.prod(size))
    pixels: dict[int, NDArray[np.uint8]] = {}
    for start in range(0, len(indices), step):
        pixels |= _decode_stacked(mode, size, {at: found[at] for at in indices[start:][:step]})
    return pixels


def _decode_stacked(
    mode: str, size: tuple[int, int], compressed: dict[int, bytes]
) -> dict[int, NDArray[np.uint8]]:
    width, height = size
    row_bytes = 1 + width * len(mode)  # Each row starts with its filter.
    inflated = {}
    for index, data in compressed.items():
        try:
            rows = zlib.decompressobj().decompress(data, height * row_bytes + 1)
        except zlib.error:
            continue
        if len(rows) == height * row_bytes:
            inflated[index] = rows
    # Filters refer to the row above, and above a picture's first row all is black.
    stacked = bytes(row_bytes).join([b"", *inflated.values()])
    tall_size = (width, len(inflated) * (1 + height))
    if not inflated or not (tall := _decode(mode, tall_size, zlib.compress(stacked, 0))):
        return {}
    pixels = np.frombuffer(tall.tobytes(), np.uint8).reshape(-1, 1 + height, width, len(mode))
    return dict(zip(inflated, pixels[:, 1:], strict=True))


def _plain(content: bytes) -> tuple[str, tuple[int, int], bytes] | None:
    """The mode, the size and the compressed rows."""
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
    return (_MODES[kind], (width, height), content[_START.size : end]) if is_plain else None


def _decode(mode: str, size: tuple[int, int], compressed: bytes) -> Image.Image | None:
    try:
        return Image.frombytes(mode, size, compressed, "zip", mode)
    except ValueError:
        return None
