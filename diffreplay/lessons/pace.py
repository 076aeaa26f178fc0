"""Timing each kind of work of a lesson, by doing a little of it."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from diffreplay.config.sampler import Sampler
from diffreplay.data.image_set import ImageSet
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.models.sampling import generate
from diffreplay.storage.pace import Pace
from diffreplay.training.copy_watch import steps_between_looks
from diffreplay.training.resume import History, Resumable
from diffreplay.training.tasks import TaskTraining

# Long enough for other programs on the same cores to take their usual share.
TIMED_SECONDS = 4.0
WARM_UP_STEPS = 3
TIMED_IMAGES = 4


def measure_pace(training: TaskTraining, images: ImageSet, features: FixedFeatures) -> Pace:
    """Time a training, and the model's sampling and scoring. This spoils the training, which must not be kept."""
    stopwatch = _Stopwatch()
    training.train(stopwatch)
    model = training.model
    sampler = Sampler(steps=4)
    counts = {next(iter(images.names)): model.samples_scored}
    some = images.first(dict.fromkeys(counts, TIMED_IMAGES))
    seconds_per_class = _seconds(lambda: generate(model, counts, sampler, seed=0))
    return Pace(
        step=stopwatch.seconds_per_step,
        evaluation=seconds_per_class / (model.samples_scored * sampler.evaluations),
        features=_seconds(lambda: features(some.pixels, model.codec)) / len(some),
        decoding=_seconds(lambda: model.codec.decoded(some)) / len(some),
        steps_between_looks=steps_between_looks(images, model.recipe.batch_size),
        samples_scored=model.samples_scored,
    )


class _Stopwatch(Resumable):
    """Runs a training loop for a few seconds, and saves nothing."""

    seconds_per_step = 0.0

    def steps(self, history: History, /, *_: Any, **__: Any) -> Iterator[int]:
        ends = [time.monotonic()]
        for step in range(history.total):
            yield step
            # Reading the loss waits for the device.
            history.row(step)
            ends.append(time.monotonic())
            if step > WARM_UP_STEPS and ends[-1] - ends[WARM_UP_STEPS] > TIMED_SECONDS:
                break
        # The warm-up is left out, but one step must remain.
        first_timed = min(WARM_UP_STEPS, len(ends) - 2)
        timed = ends[first_timed:]
        self.seconds_per_step = (timed[-1] - timed[0]) / (len(timed) - 1)


def _seconds(work: Callable[[], object]) -> float:
    """Time the second of two calls, as the first may load a network or choose its kernels."""
    work()
    started = time.monotonic()
    work()
    return time.monotonic() - started
