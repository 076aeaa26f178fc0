"""From an encoded image to the pixels that a viewer would show, at the study's size."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from diffreplay.config.data import ImageShape
from diffreplay.data.image_set import Pixels, from_picture
from diffreplay.data.sources.base import Entry

# Pillow would otherwise try every decoder it has, some of which start other programs.
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError)

# data.limits.max_pixels takes the place of Pillow's own limit.
Image.MAX_IMAGE_PIXELS = None


def open_picture(entry: Entry) -> Image.Image:
    """Reads the header only."""
    if isinstance(entry.content, np.ndarray):
        return Image.fromarray(entry.content)
    return Image.open(entry.content if isinstance(entry.content, Path) else io.BytesIO(entry.content), formats=FORMATS)


def decode(entry: Entry, shape: ImageShape) -> Pixels:
    """Upright, on white where transparent, cropped to the central square and resized."""
    with open_picture(entry) as encoded:
        picture = _eight_bit(ImageOps.exif_transpose(encoded))
    picture = _on_white(_in_srgb(picture)).convert("L" if shape.channels == 1 else "RGB")
    return from_picture(ImageOps.fit(picture, (shape.size, shape.size), Image.Resampling.LANCZOS))


def _eight_bit(picture: Image.Image) -> Image.Image:
    # Pillow's own conversion clips these modes at 255 instead of scaling them.
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.asarray(picture)
    white = 1 if picture.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"its values lie outside 0 to {white}, so its brightness is ambiguous; save it with 8 or 16 bits"
        )
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _in_srgb(picture: Image.Image) -> Image.Image:
    if picture.mode in ("RGB", "CMYK") and (embedded := picture.info.get("icc_profile")):
        # A viewer, too, ignores a profile that it cannot use.
        with suppress(OSError, ImageCms.PyCMSError):
            profile = ImageCms.ImageCmsProfile(io.BytesIO(embedded))
            if "sRGB" not in ImageCms.getProfileDescription(profile):
                srgb = ImageCms.createProfile("sRGB")
                return ImageCms.profileToProfile(picture, profile, srgb, outputMode="RGB") or picture
    return picture


def _on_white(picture: Image.Image) -> Image.Image:
    if not picture.has_transparency_data:
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
