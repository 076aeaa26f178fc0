"""Labelled images, in memory or mapped from disk, and their parquet files in the Hugging Face layout."""

import io
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from diffreplay.config.data import ImageShape
from diffreplay.data.tables import reading_table, write_tables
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


_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_ROWS_PER_READ = 128


@dataclass(frozen=True)
class ImageSet:
    pixels: Pixels
    """[images, channels, side, side]"""
    labels: Indices
    names: Mapping[int, str]
    """The name of each label, in the order in which the classes arrived."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def shape(self) -> ImageShape:
        return ImageShape(channels=self.pixels.shape[1], size=self.pixels.shape[2])

    def take(self, indices: Indices) -> "ImageSet":
        return ImageSet(rows_of(self.pixels, indices), self.labels[indices], self.names)

    def indices_of(self, label: int) -> Indices:
        return np.flatnonzero(self.labels == label)

    def shares_beside(self, earlier: Mapping[int, int | None]) -> dict[int, float]:
        """For each class that has been taught before, the share of all its images that these are: half, if unknown."""
        counts = {label: len(self.indices_of(label)) for label in self.names if label in earlier}
        return {label: count / (count + (earlier[label] or count)) for label, count in counts.items()}

    def first(self, counts: Mapping[int, int]) -> "ImageSet":
        """The first `counts[label]` images of each class, or as many as there are."""
        return self.take(np.concatenate([self.indices_of(label)[:count] for label, count in counts.items()]))

    @staticmethod
    def join(sets: Sequence["ImageSet"]) -> "ImageSet":
        return ImageSet(
            collected(block for each in sets for block in in_blocks(each.pixels)),
            np.concatenate([each.labels for each in sets]),
            {label: name for each in sets for label, name in each.names.items()},
        )


def to_picture(pixels: Pixels) -> Image.Image:
    """[channels, height, width] as a Pillow image."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def from_picture(picture: Image.Image) -> Pixels:
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def png_bytes(pixels: Pixels) -> bytes:
    buffer = io.BytesIO()
    to_picture(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def write_images(path: Path, images: ImageSet, drawn_from: int | None = None) -> None:
    """`drawn_from` makes it a store of real images, and is the number that they were chosen among."""
    names = [images.names.get(label, f"unused label {label}") for label in range(max(images.names) + 1)]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}
    metadata = {
        "huggingface": json.dumps({"info": {"features": features}}),
        "classes": json.dumps(list(images.names.items())),
        "drawn_from": str(drawn_from or len(images)),
        "is_store": json.dumps(drawn_from is not None),
        "pixel_bytes": str(images.pixels.nbytes),
    }
    schema = pa.schema({"image": _IMAGE, "label": pa.from_numpy_dtype(images.labels.dtype)}, metadata)

    def parts(done: int = 0) -> Iterator[pa.Table]:
        for block in in_blocks(images.pixels):
            encoded = [{"bytes": png_bytes(pixels)} for pixels in block]
            yield pa.table([encoded, images.labels[done : (done := done + len(block))]], schema=schema)

    write_tables(path, schema, parts())


def read_images(*paths: Path) -> ImageSet:
    """The images of these files, one after another."""
    pixels, labels = collected(block for path in paths for block in _decoded(path)), []
    for path in paths:
        with reading_table(path) as file:
            labels.append(file.read(["label"])[0].to_numpy())
    return ImageSet(pixels, np.concatenate(labels), {k: v for path in paths for k, v in read_class_names(path).items()})


def read_class_names(path: Path) -> dict[int, str]:
    return dict(json.loads(pq.read_schema(path).metadata[b"classes"]))


def drawn_from(path: Path) -> int:
    return int(pq.read_schema(path).metadata[b"drawn_from"])


def is_store(path: Path) -> bool:
    return pq.read_schema(path).metadata.get(b"is_store") == b"true"


def pixel_bytes(path: Path) -> int:
    return int(pq.read_schema(path).metadata[b"pixel_bytes"])


def _decoded(path: Path) -> Iterator[Pixels]:
    with reading_table(path) as file:
        for batch in file.iter_batches(_ROWS_PER_READ, columns=["image"], use_threads=False):
            encoded = batch[0].field("bytes").to_pylist()
            yield np.stack([from_picture(Image.open(io.BytesIO(png), formats=["PNG"])) for png in encoded])
