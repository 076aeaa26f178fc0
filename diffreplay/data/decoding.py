"""From an encoded image to its pixels, at the study's size."""

import io
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from diffreplay.config.data import ImageShape, Source
from diffreplay.data.image_set import Pixels, from_picture
from diffreplay.data.sources.base import Entry

READS_HEIC = find_spec("pillow_heif") is not None
if READS_HEIC:
    import_module("pillow_heif").register_heif_opener()
# Pillow would otherwise try every decoder it has, some of which start other programs.
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", *["HEIF"][:READS_HEIC])
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError)
# data.limits.max_pixels takes the place of Pillow's own limit.
Image.MAX_IMAGE_PIXELS = None


def open_picture(entry: Entry) -> Image.Image:
    """Reads the header only."""
    if isinstance(entry.content, np.ndarray):
        return Image.fromarray(entry.content)
    return Image.open(entry.content if isinstance(entry.content, Path) else io.BytesIO(entry.content), formats=FORMATS)


def decode(entry: Entry, shape: ImageShape, source: Source = Source()) -> Pixels:  # noqa: B008 (it is frozen)
    """Upright, on the background where transparent, made square and resized."""
    array = np.atleast_3d(entry.content).transpose(2, 0, 1) if isinstance(entry.content, np.ndarray) else None
    if array is not None and array.shape == shape.dimensions:
        return array
    with open_picture(entry) as encoded:
        picture = _eight_bit(ImageOps.exif_transpose(encoded), source.white_level)
    picture = _flattened(_in_srgb(picture), source.background).convert("L" if shape.channels == 1 else "RGB")
    if source.fit == "pad":
        # Not ImageOps.pad alone, which would scale a thin strip to no pixels at all.
        size = [max(1, round(shape.size * side / max(picture.size))) for side in picture.size]
        small = picture.resize((size[0], size[1]), Image.Resampling.LANCZOS)
        return from_picture(ImageOps.pad(small, (shape.size, shape.size), color=source.background))
    return from_picture(ImageOps.fit(picture, (shape.size, shape.size), Image.Resampling.LANCZOS))


def why_unreadable(entry: Entry, error: Exception) -> str:
    if not isinstance(error, UnidentifiedImageError):
        return f"{entry.where}: cannot be decoded: {error}"
    if not READS_HEIC and entry.where.lower().endswith((".heic", ".heif")):
        return f"{entry.where}: HEIC needs an extra: pip install 'diffreplay[heic]'"
    return f"{entry.where}: damaged, or none of {', '.join(FORMATS)}"


def _eight_bit(picture: Image.Image, white_level: float | None) -> Image.Image:
    # Pillow's own conversion clips these modes at 255 instead of scaling them.
    if not picture.mode.startswith(("I", "F")):
        return picture
    values, white = np.asarray(picture), white_level or (1 if picture.mode == "F" else 65535)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(
            f"its values, {values.min()} to {values.max()}, must lie from 0 to {white:g} (data.white_level)"
        )
    grey = Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return grey


def _in_srgb(picture: Image.Image) -> Image.Image:
    if picture.mode in ("RGB", "RGBA", "P", "CMYK") and (embedded := picture.info.get("icc_profile")):
        # A viewer, too, ignores a profile that it cannot use.
        with suppress(OSError, ImageCms.PyCMSError):
            profile, srgb = ImageCms.ImageCmsProfile(io.BytesIO(embedded)), ImageCms.createProfile("sRGB")
            if "sRGB" not in ImageCms.getProfileDescription(profile):
                mode = "RGBA" if picture.has_transparency_data else "RGB"
                colours = picture if picture.mode == "CMYK" else picture.convert(mode)
                return ImageCms.profileToProfile(colours, profile, srgb, outputMode=mode) or picture
    return picture


def _flattened(picture: Image.Image, background: str) -> Image.Image:
    if not picture.has_transparency_data:
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, background), picture.convert("RGBA"))
