"""How long a lesson will take on this machine, and how many steps fit a budget."""

import logging
import time
from typing import NamedTuple

import torch

from diffreplay.config.data import ImageShape
from diffreplay.config.learning import Network
from diffreplay.config.study import Study
from diffreplay.diffusion.autoencoder import Autoencoder, latents_of, published, step_of
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.diffusion.networks import new_denoiser
from diffreplay.diffusion.pretrained import pretrained_denoiser
from diffreplay.hardware import Hardware, select_hardware, using_threads
from diffreplay.learn.jobs import LessonJobs
from diffreplay.lesson_folder import SHOWN
from diffreplay.pipeline.estimate import seconds_of
from diffreplay.pipeline.start import Start
from diffreplay.progress import duration

FEWEST_STEPS = 20
TIMED_SECONDS = 1.0
# For the optimiser, which the evaluations leave out.
OVERHEAD = 1.15
DECODING_PER_ENCODING = 2.2
# The stages' imports and the report; and, on one core, DINOv2's features of a class's samples, or a picture.
SECONDS_PER_LESSON, SECONDS_PER_CLASS, SECONDS_PER_PICTURE = 15, 4, 0.2

logger = logging.getLogger(__name__)


class Pace(NamedTuple):
    """In seconds."""

    evaluation: float
    """Of one image through the network itself. Going back counts as two evaluations."""
    encoding: float
    """Of all the lesson's pictures, into latents and into the classifier's features."""
    decoding: float
    """Of one."""


def timed(study: Study, start: Start | None, pictures: int) -> Pace:
    own = study.as_seen_by(study.strategies[0])
    with using_threads(study.compute.threads), torch.random.fork_rng(devices=[]), torch.enable_grad():
        shape, encoding = _encoded(own, start, hardware := select_hardware(own.compute))
        model = _network(own, start, shape).to_device(hardware)
        noisy = torch.randn(own.train.batch_size, *model.shape.dimensions, device=model.device)
        zeros, times = torch.zeros(len(noisy), dtype=torch.long, device=model.device), list[float]()
        # The first is a warm-up.
        while len(times) < 2 or sum(times[1:]) < TIMED_SECONDS:
            started = time.perf_counter()
            (loss := model(noisy, zeros, zeros).square().mean()).backward()
            loss.item()
            times.append(time.perf_counter() - started)
    evaluation = OVERHEAD * sum(times[1:]) / len(times[1:]) / (3 * len(noisy))
    recognising = study.judge.is_pretrained(study.data.shape) * SECONDS_PER_PICTURE / study.compute.threads
    return Pace(evaluation, pictures * (encoding + recognising), DECODING_PER_ENCODING * encoding)


@torch.no_grad()
def _encoded(study: Study, start: Start | None, hardware: Hardware) -> tuple[ImageShape, float]:
    """The shape of the model's own images, and the seconds that it takes to make one of a picture."""
    if not (name := study.model.autoencoder):
        return study.data.shape, 0
    shape = study.data.shape
    network = (
        Autoencoder(start.autoencoder, shape).network if start and start.autoencoder else published(name, shape)[0]
    )
    network.to(hardware.device)
    # The first is a warm-up.
    for side in ((step_of(network),) * 2, shape.dimensions[1:]):
        started = time.perf_counter()
        with torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bf16):
            latents = latents_of(network, torch.zeros(1, 3, *side, device=hardware.device)).cpu()
    return ImageShape.of(*latents.shape[1:]), time.perf_counter() - started


def _network(study: Study, start: Start | None, shape: ImageShape) -> Denoiser:
    if not study.model.pretrained:
        return new_denoiser(study.model, shape)
    if start:
        return new_denoiser(Network(**start.description["model"]), shape)
    return pretrained_denoiser(study.model, shape)


def lesson_seconds(lesson: LessonJobs, pace: Pace) -> float:
    study, new = lesson.study, {each.label for each in lesson.at.tasks[0].classes}
    known = len(new.union(lesson.start.classes if lesson.start else ()))
    # A new class's pictures take about twice as long again.
    features = study.judge.is_pretrained(study.data.shape) * SECONDS_PER_CLASS * (known + 2 * len(new))
    pictures = pace.encoding + known * SHOWN * pace.decoding
    return SECONDS_PER_LESSON + features / study.compute.threads + pictures + seconds_of(lesson.jobs, pace.evaluation)


def steps_within(seconds: float, lesson: LessonJobs, pace: Pace) -> int:
    (training,) = [job for job in lesson.jobs if job.stage == "train_task"]
    usual = training.network_evaluations * pace.evaluation
    rest = lesson_seconds(lesson, pace) - usual
    steps = int(training.settings["train"]["steps"] * (seconds - rest) / usual)
    if steps < FEWEST_STEPS:
        logger.warning(
            "Warning: all but the training takes about %s, so this lesson will pass its budget, and learn little.",
            duration(rest),
        )
    return max(steps, FEWEST_STEPS)
