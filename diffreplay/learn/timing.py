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
from diffreplay.learn.jobs import LessonJobs
from diffreplay.pipeline.estimate import seconds_of
from diffreplay.pipeline.start import Start
from diffreplay.progress import duration

FEWEST_STEPS = 20
TIMED_SECONDS = 1.0
# For the optimiser, which the evaluations leave out.
OVERHEAD = 1.15
# The stages' imports and the report; and, on one core, a pretrained network's features of a class's samples.
SECONDS_PER_LESSON, SECONDS_PER_CLASS = 15, 4

logger = logging.getLogger(__name__)


def time_evaluation(study: Study, start: Start | None) -> float:
    """The seconds that one image takes through the network itself. Going back counts as two evaluations."""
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


def lesson_seconds(lesson: LessonJobs, per_evaluation: float) -> float:
    study, new = lesson.study, {each.label for each in lesson.at.tasks[0].classes}
    # A new class's pictures take about twice as long again.
    classes = len(new.union(lesson.start.classes if lesson.start else ())) + 2 * len(new)
    features = study.judge.is_pretrained(study.data.shape) * SECONDS_PER_CLASS * classes / study.compute.threads
    return SECONDS_PER_LESSON + features + seconds_of(lesson.jobs, per_evaluation)


def steps_within(seconds: float, lesson: LessonJobs, per_evaluation: float) -> int:
    (training,) = [job for job in lesson.jobs if job.stage == "train_task"]
    usual = training.network_evaluations * per_evaluation
    rest = lesson_seconds(lesson, per_evaluation) - usual
    steps = int(training.settings["train"]["steps"] * (seconds - rest) / usual)
    if steps < FEWEST_STEPS:
        logger.warning(
            "Warning: all but the training takes about %s, so this lesson will pass its budget, and learn little.",
            duration(rest),
        )
    return max(steps, FEWEST_STEPS)
