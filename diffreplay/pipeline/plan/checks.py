"""What shows only once the config meets the data and the machine, and is refused before any job starts."""

import difflib
from importlib.util import find_spec
from pathlib import Path

from diffreplay.config.base import PluginSpec
from diffreplay.config.consistency import check_class_conditional
from diffreplay.config.study import Study
from diffreplay.config.train import Train
from diffreplay.core.errors import DiffreplayError, suggest
from diffreplay.data.tasks import TaskData
from diffreplay.pipeline.plan.outline import check_spelling
from diffreplay.pipeline.plan.place import Setup, is_text_to_image
from diffreplay.storage.model_folder import MANIFEST


def check_setup(setup: Setup) -> None:
    _check_capacity(setup.study, setup.tasks)
    _check_rare_classes(setup.study, setup.tasks)
    _check_pretrained(setup.study)
    _check_kind_of_model(setup)
    _check_refinements(setup)
    _check_extras(setup.study)
    _check_rules(setup.study)


def _check_capacity(study: Study, tasks: list[TaskData]) -> None:
    highest = max(taught.label for task in tasks for taught in task.classes)
    capacity = min(study.as_seen_by(name).model.max_classes for name in study.strategies)
    if highest >= capacity and study.start_from:
        raise DiffreplayError(
            f"{study.start_from} has room for {capacity} classes, and with these it would need {highest + 1}. "
            "That room is fixed when a model is made, so these need a new model, with a larger model.max_classes."
        )
    if highest >= capacity:
        raise DiffreplayError(f"model.max_classes: is {capacity}, but the data needs at least {highest + 1}.")


def _check_rare_classes(study: Study, tasks: list[TaskData]) -> None:
    names = [taught.name for task in tasks for taught in task.classes]
    for name in study.stream.rare_classes or ():
        if name not in names:
            raise DiffreplayError(f"stream.rare_classes: the study has no class '{name}'. {suggest(name, names)}")


def _check_pretrained(study: Study) -> None:
    name = study.model.pretrained
    if not name or study.start_from:
        return
    folder = Path(name).expanduser()
    if folder.is_file() or (folder / MANIFEST).exists():
        raise DiffreplayError(
            f"model.pretrained: {name} is no diffusers folder. Give a model of diffreplay, or a LoRA, to --from or "
            "start_from. A pipeline in one file must first be saved as a folder, by diffusers' save_pretrained."
        )


def _check_kind_of_model(setup: Setup) -> None:
    for name in setup.study.strategies:
        study = setup.as_seen_by(name)
        if is_text_to_image(study.model.pretrained, setup.start):
            _check_text_to_image(study, setup)
            continue
        try:
            check_class_conditional(study)
        except ValueError as error:
            raise DiffreplayError(f"{error}.") from None


def _check_text_to_image(study: Study, setup: Setup) -> None:
    if study.train.learning_rate == Train().learning_rate:
        raise DiffreplayError(
            f"train.learning_rate: {study.train.learning_rate} is for a small network from scratch, and would ruin "
            "Stable Diffusion. Lay your config over workflow/presets/text_to_image.yaml."
        )
    if study.model.lora and not Path(study.model.lora).expanduser().is_file():
        raise DiffreplayError(f"model.lora: there is no file {study.model.lora}.")
    # One config may serve many lessons, so only a name that looks mistyped is refused.
    names = [taught.name for task in setup.tasks for taught in task.classes]
    without_prompt = [name for name in names if name not in study.data.prompts]
    known = [*names, *(setup.start.classes.values() if setup.start else ())]
    for key in study.data.prompts.keys() - set(known):
        meant = difflib.get_close_matches(key, without_prompt, n=1, cutoff=0.8)
        if meant:
            raise DiffreplayError(
                f"data.prompts: there is no class '{key}', and '{meant[0]}' has no prompt. Give it one."
            )


def _check_refinements(setup: Setup) -> None:
    """Look over a user's reward and refiner, which are first loaded only when a whole task has been trained."""
    for name in setup.study.strategies:
        strategy = setup.as_seen_by(name).strategy(name)
        for role, code in {"reward": strategy.reward, "refiner": strategy.refiner}.items():
            if isinstance(code, PluginSpec):
                check_spelling(role, code)


def _check_extras(study: Study) -> None:
    evaluation = study.evaluation
    if study.execution.tensorboard and find_spec("tensorboard") is None:
        raise DiffreplayError("execution.tensorboard: needs a package that is not installed: pip install tensorboard")
    weights = {
        "fid": ("inception_weights", evaluation.inception_weights),
        "fd_dino": ("dino_weights", evaluation.dino_weights),
    }
    for metric in evaluation.extra_metrics:
        if metric not in weights:
            continue
        setting, path = weights[metric]
        if path is not None and not Path(path).expanduser().exists():
            raise DiffreplayError(f"evaluation.{setting}: {path} does not exist.")


def _check_rules(study: Study) -> None:
    for file in study.rules:
        if not Path(file).expanduser().is_file():
            raise DiffreplayError(f"rules: there is no file {file}, as seen from {Path.cwd()}.")
