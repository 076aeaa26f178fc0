"""Small grids of images for the report."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from diffreplay.data.grids import class_grid
from diffreplay.data.image_set import ImageSet, from_picture, png_bytes, read_images, to_picture
from diffreplay.summary.lineage import Record

PER_CLASS, MOST_CLASSES, LARGEST_SIDE = 5, 24, 64


def examples_table(records: list[Record], seed: int) -> pa.Table:
    """The first images of each class, never a selection: one grid for each strategy, task and kind of image."""
    rows = []
    for strategy, task, kind, path in _image_files(records, seed):
        images = _thumbnails(read_images(Path(path)))
        grid = {"classes": list(images.names.values()), "png": png_bytes(class_grid(images, PER_CLASS))}
        rows.append({"strategy": strategy, "after_task": task, "kind": kind, **grid})
    return pa.Table.from_pylist(rows)


def _image_files(records: list[Record], seed: int) -> Iterator[tuple[str, int, str, str]]:
    for record in records:
        settings = record["settings"]
        if record["stage"] == "evaluate_real":
            yield "real", len(record["inputs"]["train"]), "samples", record["outputs"]["samples"]
        elif record["stage"] == "evaluate" and settings["seed"] == seed:
            yield settings["strategy"], settings["task"], "samples", record["outputs"]["samples"]
            for path in record["inputs"]["replay"]:
                yield settings["strategy"], settings["task"], "replay", path


def _thumbnails(images: ImageSet) -> ImageSet:
    names = dict(list(images.names.items())[:MOST_CLASSES])
    first = images.first(dict.fromkeys(names, PER_CLASS))
    side = min(first.pixels.shape[-1], LARGEST_SIDE)
    return ImageSet(
        np.stack([from_picture(to_picture(each).resize((side, side))) for each in first.pixels]), first.labels, names
    )
