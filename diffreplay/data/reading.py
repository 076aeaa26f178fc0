"""Reading one picture, and the faults for which it is refused. Learning and classifying both judge by these."""

from collections.abc import Sequence
from pathlib import Path

from diffreplay.config.data import ImageShape, Limits, Source
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.decoding import DECODING_ERRORS, decode, open_picture, peak_of_16_bits, why_unreadable
from diffreplay.data.image_set import Pixels
from diffreplay.data.sources.base import Entry

# Cameras and scanners write 10 to 14 bits into files of 16.
MOST_CAMERA_BITS = 14
VANISHES = (
    "would be one plain colour, as its shape has the colour that shows through its transparency. Set data.background "
    "to another, such as black or grey"
)


class UnreadablePicture(DiffreplayError):
    """A picture cannot be used. The text names the picture and its fault."""


def read_picture(entry: Entry, shape: ImageShape, source: Source, limits: Limits, is_hasty: bool = False) -> Pixels:
    """Return the pixels that a model would learn from, or raise UnreadablePicture."""
    try:
        excess = why_too_large(entry, limits)
        if excess:
            raise UnreadablePicture(excess)
        pixels = decode(entry, shape, source, is_hasty)
        peak = peak_of_16_bits(entry, source.white_level)
    except DECODING_ERRORS as error:
        raise UnreadablePicture(why_unreadable(entry, error)) from None
    if peak is not None and is_too_dark(peak):
        raise UnreadablePicture(f"{entry.where}: its 16 bits {why_too_dark([peak])}")
    if vanishes(entry, pixels, shape, source):
        raise UnreadablePicture(f"{entry.where}: {VANISHES}")
    return pixels


def why_too_large(entry: Entry, limits: Limits) -> str | None:
    """Name the limit that a picture passes, if any. Only its header is read."""
    if not isinstance(entry.content, Path | bytes):
        return None
    size = entry.content.stat().st_size if isinstance(entry.content, Path) else len(entry.content)
    if size > limits.max_file_bytes:
        return f"{entry.where}: {size:,} bytes pass the limit of {limits.max_file_bytes:,} (data.limits.max_file_bytes)"
    with open_picture(entry) as picture:
        width, height = picture.size
    if width * height > limits.max_pixels:
        limit = f"{limits.max_pixels:,} (data.limits.max_pixels)"
        return f"{entry.where}: {width} x {height} pixels pass the limit of {limit}"
    return None


def is_too_dark(peak: float) -> bool:
    """Say whether a file of 16 bits with this highest value seems to use only its low bits."""
    return peak < 2**MOST_CAMERA_BITS


def why_too_dark(peaks: Sequence[int]) -> str:
    """Return the end of a sentence about files of 16 bits that have these highest values."""
    bits = max(max(peaks).bit_length(), 1)
    return (
        f"use only {bits}, and would be read nearly black. Set data.white_level to the value that is white, such as "
        f"{2**bits - 1}, or to 65535 if the darkness is meant. It scales only grey files: save those in colour with "
        "8 bits"
    )


def is_plain(pixels: Pixels) -> bool:
    """Say whether all pixels have one colour."""
    first_pixel = pixels[:, :1, :1]
    return bool((pixels == first_pixel).all())


def vanishes(entry: Entry, pixels: Pixels, shape: ImageShape, source: Source) -> bool:
    """Say whether a picture is plain only because of the background, as a white icon is on white."""
    if not is_plain(pixels):
        return False
    contrast = "black" if pixels.mean() > 127 else "white"
    # Padding would show on the other background, and is no shape.
    on_contrast = source.model_copy(update={"background": contrast, "fit": "crop"})
    return not is_plain(decode(entry, shape, on_contrast))
