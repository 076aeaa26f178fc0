"""What a step may learn from: the images that are just arriving, and those that the memory holds at that moment."""

import numpy as np
import torch
from torch import Tensor

from diffreplay.data.image_set import ImageSet, Indices
from diffreplay.data.stream import batches_until
from diffreplay.data.timeline import Timeline
from diffreplay.learners.base import Learner, Moment
from diffreplay.learners.pixels import to_signed
from diffreplay.stages import TrainStream
from diffreplay.training.batches import Batch


class StreamBatches:
    """The stretch of the stream that leads to one scoring point, with the steps spread evenly over it."""

    def __init__(self, stream: ImageSet, timeline: Timeline, settings: TrainStream, learner: Learner) -> None:
        self._stream, self._timeline, self._learner = stream, timeline, learner
        self._first, self._end = (
            batches_until(point, settings.points, timeline.batches) for point in (settings.task - 1, settings.task)
        )
        # Searching these alone keeps a step's work from growing with the stream.
        self._ever_held = np.flatnonzero((timeline.left > timeline.batch) & (timeline.left > self._first))
        self.own_count = settings.batch_size
        self.steps = max(1, round(settings.steps_per_batch * (self._end - self._first)))

    def arrived(self, step: int) -> int:
        return self._timeline.arrived_before(self._arriving(step)[1])

    def _arriving(self, step: int) -> tuple[int, int]:
        """The batches that have come since the last step, or the latest."""
        first, end = (self._first + each * (self._end - self._first) // self.steps for each in (step, step + 1))
        return first, max(first + 1, end)

    def available(self, step: int) -> tuple[Indices, Indices]:
        """Places in the stream: what is arriving, and the memory."""
        timeline, (first, end) = self._timeline, self._arriving(step)
        older = self._ever_held[: self._ever_held.searchsorted(timeline.arrived_before(first))]
        return np.arange(*map(timeline.arrived_before, (first, end))), older[timeline.left[older] >= end]

    def draw(self, step: int) -> Batch:
        own, *replayed = self._learner.meet(Moment(*self.available(step), self._images_at))
        if replayed:
            parts = [pool[torch.randperm(len(pool))[: self.own_count].numpy()] for pool in (own, *replayed)]
        else:
            parts = [own[torch.randint(len(own), (self.own_count,)).numpy()]]
        places = np.concatenate(parts)
        labels, is_replay = torch.from_numpy(self._stream.labels[places]), torch.arange(len(places)) >= len(parts[0])
        return Batch(self._images_at(places), labels.to(self._learner.device), is_replay.to(self._learner.device))

    def _images_at(self, places: Indices) -> Tensor:
        return to_signed(torch.from_numpy(self._stream.take(places).pixels).to(self._learner.device))
