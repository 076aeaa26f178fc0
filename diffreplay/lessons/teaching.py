"""`diffreplay learn`: planning a lesson, and running its jobs."""

import logging
import math
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from diffreplay.config.base import flattened, merged
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.fingerprint import digest, file_digest
from diffreplay.data.digests import DataDigests
from diffreplay.lessons.assembling import assemble
from diffreplay.lessons.budget import steps_within
from diffreplay.lessons.choice import beginning_of, choose
from diffreplay.lessons.jobs import LessonJobs
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.workplace import Workplace
from diffreplay.pipeline.plan.stages import STAGES
from diffreplay.pipeline.run.forkserver import warm_server
from diffreplay.pipeline.run.jobs import Job, is_current
from diffreplay.pipeline.run.launch import LAUNCHER
from diffreplay.pipeline.run.running import Config, follow, read_config
from diffreplay.storage.pace import Pace

# The lesson repeats these at its end. The warnings of check_data are not hidden, since the names of files follow them.
_HIDDEN_MESSAGES = re.compile(r"\] (Done in|Error:)|(?<!check_data)\] Warning:")

logger = logging.getLogger(__name__)


def learn(
    pictures: str | Path,
    out: str | Path,
    *,
    start: str | Path | None = None,
    pretrained: str | Path | None = None,
    strategy: str | None = None,
    minutes: float | None = None,
    size: int | str | None = None,
    config: Config | Sequence[Config] = (),
    threads: int | None = None,
    classify_only: bool = False,
    allow_copies: bool = False,
    force: bool = False,
) -> Lesson:
    """Teach the classes in the subfolders of `pictures`, to the model `start` or to a new one, and write `out`.

    After a kill, the same call goes on where it stopped; after the end, it returns the same lesson. `config` is a
    study's, or a list of them, later ones last. `size` is a side, or such as "96x128". `force` deletes the saved
    training of another lesson for `out`. With `pretrained`, which is a hub id or a folder, `start` may be a LoRA file.
    """
    started = time.monotonic()
    pictures = Path(pictures).expanduser()
    workplace = Workplace(Path(out).expanduser())
    workplace.tidy()
    if minutes is not None and not 0 < minutes < math.inf:
        raise DiffreplayError(f"minutes must be a number above 0, not {minutes}.")
    start_model, settings = beginning_of(start, pretrained, read_config(config))
    if not workplace.is_finished:
        workplace.check(pictures, start_model.given if start_model else None)
    if threads is not None:
        settings = merged(settings, {"compute": {"threads": threads}})
    choice = choose(pictures, start_model, settings, strategy, minutes, size, classify_only)

    with tempfile.TemporaryDirectory() as remembered:
        lesson = LessonJobs(choice, workplace.work, workplace.private, DataDigests(Path(remembered)))
        facts = _facts(lesson, minutes)
        request = digest([facts])
        if workplace.has_finished(request):
            logger.info("%s is what this very lesson gave, so nothing is trained.", workplace.out)
            return Lesson(workplace.out.resolve())
        with workplace.held_for_a_new_model():
            code = digest(job.fingerprint()["code"] for job in lesson.jobs if job.stage != "score_lesson")
            workplace.begin(facts | {"the code of diffreplay or of your methods": code}, force)
            lesson = _run(lesson, workplace, minutes, started)
            assemble(lesson, workplace, request, allow_copies)
            workplace.deliver()
    return Lesson(workplace.out.resolve())


def _facts(lesson: LessonJobs, minutes: float | None) -> dict[str, Any]:
    """List what tells this lesson from any other. Paths and threads do not count."""
    choice = lesson.choice
    ignored: Any = {"execution": True, "start_from": True, "data": {"path"}, "compute": {"threads"}}
    lora = lesson.study.model.lora
    if choice.earlier:
        start: object = digest([choice.earlier.manifest.sha256])
    else:
        start = file_digest(choice.start.model) if choice.start else None
    return {
        "the pictures": lesson.job("check_data").data_digest(),
        "the model that it starts from": start,
        "--classify-only": not choice.draws,
        "--minutes": minutes,
        **({"the LoRA file": file_digest(Path(lora).expanduser())} if lora else {}),
        **flattened(lesson.study.model_dump(mode="json", exclude=ignored)),
    }


def _run(lesson: LessonJobs, workplace: Workplace, minutes: float | None, started: float) -> LessonJobs:
    """Run the jobs, and return the lesson as it ran, with the steps that fitted its minutes."""
    study = lesson.study
    is_warm = study.execution.warm_start and sys.platform == "linux"
    with ExitStack() as stack:
        for path in lesson.private_files:
            stack.enter_context(workplace.nameless(path))
        environment = stack.enter_context(warm_server(enabled=is_warm))
        if not lesson.choice.draws:
            _run_jobs(lesson.jobs, lesson, environment)
            return lesson

        _run_jobs(lesson.jobs_before_training, lesson, environment)
        if minutes and workplace.steps is None:
            _run_job(lesson.timing, lesson, environment)
            pace = Pace.model_validate_json(Path(lesson.timing.output).read_bytes())
            # The steps are saved, since timing a resumed lesson again would give others.
            workplace.steps = steps_within(60 * minutes, time.monotonic() - started, lesson, pace)
        lesson = lesson.with_steps(workplace.steps or study.train.steps)
        logger.info("Lesson %d takes %d steps by %s.", lesson.number, lesson.study.train.steps, study.strategies[0])
        _run_jobs(lesson.jobs_from_training, lesson, environment)
    return lesson


def _run_jobs(jobs: Iterable[Job], lesson: LessonJobs, environment: Mapping[str, str]) -> None:
    for job in jobs:
        if not is_current(job):
            _run_job(job, lesson, environment)


def _run_job(job: Job, lesson: LessonJobs, environment: Mapping[str, str]) -> None:
    message = STAGES[job.stage].lesson_message
    if message:
        logger.info(message)
    flags = job.flags(lesson.study.execution, tensorboard=str(Path(job.record).parents[1] / "tensorboard"))
    command = [sys.executable, *LAUNCHER, f"pipeline_steps/{job.stage}.py", *flags]
    follow([*command, "--threads", str(lesson.study.compute.threads)], environment, _HIDDEN_MESSAGES)
