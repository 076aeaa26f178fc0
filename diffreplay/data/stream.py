"""Tasks as one stream of images."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from diffreplay.config.stream import Stream
from diffreplay.data.image_set import ImageSet
from diffreplay.errors import DiffreplayError
from diffreplay.seeds import derive_seed

UNLABELLED = {0: "any"}


def order_stream(tasks: Sequence[ImageSet], settings: Stream, seed: int) -> tuple[ImageSet, pa.Table]:
    """The images in order of arrival, all with label 0; and apart from them, each one's true label and task."""
    random = np.random.default_rng(derive_seed(seed, "stream"))
    arriving = [_arriving(task, settings, random) for task in tasks]
    numbers = np.repeat(np.arange(1, len(tasks) + 1), [len(task) for task in arriving])
    times = numbers + random.random(len(numbers)) + settings.blur * random.standard_normal(len(numbers))
    order = np.argsort(times, kind="stable")
    if len(order) < settings.points * settings.batch_size:
        raise DiffreplayError(
            f"The stream has {len(order)} images, which is less than one batch (stream.batch_size: "
            f"{settings.batch_size}) for each of stream.points ({settings.points})."
        )
    images = ImageSet.join(arriving).take(order)
    classes = {"classes": json.dumps(list(images.names.items()))}
    truth = pa.table({"label": images.labels, "task": numbers[order]}, metadata=classes)
    return ImageSet(images.pixels, np.zeros_like(images.labels), UNLABELLED), truth


def labelled(stream: ImageSet, truth: pa.Table) -> ImageSet:
    return ImageSet(stream.pixels, truth["label"].to_numpy(), dict(json.loads(truth.schema.metadata[b"classes"])))


def batches_until(point: int, points: int, batches: int) -> int:
    """How many of the batches have arrived when the learner is scored for the `point`-th time."""
    return batches * point // points


def tasks_so_far(tasks: np.ndarray, arrived: int) -> int:
    """A task counts, with all before it, once a tenth of its images have arrived."""
    totals = np.bincount(tasks)
    begun = np.flatnonzero(10 * np.bincount(tasks[:arrived], minlength=len(totals)) >= np.maximum(totals, 1))
    return int(begun.max(initial=1))


def _arriving(task: ImageSet, settings: Stream, random: np.random.Generator) -> ImageSet:
    chosen = []
    for label, name in task.names.items():
        own = random.permutation(task.indices_of(label))[: settings.images_per_class]
        rare = name in (settings.rare_classes or ())
        chosen.append(own[: max(1, round(settings.rare_share * len(own)))] if rare else own)
    return task.take(np.concatenate(chosen))
