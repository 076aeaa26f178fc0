"""How many steps of training fit into the minutes that a lesson has been given."""

import logging
import math

from diffreplay.core.progress import duration
from diffreplay.lessons.jobs import LessonJobs
from diffreplay.storage.model_folder import MOST_LOOKS, MOST_PICTURES_TO_SCORE, SAMPLES_SHOWN
from diffreplay.storage.pace import Pace

# Whatever else a lesson must do, it is not worth doing for less training than this share of its time.
LEAST_SHARE_OF_TRAINING = 0.5
SECONDS_PER_STAGE = 3

logger = logging.getLogger(__name__)


def steps_within(seconds: float, spent: float, lesson: LessonJobs, pace: Pace) -> int:
    """Count the steps that fit into `seconds`, of which `spent` have gone on all that comes before the training."""
    overhead = spent + _seconds_after_training(lesson, pace)
    training = max(seconds - overhead, LEAST_SHARE_OF_TRAINING * seconds)
    looks = min(math.ceil(training / pace.step / pace.steps_between_looks), MOST_LOOKS)
    samples_per_look = len(lesson.new_classes) * pace.samples_scored
    evaluations_per_look = samples_per_look * lesson.study.train.watching_sampler.evaluations
    looking = looks * evaluations_per_look * pace.evaluation
    looking = min(looking, training / 2) if lesson.study.train.stop_at_copies else 0
    steps = max(int((training - looking) / pace.step), 1)

    if steps >= lesson.most_steps:
        logger.info("It needs less time than it has, as it takes %d steps at most.", lesson.most_steps)
        return lesson.most_steps
    if overhead + training > 1.1 * seconds:
        logger.warning(
            "Warning: all but the training takes about %s here, so the lesson will take about %s.",
            duration(overhead),
            duration(overhead + training),
        )
    return steps


def _seconds_after_training(lesson: LessonJobs, pace: Pace) -> float:
    study = lesson.study
    jobs = lesson.jobs_from_training
    # A step takes each image forwards and back, which counts as three evaluations.
    with_gradient = pace.step / (3 * study.train.batch_size)
    refining = sum(job.network_evaluations for job in jobs if job.stage == "ddpo_refine") * with_gradient
    per_sample = study.sampler.evaluations * pace.evaluation + pace.features
    per_class = pace.samples_scored * per_sample + SAMPLES_SHOWN * pace.decoding
    real_pictures = min(lesson.pictures, MOST_PICTURES_TO_SCORE * len(lesson.new_classes))
    scored_classes = lesson.new_classes if lesson.keeps_experts else lesson.all_classes
    scoring = len(scored_classes) * per_class + real_pictures * pace.features
    return len(jobs) * SECONDS_PER_STAGE + refining + scoring
