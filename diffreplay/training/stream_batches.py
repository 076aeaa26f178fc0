"""What a step may learn from: the images that are just arriving, and those that the memory holds at that moment."""

import numpy as np
import torch

from diffreplay.config.stream import CLASSIFIERS
from diffreplay.data.image_set import ImageSet, Indices
from diffreplay.data.stream import batches_until
from diffreplay.data.timeline import Timeline
from diffreplay.learners.pixels import to_signed
from diffreplay.stages import TrainStream
from diffreplay.training.batches import Batch


class StreamBatches:
    """The stretch of the stream that leads to one scoring point, with the steps spread evenly over it."""

    def __init__(self, stream: ImageSet, timeline: Timeline, settings: TrainStream, device: torch.device) -> None:
        self._stream, self._timeline, self._device = stream, timeline, device
        self._first, self._end = (
            batches_until(point, settings.points, timeline.batches) for point in (settings.task - 1, settings.task)
        )
        self._half_and_half = settings.learner in CLASSIFIERS
        # Searching these alone keeps a step's work from growing with the stream.
        self._ever_held = np.flatnonzero((timeline.left > timeline.batch) & (timeline.left > self._first))
        self.own_count = settings.batch_size
        self.steps = max(1, round(settings.steps_per_batch * (self._end - self._first)))

    def available(self, step: int) -> tuple[Indices, Indices]:
        """Places in the stream: the batches that have arrived since the last step, or the latest; and the memory."""
        timeline, count = self._timeline, self._end - self._first
        first = self._first + step * count // self.steps
        end = max(first + 1, self._first + (step + 1) * count // self.steps)
        older = self._ever_held[: self._ever_held.searchsorted(timeline.arrived_before(first))]
        return np.arange(*map(timeline.arrived_before, (first, end))), older[timeline.left[older] >= end]

    def draw(self, step: int) -> Batch:
        """A generator draws from both alike, as in the paper. A classifier adds as many from its memory as are new."""
        fresh, held = self.available(step)
        if self._half_and_half:
            places = np.concatenate(
                [pool[torch.randperm(len(pool))[: self.own_count].numpy()] for pool in (fresh, held)]
            )
            is_replay = torch.from_numpy(places < fresh[0])
        else:
            places = np.concatenate([fresh, held])[torch.randint(len(fresh) + len(held), (self.own_count,)).numpy()]
            is_replay = torch.zeros(self.own_count, dtype=torch.bool)
        images = self._stream.take(places)
        tensors = to_signed(torch.from_numpy(images.pixels)), torch.from_numpy(images.labels), is_replay
        return Batch(*(tensor.to(self._device) for tensor in tensors))
