"""Faults that only show once the config meets the machine, refused before any job starts."""

import re
from importlib.util import find_spec
from pathlib import Path

from diffreplay.config.study import Study
from diffreplay.errors import DiffreplayError, suggest
from diffreplay.lesson_folder import MANIFEST
from diffreplay.stages import TaskData


def check_capacity(study: Study, tasks: list[TaskData]) -> None:
    highest = max(each.label for task in tasks for each in task.classes)
    capacity = min(study.as_seen_by(name).model.max_classes for name in study.strategies)
    if highest >= capacity:
        raise DiffreplayError(f"model.max_classes: is {capacity}, but the data needs at least {highest + 1}.")


def check_rare_classes(study: Study, tasks: list[TaskData]) -> None:
    names = [each.name for task in tasks for each in task.classes]
    for name in study.stream.rare_classes or ():
        if name not in names:
            raise DiffreplayError(f"stream.rare_classes: the study has no class '{name}'. {suggest(name, names)}")


def check_pretrained(study: Study) -> None:
    name = study.model.pretrained
    if not name or study.start_from:
        return
    if (folder := Path(name).expanduser()).is_file() or (folder / MANIFEST).exists():
        raise DiffreplayError(f"model.pretrained: {name} is no diffusers folder. Give our own to --from or start_from.")
    if not (folder.is_dir() or re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", name)):
        raise DiffreplayError(f"model.pretrained: {name} is neither a folder nor a hub id such as owner/model.")


def check_extras(study: Study) -> None:
    check_pretrained(study)
    evaluation = study.evaluation
    needs = {
        "evaluation.extra_metrics: fd_dino": ("fd_dino" in evaluation.extra_metrics, "transformers"),
        "execution.tensorboard:": (study.execution.tensorboard, "tensorboard"),
    }
    for setting, (wanted, package) in needs.items():
        if wanted and find_spec(package) is None:
            raise DiffreplayError(f"{setting} needs a package that is not installed: pip install {package}")
    weights = {
        "fid": ("inception_weights", evaluation.inception_weights),
        "fd_dino": ("dino_weights", evaluation.dino_weights),
    }
    for setting, path in (weights[metric] for metric in evaluation.extra_metrics):
        if path is not None and not Path(path).expanduser().exists():
            raise DiffreplayError(f"evaluation.{setting}: {path} does not exist.")
