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

from diffreplay.config.study import Study
from diffreplay.data.image_set import read_images
from diffreplay.data.tables import read_table, write_table
from diffreplay.errors import DiffreplayError
from diffreplay.files import locked, write_text, writing
from diffreplay.fingerprint import digest
from diffreplay.learn.jobs import LessonJobs
from diffreplay.learn.recipes import lesson_study
from diffreplay.lesson_folder import MANIFEST, SCORES, Manifest, Recipe, read_manifest, write_manifest
from diffreplay.pipeline.forkserver import warm_server
from diffreplay.pipeline.jobs import is_current
from diffreplay.pipeline.launch import LAUNCHER, visible_gpus
from diffreplay.pipeline.running import Config, follow, read_config
from diffreplay.pipeline.start import Start
from diffreplay.progress import duration
from diffreplay.report.lesson import Lesson, write_lesson

__all__ = ["Lesson", "learn"]

PLAN = "plan.json"
PRETRAINED_HINT = "A pretrained one goes into a --configfile, as model: {pretrained: ...}."
_DOING = {
    "check_data": "Reading the pictures",
    "generate_replay": "Drawing the earlier classes, to rehearse them",
    "train_task": "Training",
    "score_lesson": "Scoring every class",
}
# The lesson says these itself, at its end.
_UNSAID = re.compile(r"\] (Done in|Error:|Warning:)")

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
    if (
        folder.exists()
        and any(folder.iterdir())
        and not any((folder / name).exists() for name in (PLAN, "lesson.lock"))
    ):
        raise DiffreplayError(f"{folder} is needed to work in, but holds something else. Move it away.")
    with locked(folder / "lesson.lock", f"Another process is working on {out}. Wait for it, or name another folder."):
        # It marks the folder as a lesson's. The lock's own file may go with the lock.
        (folder / PLAN).touch()
        try:
            yield folder
        finally:
            shutil.rmtree(folder / "work/prepare_data", ignore_errors=True)
            has_training = any(folder.rglob("*.resume")) or any(folder.rglob("history.parquet"))
            if (out / MANIFEST).exists() or not has_training:
                shutil.rmtree(folder)


def _planned(
    study: Study, folder: Path, earlier: Manifest | None, minutes: float | None, may_lengthen: bool
) -> LessonJobs:
    """An unfinished lesson with the same settings keeps its steps, which a budget would give anew from the clock."""
    # Here, so that a mistake in the arguments does not wait for torch.
    started = time.monotonic()
    from diffreplay.learn.timing import lesson_seconds, steps_within, time_evaluation

    work, key = folder / "work", digest([minutes, study.model_dump_json(exclude={"execution"})])
    lesson = LessonJobs(study, work, earlier)
    per_evaluation, known = time_evaluation(study, lesson.start), json.loads((folder / PLAN).read_bytes() or "{}")
    if known.get("key") == key:
        logger.info("Going on with the unfinished lesson in %s", folder)
        steps = known["steps"]
    else:
        if known:
            logger.info("Starting afresh: the unfinished lesson in %s had other settings", folder)
        shutil.rmtree(work, ignore_errors=True)
        seconds_left = 60 * (minutes or 0) - (time.monotonic() - started)
        steps = steps_within(seconds_left, lesson, per_evaluation) if minutes else study.train.steps
        steps = steps if may_lengthen else min(steps, study.train.steps)
        write_text(folder / PLAN, json.dumps({"key": key, "steps": steps}))
    study = study.model_copy(update={"train": study.train.model_copy(update={"steps": steps})})
    lesson, shape = LessonJobs(study, work, earlier), study.data.shape
    logger.info(
        "Lesson %d, by %s: %d steps on %s pictures of %d x %d pixels. That takes about %s in all.",
        *(lesson.number, lesson.name, steps, "grey" if shape.channels == 1 else "colour", shape.size, shape.size),
        duration(lesson_seconds(lesson, per_evaluation) + time.monotonic() - started),
    )
    return lesson


def _run(lesson: LessonJobs) -> None:
    execution = lesson.study.execution
    is_warm = execution.warm_start and sys.platform == "linux" and not visible_gpus()
    with warm_server(enabled=is_warm) as environment:
        for job in (job for job in lesson.jobs if not is_current(job)):
            if doing := _DOING.get(job.stage):
                logger.info(doing)
            flags = job.flags(execution, str(Path(job.record).parents[1] / "tensorboard"))
            follow([sys.executable, *LAUNCHER, f"pipeline_steps/{job.stage}.py", *flags], environment, _UNSAID)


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
    warnings = tuple(dict.fromkeys([*lesson.warnings, *said]))
    write_manifest(folder, lesson=lesson.number, strategy=lesson.name, recipe=recipe, config=config, warnings=warnings)
    write_lesson(folder, lesson.study, read_images(Path(lesson.scoring.outputs["shown"])))
