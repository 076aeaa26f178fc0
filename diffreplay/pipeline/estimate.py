"""Estimates of the time that a study will take, before it starts and while it runs."""

import sys
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from diffreplay.config.data import ImageShape
from diffreplay.config.learning import Model
from diffreplay.config.study import Study
from diffreplay.pipeline.plan.job import Job
from diffreplay.progress import duration

J = TypeVar("J", bound=Hashable)

# Before this, the few jobs that have ended say little about the rest.
LEAST_SHARE_DONE = 0.05
# Of this network, on one core of a 2 GHz Xeon in fp32.
TIMED, SECONDS_PER_PASS, SECONDS_PER_JOB = Model(widths=(32, 64)), 0.003, 2
# A plan does not open a pretrained model, so it takes it to be as large as google/ddpm-cifar10-32.
USUAL_PRETRAINED = Model(widths=(128, 256, 256, 256), layers_per_block=2, patch_size=1)


def time_left(done: float, total: float, seconds: float, since: float) -> str:
    """`done` of `total` work took `seconds`, and the last job ended `since` seconds ago."""
    if done < LEAST_SHARE_DONE * total:
        return "estimating the time left"
    return f"about {duration(max(seconds * (total - done) / done - since, 1))} left"


def seconds_on_a_core(job: Job, study: Study) -> float:
    """Without importing torch, from the size of the U-Net's convolutions beside those of the one that was timed."""
    size = _work(getattr(job.settings, "model", study.model), study.data.shape) / _work(TIMED, ImageShape())
    return SECONDS_PER_JOB + job.passes * SECONDS_PER_PASS * (1 if job.stage == "train_judge" else size)


def _work(model: Model, shape: ImageShape) -> float:
    model = USUAL_PRETRAINED if model.pretrained else model
    # Narrow layers use a CPU badly, so the time grows more slowly than the square of the width.
    levels = sum(width**1.5 / 4**level for level, width in enumerate(model.widths))
    return (shape.size / model.patch_size) ** 2 * (2 * model.layers_per_block + 1) * levels


def announce_time_left(
    work: Mapping[J, int], finished: Callable[[J], bool], every_seconds: float, stopped: threading.Event
) -> None:
    def watch() -> None:
        started = changed = announced = time.monotonic()
        done: list[int] = []
        while len(done) < len(work) and not stopped.wait(min(every_seconds, 1)):
            now, before = time.monotonic(), len(done)
            done = [amount for job, amount in work.items() if finished(job)]
            changed = now if len(done) > before else changed
            if now - announced >= every_seconds:
                announced = now
                estimate = time_left(sum(done), sum(work.values()), changed - started, now - changed)
                print(f"[study] {len(done)} of {len(work)} jobs done, {estimate}", file=sys.stderr, flush=True)

    threading.Thread(target=watch, daemon=True).start()
