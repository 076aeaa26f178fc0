"""Turning the files of a lesson's finished jobs into its model folder."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pyarrow as pa

from diffreplay.core.errors import DiffreplayError
from diffreplay.core.files import link_or_copy
from diffreplay.core.fingerprint import file_digest
from diffreplay.lessons.choice import INHERITED_KEYS, Earlier
from diffreplay.lessons.jobs import MODEL, LessonJobs
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.page import write_lesson
from diffreplay.lessons.workplace import Workplace
from diffreplay.report.entries import entry_of
from diffreplay.storage.header import describe_model
from diffreplay.storage.lesson_scores import scores_table
from diffreplay.storage.model_folder import MOST_COPIES, SCORES, Manifest
from diffreplay.storage.sampler_note import note_sampler
from diffreplay.storage.standalone import copy_model
from diffreplay.storage.tables import read_table, write_table


def assemble(lesson: LessonJobs, workplace: Workplace, request: str, allow_copies: bool) -> None:
    """Make the folder at `workplace.model`. `request` is the digest by which the same command is known again."""
    choice = lesson.choice
    scores = read_table(Path(lesson.job("score_lesson").output)) if choice.draws else _counts(lesson)
    copied = _newly_copied(scores)
    if copied and not allow_copies:
        _refuse_copies(copied, workplace)

    folder = workplace.new_model_folder()
    for name, path in lesson.kept_files().items():
        if name == MODEL:
            _copy_generator(lesson, path, folder / MODEL, copied)
        else:
            link_or_copy(_earlier_twin(path, choice.earlier) or path, folder / name)
    earlier_scores = [read_table(choice.earlier.folder / SCORES)] if choice.earlier else []
    told_apart = read_table(Path(lesson.job("keep_classifier").outputs["scores"]))
    write_table(folder / SCORES, pa.concat_tables([*earlier_scores, scores, told_apart]))

    manifest = Manifest(
        lesson=lesson.number,
        strategy=lesson.study.strategies[0] if choice.draws else "none",
        recipe=choice.recipe,
        name=workplace.out.resolve().name,
        made_from=choice.start.given.resolve().name if choice.start else None,
        config=_config_to_keep(lesson),
        warnings=_warnings(lesson),
        request=request,
    )
    write_lesson(folder, manifest, _what_it_did(lesson) if choice.draws else "")


def _counts(lesson: LessonJobs) -> pa.Table:
    """Make the scores of a lesson that only classifies: each class's pictures, and the last lesson with some."""
    known = Lesson(lesson.earlier.folder).classes if lesson.earlier else {}
    metrics = {
        name: {"pictures": facts["pictures"], "taught_in": facts["taught_in"], "scored": 1}
        for name, facts in known.items()
    }
    for row in read_table(Path(lesson.job("check_data").output)).to_pylist():
        earlier_pictures = known.get(row["name"], {}).get("pictures", 0)
        metrics[row["name"]] = {"pictures": earlier_pictures + row["train"], "taught_in": lesson.number, "scored": 1}
    return scores_table(lesson.number, metrics)


def _newly_copied(scores: pa.Table) -> dict[str, float]:
    """Give the share of near copies in each class that has too many."""
    rows = [row for row in scores.to_pylist() if row["metric"] == "near_copies_now"]
    return {row["class"]: row["value"] for row in rows if row["value"] >= MOST_COPIES}


def _refuse_copies(copied: dict[str, float], workplace: Workplace) -> None:
    for preview in workplace.work.rglob("*.png"):
        preview.unlink()
    shares = ", ".join(f"{share:.0%} of those of '{name}'" for name, share in copied.items())
    raise DiffreplayError(
        f"No model is written, as its samples are near copies of real pictures: {shares}. Give such a class more "
        "pictures, or train for less long. To have the classifier alone, add --classify-only --force. To have it all "
        f"anyway, add --allow-copies, which finishes from the training in {workplace.folder}. That folder holds the "
        "model, so delete it if you do none of these."
    )


def _earlier_twin(file: Path, earlier: Earlier | None) -> Path | None:
    """Find the same file in the earlier folder. Linked to that, a public encoder is on the disk only once."""
    if earlier and earlier.manifest.sha256.get(file.name) == file_digest(file):
        return earlier.folder / file.name
    return None


def _copy_generator(lesson: LessonJobs, source: Path, target: Path, newly_copied: Collection[str]) -> None:
    """Put the model into its folder. What is known of its copies goes into its header, and so wherever it goes."""
    start = lesson.choice.start
    names = [*newly_copied, *(start.copied if start else ())]
    description = describe_model(source)
    changes: dict[str, Any] = {"copied": [label for label, name in description["classes"] if name in names]}
    if lesson.keeps_experts and "experts" not in description:
        # A first lesson trains a plain network, which is the first expert from now on.
        changes["experts"] = [{"task": description["tasks"], "pictures": description["pictures"]}]
    copy_model(source, target, changes)
    note_sampler(target, lesson.study.as_seen_by(lesson.study.strategies[0]).sampler)


def _config_to_keep(lesson: LessonJobs) -> dict[str, Any]:
    kept: Any = {"data": set(INHERITED_KEYS["data"])}
    if lesson.choice.draws:
        kept |= dict.fromkeys(("seeds", "model", "sampler", "train", "compute"), True)
    study = lesson.study.as_seen_by(lesson.study.strategies[0])
    # The LoRA file has become a part of the model, and its path may name its owner.
    return study.model_dump(mode="json", include=kept, exclude={"model": {"lora"}})


def _warnings(lesson: LessonJobs) -> tuple[str, ...]:
    texts = list(lesson.warnings)
    for job in lesson.jobs:
        if job.stage != "try_plugins":
            texts += json.loads(Path(job.record).read_bytes())["warnings"]
    return tuple(dict.fromkeys(texts))


def _what_it_did(lesson: LessonJobs) -> str:
    strategy = lesson.study.strategies[0]
    steps = read_table(Path(lesson.job("train_task").outputs["history"])).num_rows
    entry = entry_of(lesson.study, strategy, keeps_pictures=False)
    return f"This lesson took {steps} steps by {strategy}. {entry.does}"
