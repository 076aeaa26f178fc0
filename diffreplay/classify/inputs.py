"""The forms in which a picture may be given to a classifier."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from diffreplay.core.errors import DiffreplayError
from diffreplay.data.reading import UnreadablePicture
from diffreplay.data.sources.base import Entry

Picture = str | os.PathLike[str] | bytes | bytearray | io.IOBase | Image.Image | np.ndarray
_FORMS = "A picture is a path, the bytes of a file, an open binary file, a Pillow image or a numpy array."


def as_pictures(given: Any) -> Iterable[Picture]:
    """Tell one picture from several. An array of four axes is several."""
    if isinstance(given, np.ndarray):
        return given if given.ndim == 4 else [given]
    is_one = isinstance(given, str | bytes | bytearray | io.IOBase) or not isinstance(given, Iterable)
    return [given] if is_one else given


def entry_of(number: int, picture: Picture) -> Entry:
    """Wrap the picture that has this place in a request, counted from 1."""
    where = f"picture {number}"
    if isinstance(picture, str | os.PathLike):
        path = Path(picture).expanduser()
        return Entry(path.name, "", "test", path)
    if isinstance(picture, bytes | bytearray):
        return Entry(where, "", "test", bytes(picture))
    if isinstance(picture, io.IOBase) and not isinstance(picture, io.TextIOBase):
        return Entry(where, "", "test", picture.read())
    if isinstance(picture, Image.Image):
        return Entry(where, "", "test", picture)
    if isinstance(picture, np.ndarray):
        return Entry(where, "", "test", _as_image(picture, where))
    raise DiffreplayError(f"{where} is of the type {type(picture).__name__}. {_FORMS}")


def _as_image(array: np.ndarray, where: str) -> Image.Image:
    # Floats could run up to 1 or to 255, and a wrong guess would give a wrong answer in silence.
    if array.dtype != np.uint8:
        raise UnreadablePicture(f"{where}: an array must hold uint8, from 0 to 255, and this one holds {array.dtype}")
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    has_channels_last = array.ndim == 3 and array.shape[2] in (3, 4)
    if not (array.ndim == 2 or has_channels_last) or not array.size:
        raise UnreadablePicture(
            f"{where}: an array must be [height, width] or [height, width, RGB], and this one is {list(array.shape)}"
        )
    return Image.fromarray(array)
