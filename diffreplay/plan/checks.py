"""Faults that only show once the config meets the machine, refused before any job starts."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from diffreplay.checkpoints import describe_checkpoint
from diffreplay.config.stages import Task
from diffreplay.config.study import Study
from diffreplay.errors import DiffreplayError, suggest


def inherited_classes(study: Study, folder: Path) -> dict[int, str]:
    """The classes of the checkpoint that the study starts from, if its network is the study's."""
    if study.start_from is None:
        return {}
    path = Path(study.start_from).expanduser()
    if path.resolve().is_relative_to(folder.resolve()):
        raise DiffreplayError(f"start_from: {path} belongs to this run, which would overwrite it. Give run a new name.")
    saved = describe_checkpoint(path, "diffusion model")
    needed = _flat(saved["model"], saved["shape"])
    for name in study.strategies:
        actual = _flat(study.as_seen_by(name).model.model_dump(mode="json"), study.data.shape.model_dump())
        if differences := [f"{key}: {value}" for key, value in needed.items() if actual[key] != value]:
            raise DiffreplayError(
                f"start_from: {path} is another network. To continue it, set {'; '.join(differences)}"
            )
    return dict(saved["classes"])


def check_capacity(study: Study, tasks: list[Task]) -> None:
    highest = max(each.label for task in tasks for each in task.classes)
    capacity = min(study.as_seen_by(name).model.max_classes for name in study.strategies)
    if highest >= capacity:
        raise DiffreplayError(f"model.max_classes: is {capacity}, but the data needs at least {highest + 1}.")


def check_rare_classes(study: Study, tasks: list[Task]) -> None:
    names = [each.name for task in tasks for each in task.classes]
    for name in study.stream.rare_classes or ():
        if name not in names:
            raise DiffreplayError(f"stream.rare_classes: the study has no class '{name}'. {suggest(name, names)}")


def check_extras(study: Study) -> None:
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


def _flat(model: Mapping[str, object], shape: Mapping[str, int]) -> dict[str, object]:
    image = {"data.image_size": shape["size"], "data.channels": shape["channels"]}
    return {f"model.{key}": value for key, value in model.items()} | image
