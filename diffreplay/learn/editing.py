"""A model folder with a class under another name, or without some classes."""

import logging
import shutil
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from diffreplay.checkpoints import (
    DIFFUSION_MODEL,
    METHODS_STATE,
    MOMENTS,
    STATE_FILES,
    STATE_KINDS,
    STATISTICS,
    STORED,
    describe_checkpoint,
    load_checkpoint,
    save_checkpoint,
)
from diffreplay.config.base import PluginSpec, validate
from diffreplay.config.learning import Train
from diffreplay.config.running import Compute
from diffreplay.data.image_set import ImageSet, drawn_from, read_images, write_images
from diffreplay.data.tables import read_table, write_table
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.diffusion.sampling import generate
from diffreplay.errors import DiffreplayError, suggest
from diffreplay.evaluation.lessons import FixedFeatures, load_yardstick, save_yardstick, score_lesson
from diffreplay.fingerprint import digest
from diffreplay.hardware import select_hardware
from diffreplay.learn.jobs import SAMPLES_PER_CLASS
from diffreplay.learn.without_generator import keep_classes
from diffreplay.learn.workplace import Workplace
from diffreplay.lesson_folder import FEATURES, MANIFEST, SCORES, SHOWN, SUMMARIES, YARDSTICK, Manifest, read_manifest
from diffreplay.model_header import BASE, named_code
from diffreplay.pipeline.start import Start
from diffreplay.report.lesson import Lesson, write_lesson
from diffreplay.training.hooks import LoadedMethod
from diffreplay.training.resume import Resumable
from diffreplay.training.state import load_denoiser, save_denoiser
from diffreplay.training.tasks import TaskSettings, TaskTraining

MODEL, STATE = "model.safetensors", "model.state.safetensors"
FORGETTING_STEPS, REPLAYED_PER_CLASS = 200, 100
# Of the rate at which the model learned. Most of what it knows is to stay as it is.
FORGETTING_RATE = 0.25
_DISTILLATION = PluginSpec.model_validate(
    {"use": "diffreplay.methods.distillation:Distillation", "weight": 2.0, "denoise_share": 0, "lowest_timestep": 0}
)

logger = logging.getLogger(__name__)


def rename(folder: str | Path, old: str, new: str, out: str | Path) -> Lesson:
    """Write to `out` the model of `folder`, with the class `old` named `new`. It draws the same images."""
    start, manifest, place = _opened(folder, out, ["rename", old, new])
    if place.is_finished:
        return Lesson(place.out.resolve())
    (old,), new = _known(start, [old]), unicodedata.normalize("NFC", new)
    if not new.strip():
        raise DiffreplayError("The new name is empty.")
    for name in (known := Lesson(start.given).classes):
        if name != old and name.casefold().strip() == new.casefold().strip():
            raise DiffreplayError(f"'{name}' is the name of another class, and two classes cannot be joined.")
    names = {name: name for name in known} | {old: new}
    with place.held():
        _copy(start.given, manifest, place.model)
        write_table(place.model / SCORES, _scores_of(start.given, names))
        keep_classes(place.model / SUMMARIES, names)
        shown = None if manifest.recipe == "classifier" else _rename_in_generator(start, place.model, names)
        write_lesson(place.model, _without(manifest, [old]), shown, "A class has been renamed since.")
        place.deliver()
    return Lesson(place.out.resolve())


def _rename_in_generator(start: Start, folder: Path, renamed: Mapping[str, str]) -> ImageSet:
    """Returns the samples to show."""
    names = {label: renamed[name] for label, name in start.classes.items()}
    _rewrite_names(folder / MODEL, names)
    standards = load_yardstick(folder / YARDSTICK)
    save_yardstick(folder / YARDSTICK, {label: replace(each, name=names[label]) for label, each in standards.items()})
    _keep_stored(folder, names)
    # A checkpoint that names code runs none unasked, so its page shows only how the classes were.
    if named_code(start.description):
        return ImageSet(np.empty((0, *start.shape.dimensions), np.uint8), np.empty(0, np.int64), {})
    model = load_denoiser(folder / MODEL)
    return model.codec.decoded(generate(model, dict.fromkeys(names, SHOWN), start.sampler, seed=0))


def _scores_of(folder: Path, names: Mapping[str, str]) -> pa.Table:
    """Those of these classes, each under its new name."""
    scores = read_table(folder / SCORES)
    scores = scores.filter([name in names for name in scores["class"].to_pylist()])
    renamed = [names[name] for name in scores["class"].to_pylist()]
    return scores.set_column(scores.schema.get_field_index("class"), "class", [renamed])


def forget(folder: str | Path, classes: Sequence[str], out: str | Path, *, steps: int = FORGETTING_STEPS) -> Lesson:
    """Write to `out` the model of `folder`, taught not to draw these classes, and without what describes them."""
    start, manifest, place = _opened(folder, out, ["forget", classes, steps])
    if place.is_finished:
        return Lesson(place.out.resolve())
    forgotten = _known(start, [classes] if isinstance(classes, str) else classes)
    if not (names := {name: name for name in Lesson(start.given).classes if name not in forgotten}):
        raise DiffreplayError("No class would be left. Delete the folder.")
    if manifest.recipe == "classifier":
        with place.held():
            _copy(start.given, manifest, place.model)
            write_table(place.model / SCORES, _scores_of(start.given, names))
            keep_classes(place.model / SUMMARIES, names)
            write_lesson(place.model, _without(manifest, forgotten), None, "")
            place.deliver()
        return Lesson(place.out.resolve())
    left = {label: name for label, name in start.classes.items() if name in names}
    gone = [label for label in start.classes if label not in left]
    states = describe_checkpoint(start.given / STATE, METHODS_STATE)["methods"] if STATE in manifest.sha256 else []
    if own := [*named_code(start.description), *(name for name in states if not name.startswith("("))]:
        raise DiffreplayError(f"Only you know what {', '.join(own)} keeps of a class, so it cannot be forgotten here.")
    train = validate(Train, manifest.config["train"] | {"steps": steps, "max_views": None})
    with place.held():
        _copy(start.given, manifest, place.model, but=[BASE])
        logger.info("Teaching the model, in %d steps, to draw what is left in place of what it forgets", steps)
        model = _unlearned(start, gone, train)
        save_denoiser(place.model / MODEL, model)
        _keep_stored(place.model, left)
        for state in (MOMENTS, STATISTICS):
            _keep_moments(place.model / STATE_FILES[state], STATE_KINDS[state], left)
        standards = {label: each for label, each in load_yardstick(place.model / YARDSTICK).items() if label in left}
        features = FixedFeatures(place.model / FEATURES, model.device, model.codec)
        samples = generate(model, dict.fromkeys(left, SAMPLES_PER_CLASS), start.sampler, seed=0)
        scores, shown = score_lesson(manifest.lesson + 1, samples, None, standards, features)
        save_yardstick(place.model / YARDSTICK, standards)
        write_table(place.model / SCORES, pa.concat_tables([_scores_of(start.given, names), scores]))
        keep_classes(place.model / SUMMARIES, names)
        later = _without(manifest, forgotten)
        does = f"This lesson took {steps} steps to forget {len(gone)} class{'es' * (len(gone) > 1)}."
        write_lesson(place.model, later.model_copy(update={"lesson": manifest.lesson + 1}), shown, does)
        place.deliver()
    return Lesson(place.out.resolve())


def _unlearned(start: Start, gone: Sequence[int], train: Train) -> Denoiser:
    """As in Selective Amnesia (Heng and Soh 2023): those labels learn other images, and the rest is distilled."""
    model = load_denoiser(start.model).to_device(hardware := select_hardware(Compute()))
    left, tasks, frozen_by = (
        [label for label in model.classes if label not in gone],
        model.tasks_learned,
        model.frozen_by,
    )
    trained = [weights.requires_grad for weights in model.parameters()]
    replay = generate(
        model, dict.fromkeys(left, REPLAYED_PER_CLASS), start.sampler.model_copy(update={"guidance": 1}), 1
    )
    labels = np.random.default_rng(0).choice(gone, len(replay))
    others = ImageSet(replay.pixels, labels, {label: model.classes[label] for label in gone})
    gentle = train.model_copy(update={"learning_rate": FORGETTING_RATE * train.learning_rate})
    settings = TaskSettings(task=tasks + 1, model=model.settings, train=gentle, replay_share=0.6)
    TaskTraining(others, replay, model, settings, hardware, [LoadedMethod("kept", _DISTILLATION)]).train(Resumable())

    with torch.no_grad():
        # Its own rows describe a class too. They begin again as that of a label which no class has.
        unused = [label for label in range(model.no_class) if label not in model.classes] or [model.no_class]
        for table in (each for each in model.modules() if isinstance(each, nn.Embedding)):
            if table.num_embeddings == model.no_class + 1:
                table.weight[list(gone)] = table.weight[unused[-1]].clone()
    for weights, was_trained in zip(model.parameters(), trained, strict=True):
        weights.requires_grad_(was_trained)
    model.classes = {label: model.classes[label] for label in left}
    model.pictures = {label: count for label, count in model.pictures.items() if label in left}
    model.copied = tuple(label for label in model.copied if label in left)
    model.extensions = tuple(
        each._replace(classes=tuple(pair for pair in each.classes if pair[0] in left)) for each in model.extensions
    )
    # The old base has not forgotten, so the checkpoint holds all its weights itself.
    model.tasks_learned, model.frozen_by, model.base_file = tasks, frozen_by, None
    return model


def _opened(folder: str | Path, out: str | Path, edit: Sequence[object]) -> tuple[Start, Manifest, Workplace]:
    """The place is finished only if this very edit has written it."""
    start, place = Start(Path(folder).expanduser()), Workplace(Path(out).expanduser())
    if not (start.given.is_dir() and (manifest := read_manifest(start.given))):
        raise DiffreplayError(f"{start.given} is no model folder of diffreplay learn: it has no {MANIFEST}.")
    manifest = manifest.model_copy(update={"request": digest([*edit, manifest.sha256])})
    if not (place.is_finished and (done := read_manifest(place.out)) and done.request == manifest.request):
        place.check(start.given)
    if place.has_training:
        raise DiffreplayError(f"{place.folder} holds the training of a lesson. Name another folder than {place.out}.")
    return start, manifest, place


def _known(start: Start, names: Iterable[str]) -> list[str]:
    known = Lesson(start.given).classes
    wanted = list(dict.fromkeys(unicodedata.normalize("NFC", str(name)) for name in names))
    for name in (name for name in wanted or [""] if name not in known):
        raise DiffreplayError(f"The model has no class '{name}'. {suggest(name, known)}")
    return wanted


def _copy(folder: Path, manifest: Manifest, target: Path, but: Sequence[str] = ()) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    for name in (Path(name).name for name in manifest.sha256 if name not in but):
        shutil.copyfile(folder / name, target / name)


def _rewrite_names(path: Path, names: Mapping[int, str]) -> None:
    """A base keeps its names: the model refers to it by its digest, and nothing shows them."""
    weights, description = load_checkpoint(path, DIFFUSION_MODEL)
    holders: list[dict[str, Any]] = [description, *description.get("extensions", ())]
    for holder in holders:
        holder["classes"] = [(label, names[label]) for label, _ in holder["classes"]]
    save_checkpoint(path, DIFFUSION_MODEL, weights, description)


def _keep_stored(folder: Path, names: Mapping[int, str]) -> None:
    if (path := folder / STATE_FILES[STORED]).exists():
        stored = read_images(path)
        kept = stored.take(np.flatnonzero(np.isin(stored.labels, list(names))))
        if len(kept):
            own = {label: names[label] for label in stored.names if label in names}
            write_images(path, replace(kept, names=own), drawn_from(path) * len(kept) // len(stored))
        else:
            path.unlink()


def _keep_moments(path: Path, kind: str, names: Mapping[int, str]) -> None:
    if path.exists():
        state, description = load_checkpoint(path, kind)
        kept = {key: tensor for key, tensor in state.items() if int(key.partition(".")[2]) in names}
        labels = [label for label in description["labels"] if label in names]
        save_checkpoint(path, kind, kept, description | {"labels": labels})


def _without(manifest: Manifest, names: Sequence[str]) -> Manifest:
    """Less the warnings that name these classes."""
    warnings = tuple(text for text in manifest.warnings if not any(name in text for name in names))
    return manifest.model_copy(update={"warnings": warnings})
