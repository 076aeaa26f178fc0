"""How long a lesson will take on this machine, and how many steps fit a budget."""

import logging
import time

import torch

from diffreplay.config.learning import Network
from diffreplay.config.study import Study
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.diffusion.networks import new_denoiser
from diffreplay.diffusion.pretrained import pretrained_denoiser
from diffreplay.hardware import select_hardware
from diffreplay.pipeline.lessons.jobs import LessonJobs
from diffreplay.pipeline.plan.start import Start
from diffreplay.progress import duration
from diffreplay.stages import TrainTask

FEWEST_STEPS = 20
TIMED_SECONDS = 1.0
# For what the passes leave out: the optimiser, and for each stage, starting it and reading its files.
OVERHEAD, SECONDS_PER_STAGE = 1.15, 2
# The stages' imports and the report; and, on one core, a pretrained network's features of a class's samples.
SECONDS_PER_LESSON, SECONDS_PER_CLASS = 15, 4

logger = logging.getLogger(__name__)


def seconds_per_pass(study: Study, start: Start | None) -> float:
    """Measured on the network itself. A pass is one image going forward; going back counts twice."""
    own, threads = study.as_seen_by(study.strategies[0]), torch.get_num_threads()
    torch.set_num_threads(study.compute.threads)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            model = _network(own, start).to_device(select_hardware(own.compute))
            noisy = torch.randn(own.train.batch_size, *model.shape.dimensions, device=model.device)
            zeros, times = torch.zeros(len(noisy), dtype=torch.long, device=model.device), list[float]()
            # The first is a warm-up.
            while len(times) < 2 or sum(times[1:]) < TIMED_SECONDS:
                started = time.perf_counter()
                (loss := model(noisy, zeros, zeros).square().mean()).backward()
                loss.item()
                times.append(time.perf_counter() - started)
    finally:
        torch.set_num_threads(threads)
    return OVERHEAD * sum(times[1:]) / len(times[1:]) / (3 * len(noisy))


def _network(study: Study, start: Start | None) -> Denoiser:
    if not study.model.pretrained:
        return new_denoiser(study.model, study.data.shape)
    if start:
        return new_denoiser(Network(**start.description["model"]), study.data.shape)
    return pretrained_denoiser(study.model, study.data.shape)


def seconds_of(lesson: LessonJobs, per_pass: float) -> float:
    is_pretrained = lesson.study.data.shape.channels == 3 and lesson.study.judge.network != "small"
    # A new class's pictures take about twice as long again.
    features = (
        is_pretrained * SECONDS_PER_CLASS * (lesson.classes + 2 * lesson.new_classes) / lesson.study.compute.threads
    )
    return SECONDS_PER_LESSON + features + sum(SECONDS_PER_STAGE + job.passes * per_pass for job in lesson.jobs)


def steps_within(seconds: float, lesson: LessonJobs, per_pass: float) -> int:
    (training,) = [job for job in lesson.jobs if type(job.settings) is TrainTask]
    assert isinstance(training.settings, TrainTask)
    usual = training.passes * per_pass
    rest = seconds_of(lesson, per_pass) - usual
    steps = int(training.settings.train.steps * (seconds - rest) / usual)
    if steps < FEWEST_STEPS:
        logger.warning(
            "Warning: all but the training takes about %s, so this lesson will pass its budget, and learn little.",
            duration(rest),
        )
    return max(steps, FEWEST_STEPS)
