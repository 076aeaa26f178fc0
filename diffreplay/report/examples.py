"""Making examples.parquet, the report's small grids. Each shows the first images of its rows, never a selection."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from diffreplay.config.study import Study
from diffreplay.data.grids import class_grid
from diffreplay.data.image_files import read_images
from diffreplay.data.image_set import ImageSet, from_picture, png_bytes, to_picture
from diffreplay.data.stream import labelled
from diffreplay.report.lineage import EVALUATION_STAGES, memory_name, of_stage, output_table, owner, stream_truth
from diffreplay.report.names import FLOOR, is_swept, unswept
from diffreplay.storage.records import Record

IMAGES_PER_CLASS = 5
IMAGES_OF_A_MEMORY = 16
MOST_ROWS = 24
LONGEST_SIDE_PIXELS = 128


class _Example(NamedTuple):
    """A set of images that gets a grid."""

    strategy: str
    after_task: int
    kind: str
    images: ImageSet


def examples_table(records: list[Record], study: Study, hidden: Collection[str] = ()) -> pa.Table:
    """Make a grid for each strategy, task and kind of image, and one for what each memory holds in the end.

    They come from each strategy's first seed. Of a sweep's points, only the last samples are shown. The classes in
    `hidden` are left out.
    """
    rows = []
    for example in _examples(records, study):
        per_row = IMAGES_OF_A_MEMORY if example.kind == "memory" else IMAGES_PER_CLASS
        thumbnails = _thumbnails(example.images, per_row, hidden)
        if not thumbnails.names:
            continue
        rows.append(
            {
                "strategy": example.strategy,
                "after_task": example.after_task,
                "kind": example.kind,
                "classes": list(thumbnails.names.values()),
                "png": png_bytes(class_grid(thumbnails, per_row)),
            }
        )
    return pa.Table.from_pylist(rows)


def _examples(records: list[Record], study: Study) -> Iterator[_Example]:
    last_tasks = {owner(record): record["settings"]["task"] for record in of_stage(records, *EVALUATION_STAGES)}
    shown_memories = set()
    for record in records:
        if record["stage"] == "evaluate_real":
            yield from _real_examples(record, study)
        elif record["stage"] in EVALUATION_STAGES:
            yield from _generated_examples(record, study, last_tasks[owner(record)])
        elif _fills_an_unswept_memory(record) and memory_name(record) not in shown_memories:
            shown_memories.add(memory_name(record))
            yield _Example(memory_name(record), 0, "memory", _memory_contents(record, records))


def _real_examples(record: Record, study: Study) -> Iterator[_Example]:
    # A floor has a seed only where each seed has its own order of classes.
    shown_seed = study.all_seeds[0] if study.data.has_several_orders else None
    if owner(record) == FLOOR and record["settings"].get("seed") == shown_seed:
        last_task = len(record["inputs"]["train"])
        yield _Example(FLOOR, last_task, "samples", read_images(Path(record["outputs"]["samples"])))


def _generated_examples(record: Record, study: Study, last_task: int) -> Iterator[_Example]:
    name = owner(record)
    task = record["settings"]["task"]
    if not record["inputs"]["model"] or record["settings"]["seed"] != study.seeds_of(unswept(name))[0]:
        return
    if not is_swept(name) or task == last_task:
        yield _Example(name, task, "samples", read_images(Path(record["outputs"]["samples"])))
    if not is_swept(name):
        for replay in record["inputs"].get("replay", ()):
            # A replay set of latents has been decoded into a file of pictures.
            pictures = record["outputs"].get("replayed", replay)
            yield _Example(name, task, "replay", read_images(Path(pictures)))


def _fills_an_unswept_memory(record: Record) -> bool:
    return record["stage"] == "fill_memory" and record["settings"]["kind"] != "none" and not is_swept(owner(record))


def _memory_contents(record: Record, records: list[Record]) -> ImageSet:
    """Read what a memory holds in the end, under the true classes, which no memory saw."""
    stream = read_images(Path(record["inputs"]["stream"][0]))
    stream = labelled(stream, stream_truth(record, records))
    is_held = output_table(record, "timeline")["cluster"].to_numpy() >= 0
    return replace(stream.take(np.flatnonzero(is_held)), names=stream.names)


def held_table(records: list[Record]) -> pa.Table:
    """Count the images of each class that each memory holds in the end, for its first seed."""
    first_records: dict[str, Record] = {}
    for record in filter(_fills_an_unswept_memory, records):
        first_records.setdefault(memory_name(record), record)
    rows = []
    for memory, record in first_records.items():
        held = _memory_contents(record, records)
        for label, name in held.names.items():
            rows.append({"memory": memory, "class": name, "images": len(held.indices_of(label))})
    return pa.Table.from_pylist(rows, pa.schema({"memory": pa.string(), "class": pa.string(), "images": pa.int64()}))


def _thumbnails(images: ImageSet, per_row: int, hidden: Collection[str]) -> ImageSet:
    visible = [(label, name) for label, name in images.names.items() if name not in hidden]
    names = dict(visible[:MOST_ROWS])
    first_images = images.first(dict.fromkeys(names, per_row))

    channels, full_height, full_width = images.shape.dimensions
    scale = min(LONGEST_SIDE_PIXELS / max(full_height, full_width), 1)
    height = round(full_height * scale)
    width = round(full_width * scale)
    shrunk = [from_picture(to_picture(image).resize((width, height))) for image in first_images.pixels]
    pixels = np.array(shrunk, np.uint8).reshape(-1, channels, height, width)
    return ImageSet(pixels, first_images.labels, names)
