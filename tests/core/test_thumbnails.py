"""The short way for plain PNG files must be invisible."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from demur.errors import ItemError
from demur.items import images
from demur.items.thumbnails import read_plain_png


def png(mode="RGB", **options):
    pixels = np.random.default_rng(0).integers(0, 40, (5, 7, 3), np.uint8).cumsum(1, np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, "PNG", **options)
    return file.getvalue()


def outcome(content):
    try:
        image, has_more_pages = images.read_picture(content)
    except ItemError as error:
        return type(error), str(error).partition(" at 0x")[0]
    return image.mode, image.size, image.tobytes(), has_more_pages


def assert_read_as_by_the_full_reader(content):
    found = outcome(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(images, "read_plain_png", lambda _: None)
        assert found == outcome(content)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_plain_file_takes_the_short_way(mode):
    assert read_plain_png(png(mode)).mode == mode
    assert_read_as_by_the_full_reader(png(mode))


def test_any_other_file_does_not():
    turned = Image.Exif()
    turned[0x0112] = 6
    others = [png("RGBA"), png("P"), png("1"), png(exif=turned), png(transparency=(0, 0, 0))]
    assert [read_plain_png(content) for content in [*others, png() + b"\0", b""]] == [None] * 7


@settings(max_examples=500)
@given(st.integers(0, len(png()) - 1), st.integers(1, 255), st.booleans())
def test_damage_gives_the_same_pixels_or_the_same_error(position, change, cut):
    content = bytearray(png())
    content[position] ^= change
    assert_read_as_by_the_full_reader(bytes(content[:position] if cut else content))


def test_public_files_are_read_alike(shared_data):
    files = list((shared_data / "image_formats").rglob("*.png"))
    assert files
    for path in files:
        assert_read_as_by_the_full_reader(path.read_bytes())
