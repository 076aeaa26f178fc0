"""The damaged images of the thesis's Annex C, which teach the reward model what a bad sample looks like."""

import io

import numpy as np
from PIL import Image

from diffreplay.data.image_set import Pixels, from_picture, to_picture
from diffreplay.data.pixel_store import rows_of

JPEG_QUALITY = 6


def damaged_copies(pixels: Pixels, count: int, random: np.random.Generator) -> Pixels:
    """Each is rotated by a random angle, saved as a poor JPEG, and rotated back."""
    copies = rows_of(pixels, random.choice(len(pixels), count, replace=False))
    for copy in copies:
        angle, buffer = int(random.integers(360)), io.BytesIO()
        to_picture(copy).rotate(angle).save(buffer, "JPEG", quality=JPEG_QUALITY)
        copy[:] = from_picture(Image.open(buffer).rotate(-angle))
    return copies
