"""Many images as one picture."""

import numpy as np
from PIL import Image, ImageDraw

from diffreplay.data.image_set import ImageSet, Pixels, to_picture

GAP = 2
SHEET_SIDE, NAME_WIDTH = 64, 160


def class_grid(images: ImageSet, per_class: int) -> Pixels:
    """One row for each class, in order of arrival: [channels, height, width]."""
    channels, height, width = images.pixels.shape[1:]
    down, across = height + GAP, width + GAP
    grid = np.full((channels, len(images.names) * down - GAP, per_class * across - GAP), 255, np.uint8)
    for row, label in enumerate(images.names):
        for column, index in enumerate(images.indices_of(label)[:per_class]):
            grid[:, row * down :, column * across :][:, :height, :width] = images.pixels[index]
    return grid


def contact_sheet(images: ImageSet) -> Image.Image:
    """The grid, enlarged pixel for pixel, with each row's name beside it."""
    per_class = int(np.bincount(images.labels).max())
    scale, grid = max(SHEET_SIDE // images.shape.height, 1), to_picture(class_grid(images, per_class))
    sheet = Image.new("RGB", (NAME_WIDTH + scale * grid.width, scale * grid.height), "white")
    for row, name in enumerate(images.names.values()):
        middle = scale * (images.shape.height + GAP) * (row + 0.5)
        ImageDraw.Draw(sheet).text((6, middle), " ".join(name.split()), "black", anchor="lm", font_size=14)
    sheet.paste(grid.resize((scale * grid.width, sheet.height), Image.Resampling.NEAREST), (NAME_WIDTH, 0))
    return sheet
