"""Where a stream's learner meets the judge. Unlike the learner and the memory, this knows the labels and the tasks."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from diffreplay.config.stages import EvaluateStream
from diffreplay.config.stream import CLASSIFIERS
from diffreplay.data.image_set import ImageSet, read_images
from diffreplay.data.stream import batches_until, labelled, tasks_so_far
from diffreplay.data.tables import read_table
from diffreplay.memory.online.base import Timeline
from diffreplay.metrics.neighbours import nearest_pixel_distance
from diffreplay.metrics.observing import Observer
from diffreplay.metrics.reference import Reference
from diffreplay.metrics.scoring import Score
from diffreplay.metrics.stream import Point
from diffreplay.stream.outputs import draw_samples, guess_labels


class StreamScorer:
    def __init__(
        self, stream: Path, truth: Path, reference: Path, settings: EvaluateStream, observer: Observer
    ) -> None:
        self._settings, self._observer, self._reference = settings, observer, Reference.load(reference)
        table, size = read_table(truth), settings.stream.batch_size
        whole = labelled(read_images(stream), table)
        self._batches = batches_until(settings.task, settings.stream.points, math.ceil(len(whole) / size))
        self._arrived = whole.take(np.arange(min(self._batches * size, len(whole))))
        tasks = tasks_so_far(table["task"].to_numpy(), len(self._arrived))
        rare = [label for label, name in whole.names.items() if name in (settings.stream.rare_classes or ())]
        self._point = Point(settings.task, self._reference.tasks[:tasks], rare)
        self._counts = self._reference.counts_until(tasks)

    def score_learner(self, model: Path, timeline: Path, held_out: Sequence[Path]) -> tuple[ImageSet, list[Score]]:
        settings, hardware = self._settings, self._observer.hardware
        stored = len(Timeline.load(timeline).held_after(self._batches - 1))
        upkeep = {"stored_images": stored, "memory_bytes": stored * self._arrived.pixels[0].nbytes}
        if settings.learner in CLASSIFIERS:
            real = self._reference_images(held_out)
            # In order of class, the first images under each guess would be the mistakes.
            real = real.take(np.random.default_rng(0).permutation(len(real)))
            images, upkeep["components"], extra_bytes = guess_labels(model, real, settings, hardware)
            upkeep["memory_bytes"] += extra_bytes
            scores = self._point.score_guesses(torch.from_numpy(images.labels), torch.from_numpy(real.labels))
        else:
            drawn = draw_samples(model, sum(self._counts.values()), self._arrived.shape.size, settings, hardware)
            images, scores = self._score(drawn, unseen=drawn)
        return self._named(images), scores + self._point.pooled(upkeep, len(images))

    def score_floor(self, floor: Path, held_out: Sequence[Path]) -> tuple[ImageSet, list[Score]]:
        """A floor image may itself be a training image, so the memorisation check takes held-out ones."""
        unseen = self._reference_images(held_out).first(self._counts)
        images, scores = self._score(read_images(floor).first(self._counts), unseen)
        return self._named(images), scores

    def _score(self, images: ImageSet, unseen: ImageSet) -> tuple[ImageSet, list[Score]]:
        observed, device = self._observer.observe(images), self._observer.hardware.device
        nearest = nearest_pixel_distance(
            *(torch.from_numpy(each.pixels).to(device) for each in (unseen, self._arrived))
        )
        scores = self._point.score_samples(observed, self._reference.observations)
        scores += self._point.pooled({"train_distance": nearest.mean().item()}, len(images))
        return ImageSet(images.pixels, observed["judge"].numpy(), images.names), scores

    def _reference_images(self, held_out: Sequence[Path]) -> ImageSet:
        sizes = self._reference.observations["label"].bincount()
        images = read_images(*held_out[: len(self._point.tasks)])
        return images.first({label: int(sizes[label]) for label in self._point.labels})

    def _named(self, images: ImageSet) -> ImageSet:
        """A network has outputs for labels that the study does not use, and a bad one may guess them."""
        names = self._arrived.names
        unused = {label: f"unused label {label}" for label in np.unique(images.labels).tolist() if label not in names}
        return ImageSet(images.pixels, images.labels, {**names, **unused})
