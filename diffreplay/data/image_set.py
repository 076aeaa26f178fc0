"""Labelled images, and their parquet files in the Hugging Face layout."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image

from diffreplay.config.data import ImageShape
from diffreplay.data.tables import read_table, write_table

Pixels = NDArray[np.uint8]
Indices = NDArray[np.int64]

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_ROWS_PER_CHUNK = 2048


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
        return ImageSet(self.pixels[indices], self.labels[indices], self.names)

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
            np.concatenate([each.pixels for each in sets]),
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
    # In chunks, because one Arrow array of bytes ends at 2 GB.
    chunks = [
        pa.array([{"bytes": png_bytes(pixels)} for pixels in images.pixels[start : start + _ROWS_PER_CHUNK]], _IMAGE)
        for start in range(0, len(images), _ROWS_PER_CHUNK)
    ]
    table = pa.table({"image": pa.chunked_array(chunks, _IMAGE), "label": images.labels})
    names = [images.names.get(label, f"unused label {label}") for label in range(max(images.names) + 1)]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}
    metadata = {
        "huggingface": json.dumps({"info": {"features": features}}),
        "classes": json.dumps(list(images.names.items())),
        "drawn_from": str(drawn_from or len(images)),
        "is_store": json.dumps(drawn_from is not None),
        "pixel_bytes": str(images.pixels.nbytes),
    }
    write_table(path, table.replace_schema_metadata(metadata))


def read_images(*paths: Path) -> ImageSet:
    """The images of these files, one after another."""
    sets = [_read_one(path) for path in paths]
    return sets[0] if len(sets) == 1 else ImageSet.join(sets)


def read_class_names(path: Path) -> dict[int, str]:
    return dict(json.loads(pq.read_schema(path).metadata[b"classes"]))


def drawn_from(path: Path) -> int:
    return int(pq.read_schema(path).metadata[b"drawn_from"])


def is_store(path: Path) -> bool:
    return pq.read_schema(path).metadata.get(b"is_store") == b"true"


def pixel_bytes(path: Path) -> int:
    return int(pq.read_schema(path).metadata[b"pixel_bytes"])


def _read_one(path: Path) -> ImageSet:
    table = read_table(path)
    encoded = table["image"].flatten()[0]
    pixels = [from_picture(Image.open(io.BytesIO(png.as_py()), formats=["PNG"])) for png in encoded]
    stacked = np.ascontiguousarray(np.stack(pixels)) if pixels else np.empty((0, 0, 0, 0), np.uint8)
    return ImageSet(stacked, table["label"].to_numpy().copy(), read_class_names(path))
