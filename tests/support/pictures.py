"""Pictures whose way up can be told, and the files that hold them."""

import io

import numpy as np
from PIL import Image

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)


def quadrants(width=96, height=64):
    corners = Image.fromarray(np.array([[RED, GREEN], [BLUE, YELLOW]], np.uint8))
    return corners.resize((width, height), Image.Resampling.NEAREST)


def saved(image, file_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def tinted(channel, rng, size=(12, 10)):
    """Noise in which one colour channel is the brightest."""
    pixels = rng.integers(0, 100, (size[1], size[0], 3), np.uint8)
    pixels[..., channel] += 120
    return Image.fromarray(pixels)


def write_classes(root, count=20, names=("a-red", "b-green", "c-blue"), seed=0, size=(12, 10)):
    """A folder for each class, whose position is the channel that is brightest."""
    rng = np.random.default_rng(seed)
    for channel, name in enumerate(names):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            tinted(channel, rng, size).save(root / name / f"{number}.png")
    return root
