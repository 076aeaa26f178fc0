"""Arrays of images that may be larger than memory."""

import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from diffreplay.errors import DiffreplayError

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]

LARGEST_IN_MEMORY, BLOCK_BYTES = 2**27, 2**25


def collected(blocks: Iterable[Pixels]) -> Pixels:
    """The blocks of images as one array. A large one is mapped from a file without a name, which no kill can leave."""
    shape: tuple[int, ...] = (0, 0, 0, 0)
    with tempfile.SpooledTemporaryFile(LARGEST_IN_MEMORY) as file:
        for block in blocks:
            shape = (shape[0] + len(block), *block.shape[1:])
            try:
                file.write(block.tobytes())
                file.flush()
            except OSError as error:
                raise DiffreplayError(
                    f"Cannot put the pixels in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a larger disk."
                ) from None
        if file.tell() > LARGEST_IN_MEMORY:
            return np.asarray(np.memmap(file, np.uint8, "r+", shape=shape))
        file.seek(0)
        return np.frombuffer(bytearray(file.read()), np.uint8).reshape(shape)


def in_blocks(pixels: Pixels, rows: Indices | None = None) -> Iterator[Pixels]:
    """All of the images or those in `rows`, a few megabytes at a time. No images are one empty block."""
    size = max(1, BLOCK_BYTES // max(pixels[:1].nbytes, 1))
    for start in range(0, len(pixels if rows is None else rows) or 1, size):
        yield pixels[start : start + size] if rows is None else pixels[rows[start : start + size]]


def rows_of(pixels: Pixels, rows: Indices) -> Pixels:
    if pixels.nbytes <= LARGEST_IN_MEMORY or np.size(rows) * pixels[0].nbytes <= BLOCK_BYTES:
        return pixels[rows]
    return collected(in_blocks(pixels, np.arange(len(pixels))[rows]))
