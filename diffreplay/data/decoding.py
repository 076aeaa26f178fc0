"""Turning an encoded image into its pixels, at the study's size."""

import io
import math
import re
import stat
import struct
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from diffreplay.config.data import ImageShape, Source
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.colours import WHITE_IN_16_BITS, converted, mode_for
from diffreplay.data.image_set import Pixels, from_picture
from diffreplay.data.sources.base import Entry
from diffreplay.data.sources.file_kinds import CAMERA_RAW

# Pillow would otherwise try every decoder it has, some of which start other programs.
FORMATS = ["PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF"]
READS_HEIC = find_spec("pillow_heif") is not None
if READS_HEIC:
    import_module("pillow_heif").register_heif_opener()
    FORMATS.append("HEIF")
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, LookupError, struct.error)
# data.limits.max_pixels takes the place of Pillow's own limit.
Image.MAX_IMAGE_PIXELS = None
# Each conversion copies a picture, so one of more pixels is converted and shrunk in strips of a tenth of this.
MOST_PIXELS_AT_ONCE = 25_000_000
# A picture's edges are taken for background if they differ from it by at most this many grey levels, on average.
_BACKGROUND_TOLERANCE = 8
# Pillow's name for the layout of a file's bytes ends so if they have 16 bits, as in RGB;16B.
_RAW_MODE_OF_16_BITS = re.compile(r";16[BLN]")
# This bit of a TIFF page's NewSubfileType marks a smaller copy of another page.
_PREVIEW_BIT = 1
_DEFAULT_SOURCE = Source()
# A JPEG that is decoded in haste stays so many times larger than wanted.
LEAST_OVERSAMPLING = 4

Frame = tuple[float, float]
"""The shares of an image's height and width that are picture, and no padding."""
_NO_PADDING: Frame = (1, 1)


def open_picture(entry: Entry) -> Image.Image:
    """Open a picture, and read only its header. It raises one of DECODING_ERRORS for what is no picture."""
    if isinstance(entry.content, np.ndarray):
        return Image.fromarray(entry.content)
    if isinstance(entry.content, Image.Image):
        # Whoever opens a picture closes it, and this one is the caller's.
        return entry.content.copy()
    if isinstance(entry.content, bytes):
        return Image.open(io.BytesIO(entry.content), formats=FORMATS)
    # Opening a named pipe would wait for a writer for ever.
    if not stat.S_ISREG(entry.content.stat().st_mode):
        raise OSError("it is no regular file")
    if entry.content.suffix.lower() in CAMERA_RAW:
        raise ValueError("it is a camera's raw file. Export it as JPEG or TIFF")
    return Image.open(entry.content, formats=FORMATS)


def decode(entry: Entry, shape: ImageShape, source: Source = _DEFAULT_SOURCE, is_hasty: bool = False) -> Pixels:
    """Return a picture's pixels: upright, on the background where transparent, and cut or padded to the shape.

    If it `is_hasty`, a large JPEG is decoded at a fraction of its size, which moves a few pixels by a grey level.
    """
    pixels, _ = decode_with_frame(entry, shape, source, is_hasty)
    return pixels


def decode_with_frame(entry: Entry, shape: ImageShape, source: Source, is_hasty: bool = False) -> tuple[Pixels, Frame]:
    """Return the pixels that `decode` does, and how much of them is no padding."""
    if isinstance(entry.content, np.ndarray):
        channels_first = np.atleast_3d(entry.content).transpose(2, 0, 1)
        if channels_first.shape == shape.dimensions:
            return channels_first, _NO_PADDING
    picture = _load_upright(entry, shape, source, is_hasty)
    if source.fit == "crop":
        cropped = ImageOps.fit(picture, (shape.width, shape.height), Image.Resampling.LANCZOS)
        return from_picture(cropped), _NO_PADDING
    return _pad(picture, shape, source.background)


def peak_of_16_bits(entry: Entry, white_level: float | None) -> int | None:
    """Return the highest value in a file of 16 bits.

    It returns None for any other file, and where `white_level` says what is white in this one.
    """
    if isinstance(entry.content, np.ndarray):
        return None
    with open_picture(entry) as picture:
        is_deep_grey = picture.mode.startswith("I")
        if is_deep_grey:
            return None if white_level else int(np.asarray(picture).max())
        is_deep_colour = _RAW_MODE_OF_16_BITS.search(str(getattr(picture, "tile", "")))
        # Of colour, Pillow gives just the upper 8 bits, which cannot be scaled to another white.
        if is_deep_colour and white_level != WHITE_IN_16_BITS:
            upper_byte = max(int(np.asarray(picture.getchannel(band)).max()) for band in range(3))
            return 256 * upper_byte + 255
    return None


def why_unreadable(entry: Entry, error: Exception) -> str:
    """Turn one of DECODING_ERRORS into a line that names the picture and its fault."""
    if isinstance(error, FileNotFoundError):
        return f"{entry.where}: does not exist"
    if not isinstance(error, UnidentifiedImageError):
        return f"{entry.where}: cannot be decoded: {error}"
    if not READS_HEIC and entry.where.lower().endswith((".heic", ".heif")):
        return f"{entry.where}: HEIC needs an extra: pip install 'diffreplay[heic]'"
    return f"{entry.where}: damaged, or none of {', '.join(FORMATS)}"


def _load_upright(entry: Entry, shape: ImageShape, source: Source, is_hasty: bool) -> Image.Image:
    """Load a picture, turned as its EXIF orientation says, and with the shape's channels."""
    try:
        with open_picture(entry) as picture:
            _seek_only_page(picture)
            if is_hasty:
                least_side = LEAST_OVERSAMPLING * shape.side
                picture.draft(None, (least_side, least_side))
            if picture.width * picture.height > MOST_PIXELS_AT_ONCE:
                return ImageOps.exif_transpose(_shrink_in_strips(picture, shape, source))
            return converted(ImageOps.exif_transpose(picture), shape.channels, source)
    except MemoryError:
        # This is none of DECODING_ERRORS: what is skipped must not depend on the memory that happens to be free.
        raise DiffreplayError(f"{entry.where}: there is too little memory to decode it. Make it smaller.") from None


def _seek_only_page(picture: Image.Image) -> None:
    """Turn a TIFF to its one page of full size, and refuse it if it has none or several."""
    if picture.format != "TIFF":
        return
    full_pages = []
    for number, page in enumerate(ImageSequence.Iterator(picture)):
        page_type = page.getexif().get(ExifTags.Base.NewSubfileType, 0)
        if not page_type & _PREVIEW_BIT:
            full_pages.append(number)
    if not full_pages:
        raise ValueError("only its preview can be read, as with a camera's raw file. Export it as JPEG or TIFF")
    if len(full_pages) > 1:
        raise ValueError(f"it has {len(full_pages)} pages. Save each page as a file of its own")
    picture.seek(full_pages[0])


def _shrink_in_strips(picture: Image.Image, shape: ImageShape, source: Source) -> Image.Image:
    """Convert and shrink a huge picture strip by strip, and keep its EXIF orientation."""
    picture.load()
    width, height = picture.size
    # It stays so much larger than wanted that the resizing which follows decides how it looks.
    least_side = 8 * max(shape.width, shape.height)
    factor = max(1, min(width, height) // least_side)
    pixels_per_strip = MOST_PIXELS_AT_ONCE // 10
    strip_height = factor * max(1, pixels_per_strip // (width * factor))

    small = Image.new(mode_for(shape.channels), (math.ceil(width / factor), math.ceil(height / factor)))
    for top in range(0, height, strip_height):
        bottom = min(top + strip_height, height)
        strip = converted(picture.crop((0, top, width, bottom)), shape.channels, source)
        small.paste(strip.reduce(factor), (0, top // factor))
    small.getexif()[ExifTags.Base.Orientation] = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return small


def _pad(picture: Image.Image, shape: ImageShape, background: str) -> tuple[Pixels, Frame]:
    """Scale a whole picture into the shape, and fill the rest with the background."""
    # ImageOps.pad alone would scale a thin strip to no pixels at all.
    scale = min(shape.width / picture.width, shape.height / picture.height)
    width = max(1, round(scale * picture.width))
    height = max(1, round(scale * picture.height))
    scaled = picture.resize((width, height), Image.Resampling.LANCZOS)
    pixels = from_picture(ImageOps.pad(scaled, (shape.width, shape.height), color=background))

    unpadded = from_picture(scaled)
    is_padded_above_and_below = height < shape.height
    edges = unpadded[:, [0, -1], :] if is_padded_above_and_below else unpadded[:, :, [0, -1]]
    background_pixel = from_picture(Image.new(scaled.mode, (1, 1), background))
    # Around a product on that very background, the padding is just more of the picture.
    if np.abs(edges.astype(int) - background_pixel).mean() <= _BACKGROUND_TOLERANCE:
        return pixels, _NO_PADDING
    return pixels, (height / shape.height, width / shape.width)
