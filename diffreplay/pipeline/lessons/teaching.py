"""Running a lesson in a working folder, and turning that into the model folder."""

import json
import logging
import math
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout

from diffreplay.config.study import Study
from diffreplay.data.image_set import read_images
from diffreplay.data.tables import read_table, write_table
from diffreplay.errors import DiffreplayError
from diffreplay.files import write_text, writing
from diffreplay.fingerprint import digest, file_digest
from diffreplay.lesson_folder import MANIFEST, SCORES, Manifest, Recipe, read_manifest, write_manifest
from diffreplay.pipeline.gpus import visible_gpus
from diffreplay.pipeline.lessons.choosing import lesson_study
from diffreplay.pipeline.lessons.jobs import LessonJobs
from diffreplay.pipeline.plan.start import Start
from diffreplay.pipeline.running import Config, follow, read_config
from diffreplay.pipeline.warm import warm_server
from diffreplay.progress import duration
from diffreplay.report.lesson import Lesson, write_lesson

__all__ = ["Lesson", "learn"]

PRETRAINED_HINT = "A pretrained one goes into a --configfile, as model: {pretrained: ...}."
_DOING = {
    "check_data": "Reading the pictures",
    "generate_replay": "Drawing the earlier classes, to rehearse them",
    "train_task": "Training",
    "score_lesson": "Scoring every class",
}

logger = logging.getLogger(__name__)


def learn(
    pictures: str | Path,
    out: str | Path,
    *,
    start: str | Path | None = None,
    strategy: str | None = None,
    minutes: float | None = None,
    config: Config | Sequence[Config] = (),
) -> Lesson:
    """Teach the classes in the subfolders of `pictures`, to the model `start` or to a new one, and write `out`.

    After a kill, the same call goes on where it stopped. `config` is a study's, or a list of them, later ones last.
    """
    pictures, out, began = Path(pictures).expanduser(), Path(out).expanduser(), _start(start)
    _check_arguments(pictures, out, began, minutes)
    earlier = read_manifest(began.model.parent) if began else None
    settings = read_config(config)
    study, recipe = lesson_study(pictures, began, earlier, strategy, settings, minutes)

    with writing(out), _working_folder(out) as folder:
        lesson = _planned(study, folder, earlier, minutes, may_lengthen="steps" not in settings.get("train", {}))
        _run(lesson)
        _assemble(lesson, folder / "model", earlier, recipe)
        (folder / "model").rename(out)
    return Lesson(out.resolve())


def _start(start: str | Path | None) -> Start | None:
    if start is None:
        return None
    if not (path := Path(start).expanduser()).exists():
        raise DiffreplayError(f"The model to start from, {path}, does not exist. {PRETRAINED_HINT}")
    return Start(path)


def _check_arguments(pictures: Path, out: Path, start: Start | None, minutes: float | None) -> None:
    if out.is_symlink() or (out.exists() and (out.is_file() or any(out.iterdir()) or out.samefile(Path.cwd()))):
        raise DiffreplayError(f"{out} exists already, and a model is never overwritten. Name a new folder.")
    for read in (pictures, *([start.given] if start else [])):
        if out.resolve().is_relative_to(read.resolve()):
            raise DiffreplayError(f"{out} lies within {read}, which a lesson only reads. Name a folder beside it.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise DiffreplayError(f"minutes must be a number above 0, not {minutes}.")


@contextmanager
def _working_folder(out: Path) -> Iterator[Path]:
    """Beside `out`. After a failure it stays only if it holds training to resume, and then without the pictures."""
    folder = out.resolve().with_name(f"{out.resolve().name}.unfinished")
    if folder.exists() and not (folder / "lesson.lock").exists() and any(folder.iterdir()):
        raise DiffreplayError(f"{folder} is needed to work in, but holds something else. Move it away.")
    lock = FileLock(folder / "lesson.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise DiffreplayError(f"Another process is working on {out}. Wait for it, or name another folder.") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder / "work/shared/data", ignore_errors=True)
        has_training = any(folder.rglob("*.resume")) or any(folder.rglob("*.history.parquet"))
        if (out / MANIFEST).exists() or not has_training:
            shutil.rmtree(folder)
        lock.release()
        if folder.exists():
            (folder / "lesson.lock").touch()


def _planned(
    study: Study, folder: Path, earlier: Manifest | None, minutes: float | None, may_lengthen: bool
) -> LessonJobs:
    """An unfinished lesson is taken up, with the steps that it had, only if nothing else has changed."""
    # Here, so that a mistake in the arguments does not wait for torch.
    started = time.monotonic()
    from diffreplay.pipeline.lessons.timing import seconds_of, seconds_per_pass, steps_within

    work, plan = folder / "work", folder / "plan.json"
    lesson = LessonJobs(study, work, earlier)
    from_outside = [path for job in lesson.jobs for paths in job.inputs.values() for path in paths]
    inherited = [file_digest(Path(path)) for path in from_outside if not Path(path).is_relative_to(work)]
    key = digest([minutes, inherited, *(job.fingerprint for job in lesson.jobs)])
    per_pass, known = seconds_per_pass(study, lesson.start), json.loads(plan.read_bytes()) if plan.exists() else {}
    if known.get("key") == key:
        logger.info("Going on with the unfinished lesson in %s", folder)
        steps = known["steps"]
    else:
        if known:
            logger.info("Starting afresh: the unfinished lesson in %s had other pictures, settings or code", folder)
        shutil.rmtree(work, ignore_errors=True)
        steps = (
            steps_within(60 * minutes - (time.monotonic() - started), lesson, per_pass)
            if minutes
            else study.train.steps
        )
        steps = steps if may_lengthen else min(steps, study.train.steps)
        write_text(plan, json.dumps({"key": key, "steps": steps}))
    study = study.model_copy(update={"train": study.train.model_copy(update={"steps": steps})})
    lesson, shape = LessonJobs(study, work, earlier), study.data.shape
    logger.info(
        "Lesson %d, by %s: %d steps on %s pictures of %d x %d pixels. That takes about %s in all.",
        *(lesson.number, lesson.name, steps, "grey" if shape.channels == 1 else "colour", shape.size, shape.size),
        duration(seconds_of(lesson, per_pass) + time.monotonic() - started),
    )
    return lesson


def _run(lesson: LessonJobs) -> None:
    execution = lesson.study.execution
    is_warm = execution.warm_start and sys.platform == "linux" and not visible_gpus()
    with warm_server(enabled=is_warm) as environment:
        for job in (job for job in lesson.jobs if not Path(job.record).exists()):
            if doing := _DOING.get(job.stage):
                logger.info(doing)
            follow(
                [sys.executable, *job.arguments(execution)],
                environment,
                hidden=re.compile(r"\] (Done in|Error:|Warning:)"),
            )


def _assemble(lesson: LessonJobs, folder: Path, earlier: Manifest | None, recipe: Recipe) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, path in lesson.kept_files():
        shutil.copyfile(path, folder / name)
    before = [read_table(lesson.start.model.with_name(SCORES))] if lesson.start and earlier else []
    write_table(folder / SCORES, pa.concat_tables([*before, read_table(Path(lesson.scoring.outputs["scores"]))]))

    records = [json.loads(Path(job.record).read_bytes()) for job in lesson.jobs]
    said = [text for record in records if record["stage"] != "try_plugins" for text in record["warnings"]]
    if (folder / "replay.parquet").exists():
        said.append(f"{lesson.name} stores real pictures: they are in the model folder's replay.parquet.")
    used: dict[str, Any] = dict.fromkeys(("seeds", "model", "sampler", "train", "compute"), True) | {"data": {"fit"}}
    config = lesson.study.as_seen_by(lesson.name).model_dump(mode="json", include=used)
    warnings = tuple(dict.fromkeys([*lesson.caveats, *said]))
    write_manifest(folder, lesson=lesson.number, strategy=lesson.name, recipe=recipe, config=config, warnings=warnings)
    write_lesson(folder, lesson.study, read_images(Path(lesson.scoring.outputs["shown"])))
