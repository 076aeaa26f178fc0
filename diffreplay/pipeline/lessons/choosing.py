"""A lesson's settings: from the user's config, then the model that it continues, then the pictures."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diffreplay.config.base import merged, validate
from diffreplay.config.data import Data, Source
from diffreplay.config.learning import Model
from diffreplay.config.study import Study, load_study
from diffreplay.data.sources.catalogue import source_at
from diffreplay.errors import DiffreplayError
from diffreplay.lesson_folder import Manifest, Recipe
from diffreplay.pipeline.lessons.recipes import Look, look_at, pick_recipe, settings_of, steps_per_class
from diffreplay.pipeline.plan.start import Start

DEFAULT_STRATEGY = "faithful_replay"
# More threads than this gain little on so small a network.
MOST_THREADS = 8
_OF_A_STUDY = ("run", "strategies", "seeds_by_strategy", "sweeps", "start_from")
_OF_ITS_TASKS = ("source", "path", "classes_per_task", "class_order", "tasks", "sequence", "split")

logger = logging.getLogger(__name__)


def lesson_study(
    pictures: Path,
    start: Start | None,
    earlier: Manifest | None,
    strategy: str | None,
    config: Mapping[str, Any],
    minutes: float | None = None,
) -> tuple[Study, Recipe]:
    """The lesson as a study of one task, one strategy and one seed."""
    validate(
        Study,
        {key: value for key, value in config.items() if key in ("data", "model") and not isinstance(value, Mapping)},
    )
    own = {key: value for key, value in config.items() if key not in _OF_A_STUDY}
    own["data"] = {key: value for key, value in config.get("data", {}).items() if key not in _OF_ITS_TASKS}
    data = validate(Data, own["data"] | source_at(pictures))
    source = Source(**data.model_dump(include=set(Source.model_fields)))
    look = look_at(source)
    classes, has_colour = look.classes, look.has_colour
    recipe, reason = _recipe(look, start, earlier, minutes, own)
    logger.info("The recipe is '%s': %s.", recipe, reason)
    preset = settings_of(recipe)
    chosen: dict[str, Any] = {
        "data": {
            "image_size": 28 if look.side <= 28 and recipe == "default" else 32,
            "channels": 3 if has_colour else 1,
        },
        "model": {"max_classes": max(Model().max_classes, 2 * classes)},
        "train": {"steps": steps_per_class(recipe, has_colour) * max(classes, 2)},
        "compute": {"threads": min(_cores(), MOST_THREADS)},
    }
    # A network of the user's own choosing takes nothing from the preset's.
    chosen = merged(preset | ({"model": {}} if start or _shapes_the_network(own) else {}), chosen)
    fixed = {
        "strategies": [strategy or (earlier.strategy if earlier else DEFAULT_STRATEGY)],
        "start_from": str(start.given) if start else None,
        "data": {"source": data.source, "path": data.path, "classes_per_task": max(classes, 1)},
        # There is no future for a reward model to see, and it must not forget the past.
        "protocol": {"leak_free": True},
    }
    study = load_study(merged(merged(merged(chosen, _inherited(start, earlier)), own), fixed))
    _check_strategy(study)
    if has_colour and study.data.shape.channels == 1:
        logger.warning("Warning: the model is grey, so these pictures are learned without their colour.")
    return study.model_copy(update={"seeds": study.seeds[:1]}), recipe


def _recipe(
    look: Look, start: Start | None, earlier: Manifest | None, minutes: float | None, own: Mapping[str, Any]
) -> tuple[Recipe, str]:
    if earlier:
        return earlier.recipe, "the first lesson chose it"
    if name := (start.description if start else own).get("model", {}).get("pretrained"):
        return "pretrained", f"the model starts from {name}"
    is_free = not (start or _shapes_the_network(own) or {"image_size", "channels"} & own["data"].keys())
    recipe, reason = pick_recipe(look, minutes, may_be_pretrained=is_free)
    return recipe, reason + "; the network stays the checkpoint's" * bool(start)


def _shapes_the_network(own: Mapping[str, Any]) -> bool:
    return bool(own.get("model", {}).keys() - {"max_classes"})


def _inherited(start: Start | None, earlier: Manifest | None) -> dict[str, Any]:
    """Nothing that names code is taken over: that runs only if the user's config names it again."""
    if start is None:
        return {}
    saved = start.description
    inherited = {
        "model": {key: value for key, value in saved["model"].items() if key not in ("backbone", "objective", "base")},
        "data": {"image_size": saved["shape"]["size"], "channels": saved["shape"]["channels"]},
    }
    if earlier:
        inherited |= {key: earlier.config[key] for key in ("seeds", "sampler")}
        inherited["data"] |= earlier.config.get("data", {})
        inherited["train"] = {key: earlier.config["train"][key] for key in ("label_dropout", "flip", "shift")}
    return inherited


def _check_strategy(study: Study) -> None:
    name = study.strategies[0]
    parts = study.strategy(name)
    reasons = {
        "learns from a stream": parts.memory,
        "is no diffusion model": parts.learner != "diffusion",
        "needs every earlier picture": parts.replay == "all",
        "needs a reward model that knows the earlier classes": parts.refinement == "teacher"
        or parts.selection == "filter",
    }
    for reason in (reason for reason, applies in reasons.items() if applies):
        raise DiffreplayError(f"The strategy {name} {reason}, so it cannot teach a lesson. Try {DEFAULT_STRATEGY}.")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
