"""A model folder that only classifies. Its lessons take about as long as looking at the pictures."""

import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from diffreplay.classify.discriminant import load_summaries, save_summaries
from diffreplay.classify.keeping import RANDOM_SIDE, keep_summaries
from diffreplay.config.base import merged, validate
from diffreplay.config.data import Data, ImageShape
from diffreplay.config.learning import Judge
from diffreplay.config.running import Compute
from diffreplay.data.checking import CheckSettings, check_data
from diffreplay.data.sources.catalogue import source_at
from diffreplay.data.tables import read_table, write_table
from diffreplay.data.tasks import form_tasks
from diffreplay.errors import DiffreplayError, warn
from diffreplay.evaluation.lessons import SCHEMA, FixedFeatures, keep_features, score_rows
from diffreplay.evaluation.pretrained import FetchSettings, fetch_judge
from diffreplay.hardware import select_hardware
from diffreplay.learn.recipes import INHERITED, own_data
from diffreplay.learn.workplace import Workplace
from diffreplay.lesson_folder import FEATURES, SCORES, SUMMARIES, Manifest, read_manifest
from diffreplay.report.lesson import Lesson, write_lesson

EVERY_CLASS = 10**6

logger = logging.getLogger(__name__)


def learn_classifier(pictures: Path, place: Workplace, start: Path | None, config: Mapping[str, Any]) -> None:
    earlier = read_manifest(start) if start else None
    known = Lesson(start).classes if start and earlier else {}
    summaries = load_summaries(start / SUMMARIES) if start and (start / SUMMARIES).exists() else []
    if start and not (earlier and {each.name for each in summaries} == {*known}):
        raise DiffreplayError(f"{start} has too little of some classes to go on without its generator.")
    given = merged(earlier.config.get("data", {}) if earlier else {}, own_data(config))
    data = validate(Data, given | source_at(pictures) | {"classes_per_task": EVERY_CLASS})
    (task,) = form_tasks(data, dict(enumerate(known)))
    shape = ImageShape(channels=3, size=RANDOM_SIDE)
    survey = check_data(CheckSettings(tasks=(task,), shape=shape, split=None, limits=data.limits))
    logger.info("%s", survey)
    for note in survey.notes:
        warn(*note)
    counts, number = {str(row["name"]): int(row["train"]) for row in survey.rows}, earlier.lesson + 1 if earlier else 1
    with place.held():
        shutil.rmtree(folder := place.model, ignore_errors=True)
        folder.mkdir()
        if not start and (judge := validate(Judge, config.get("judge", {}))).is_pretrained(shape):
            fetch_judge(folder / FEATURES, FetchSettings(network=judge.pretrained_network, weights=judge.weights))
        else:
            keep_features(start and start / FEATURES, folder / FEATURES, shape.channels)
        features = FixedFeatures(
            folder / FEATURES, select_hardware(validate(Compute, config.get("compute", {}))).device
        )
        kept = keep_summaries(folder / SUMMARIES, start and start / SUMMARIES, task, features, sum(counts.values()))
        facts = {name: {key: each[key] for key in ("pictures", "taught_in")} for name, each in known.items()}
        for name, count in counts.items():
            own = {"taught_in": number, "told_apart": kept.told_apart[name]}
            facts[name] = own | {"pictures": count + facts.get(name, {}).get("pictures", 0)}
        rows = [row for name, each in facts.items() for row in score_rows(number, name, each | {"scored": 1})]
        before = [read_table(start / SCORES)] if start else []
        write_table(folder / SCORES, pa.concat_tables([*before, pa.Table.from_pylist(rows, SCHEMA)]))
        reading = {"data": data.model_dump(mode="json", include=set(INHERITED["data"]))}
        warnings = (*(note.text for note in survey.notes), *kept.warnings)
        manifest = Manifest(lesson=number, strategy="none", recipe="classifier", config=reading, warnings=warnings)
        write_lesson(folder, manifest, None, "")
        place.deliver()


def keep_classes(path: Path, names: Mapping[str, str]) -> None:
    """Leaves the summaries of these classes, each under its new name."""
    if path.exists():
        save_summaries(
            path, [each._replace(name=names[each.name]) for each in load_summaries(path) if each.name in names]
        )
