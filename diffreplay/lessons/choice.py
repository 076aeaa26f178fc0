"""A lesson's settings: from the user's config, then the model that it continues, then the recipe."""

import difflib
import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from diffreplay.classify.summaries import Summaries
from diffreplay.config.base import merged, validate
from diffreplay.config.data import Data, Source
from diffreplay.config.study import Study, load_study
from diffreplay.core.errors import DiffreplayError, printable
from diffreplay.data.sources.catalogue import open_source, source_at
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.looking import Look, look_at
from diffreplay.lessons.recipes import DEFAULT_STRATEGY, RecipePicker, preset_of
from diffreplay.pipeline.plan.memory import USUAL_AUTOENCODER_STEP, require_memory
from diffreplay.pipeline.run.gpus import has_usable_gpu
from diffreplay.storage.checkpoints import is_foreign_safetensors
from diffreplay.storage.model_folder import SUMMARIES, Manifest, Recipe, read_manifest
from diffreplay.storage.start import Start

# What a lesson takes from the one before, beside the network, the seed and the sampler.
INHERITED_KEYS = {"data": ("fit", "background", "white_level"), "train": ("label_dropout", "flip", "shift")}
_STUDY_ONLY_KEYS = ("run", "strategies", "baseline", "seeds_by_strategy", "sweeps", "start_from")
_STUDY_ONLY_DATA_KEYS = ("source", "path", "classes_per_task", "class_order", "tasks", "sequence", "split")
# More threads than this gain little on so small a network.
MOST_THREADS = 8
MOST_STEPS = 10_000_000
MOST_CLASSES = 100_000

logger = logging.getLogger(__name__)


class Earlier(NamedTuple):
    """The model folder that a lesson goes on from."""

    folder: Path
    manifest: Manifest


@dataclass(frozen=True)
class Choice:
    """All that has been settled about a lesson before it runs."""

    study: Study
    """The lesson as a study, with one task, one strategy and one seed."""
    recipe: Recipe
    start: Start | None
    earlier: Earlier | None
    """A first lesson has no earlier folder. Nor has one whose `start` is a study's checkpoint."""
    known_classes: Mapping[int, str]
    pictures: int = 0
    most_steps: int = 0
    """The training takes no more, however much time there is."""

    @property
    def draws(self) -> bool:
        return self.recipe != "classifier"

    def with_steps(self, steps: int) -> "Choice":
        train = self.study.train.model_copy(update={"steps": steps})
        return replace(self, study=self.study.model_copy(update={"train": train}))


def beginning_of(
    start: str | Path | None, pretrained: str | Path | None, config: Mapping[str, Any]
) -> tuple[Start | None, dict[str, Any]]:
    """Open the model that a lesson goes on from. A pretrained one, or somebody's LoRA file, goes into the config."""
    config = merged(config, {"model": {"pretrained": str(pretrained)}}) if pretrained else dict(config)
    if start is None:
        return None, config
    path = Path(start).expanduser()
    if not path.exists():
        raise DiffreplayError(f"The model to start from, {path}, does not exist. A published one follows --pretrained.")
    if is_foreign_safetensors(path):
        return None, merged(config, {"model": {"lora": str(path)}})
    return Start(path), config


def choose(
    pictures: Path,
    start: Start | None,
    config: Mapping[str, Any],
    strategy: str | None = None,
    minutes: float | None = None,
    size: int | str | None = None,
    classify_only: bool = False,
) -> Choice:
    manifest = read_manifest(start.model.parent) if start else None
    earlier = Earlier(start.model.parent, manifest) if start and manifest else None
    user_config = _without_study_keys(config)
    if classify_only or (manifest and manifest.recipe == "classifier"):
        if strategy or minutes or size:
            raise DiffreplayError(
                "A lesson that only classifies trains nothing, so it has no strategy, minutes or size."
            )
        return _for_a_classifier(pictures, start, earlier, user_config)
    if size is not None:
        user_config = merged(user_config, {"data": {"image_size": size}})
    return _for_a_generator(pictures, start, earlier, user_config, strategy, minutes)


def _for_a_classifier(
    pictures: Path, start: Start | None, earlier: Earlier | None, user_config: Mapping[str, Any]
) -> Choice:
    known = list(Lesson(earlier.folder).classes) if earlier else []
    summaries = earlier.folder / SUMMARIES if earlier else None
    is_summarised = summaries and summaries.exists() and Summaries.load(summaries).names == set(known)
    if start and not is_summarised:
        raise DiffreplayError(f"{start.given} has too little of some classes to go on without its generator.")
    inherited = {"data": earlier.manifest.config.get("data", {})} if earlier else {}
    used = {key: value for key, value in user_config.items() if key in ("data", "judge", "compute", "execution")}
    fixed = {
        # The check of the data needs some shape, and the classifier has its own.
        "data": source_at(pictures) | {"classes_per_task": MOST_CLASSES, "image_size": 32, "channels": 3},
        "model": {"max_classes": MOST_CLASSES},
        "strategies": ["finetune"],
    }
    study = load_study(reduce(merged, [{"compute": {"threads": _threads()}}, inherited, used, fixed]))
    _say_which_are_new(study.data, known)
    return Choice(study, "classifier", start, earlier, dict(enumerate(known)))


def _for_a_generator(
    pictures: Path,
    start: Start | None,
    earlier: Earlier | None,
    user_config: Mapping[str, Any],
    strategy: str | None,
    minutes: float | None,
) -> Choice:
    inherited = _inherited(start, earlier)
    known = start.classes if start else {}
    data = validate(Data, inherited.get("data", {}) | user_config["data"] | source_at(pictures))
    look = look_at(_source_of(data))
    _say_which_are_new(data, known.values())

    has_gpu = has_usable_gpu(validate(Study, {"compute": user_config.get("compute", {})}).compute)
    picker = RecipePicker(look, has_gpu, minutes, user_config, start.description["model"] if start else None)
    recipe, reason = (earlier.manifest.recipe, "the first lesson chose it") if earlier else picker.pick()
    logger.info("The recipe is '%s': %s.", recipe, reason)

    fixed = {
        "strategies": [strategy or (earlier.manifest.strategy if earlier else DEFAULT_STRATEGY)],
        "start_from": str(start.given) if start else None,
        "data": {"source": data.source, "path": data.path, "classes_per_task": max(look.classes, 1)},
        # There is no future for a reward model to see, and it must not forget the past.
        "protocol": {"leak_free": True},
    }
    layers = [
        picker.settings(recipe, data.image_size),
        {"compute": {"threads": _threads()}},
        inherited,
        user_config,
        fixed,
    ]
    study = load_study(reduce(merged, layers))
    _check_strategy(study)
    _check_size(study, start)
    _check_pictures(study, look, user_config)
    require_memory(study)

    most_steps = _most_steps(study, look, user_config)
    study = study.model_copy(update={"seeds": study.seeds[:1]})
    choice = Choice(study, recipe, start, earlier, known, look.pictures, most_steps)
    return choice.with_steps(min(study.train.steps, most_steps))


def _without_study_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Take out of the config what only a study uses."""
    sections = ("data", "model", "train", "compute")
    malformed = {key: config[key] for key in sections if not isinstance(config.get(key, {}), Mapping)}
    # These sections are read before the config is checked as a whole, so one that is no mapping is refused now.
    validate(Study, malformed)
    data = config.get("data", {})
    unused = [key for key in config if key in _STUDY_ONLY_KEYS]
    unused += [f"data.{key}" for key in data if key in _STUDY_ONLY_DATA_KEYS]
    if unused:
        logger.warning("Only a study uses %s. A lesson's strategy is that of --strategy.", ", ".join(sorted(unused)))
    user_config = {key: value for key, value in config.items() if key not in _STUDY_ONLY_KEYS}
    user_config["data"] = {key: value for key, value in data.items() if key not in _STUDY_ONLY_DATA_KEYS}
    return user_config


def _inherited(start: Start | None, earlier: Earlier | None) -> dict[str, Any]:
    """Give the settings that come with the model. Code is not among them: it runs only if the user names it again."""
    if start is None:
        return {}
    network = start.description["model"]
    inherited = {
        "model": {key: value for key, value in network.items() if key not in ("backbone", "objective", "base")},
        "data": {"image_size": f"{start.shape.width}x{start.shape.height}", "channels": start.shape.channels},
    }
    if earlier:
        config = earlier.manifest.config
        inherited |= {"seeds": config["seeds"], "sampler": config["sampler"]}
        for section, keys in INHERITED_KEYS.items():
            then = config.get(section, {})
            inherited[section] = inherited.get(section, {}) | {key: then[key] for key in keys if key in then}
    return inherited


def _most_steps(study: Study, look: Look, user_config: Mapping[str, Any]) -> int:
    train = study.train
    if "steps" in user_config.get("train", {}):
        return train.steps
    if train.max_views is None:
        return MOST_STEPS
    most = max(train.max_views * look.pictures // train.batch_size, 1)
    if most < train.steps:
        logger.info("With %d pictures it takes %d steps at most, or it would learn them by heart.", look.pictures, most)
    return most


def _source_of(data: Data) -> Source:
    return Source(**data.model_dump(include=set(Source.model_fields)))


def _say_which_are_new(data: Data, known: Collection[str]) -> None:
    """Tell the user which classes are new, since a mistyped name would make a class of its own."""
    if not known:
        return
    names = open_source(_source_of(data)).classes().values()
    more = [name for name in names if name in known]
    if more:
        logger.info("More pictures of known classes: %s", printable(", ".join(more)))
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.8)
            hint = f". If you meant the known class '{nearest[0]}', stop now and rename its folder" if nearest else ""
            logger.info("A new class: %s", printable(f"'{name}'{hint}"))


def _check_size(study: Study, start: Start | None) -> None:
    shape = study.data.shape
    if start and shape.size != start.shape.size:
        raise DiffreplayError(
            f"{start.given} draws {start.shape.in_words} pixels for good. Leave out --size and data.image_size."
        )
    # Another autoencoder's step is known only once it has been loaded.
    if study.model.autoencoder == preset_of("latents")["model"]["autoencoder"]:
        shape.require_multiple_of(USUAL_AUTOENCODER_STEP, str(study.model.autoencoder))
    if not start:
        logger.info("The model will draw %s pixels for good. To choose another size, give --size.", shape.in_words)


def _check_pictures(study: Study, look: Look, user_config: Mapping[str, Any]) -> None:
    misfits = look.misfits(study.data.shape, study.data.fit)
    if misfits:
        logger.info(misfits)
    if look.has_colour and study.data.shape.channels == 1 and "channels" not in user_config["data"]:
        raise DiffreplayError(
            "These pictures have colour, and the model is grey for good. To learn them in grey, give a --configfile "
            "with data: {channels: 1}. For colour, start a new model with data: {channels: 3}."
        )


def _check_strategy(study: Study) -> None:
    name = study.strategies[0]
    strategy = study.strategy(name)
    selection = strategy.declaration("selection")
    obstacles = {
        "learns from a stream": strategy.memory,
        "is no diffusion model": strategy.learner != "diffusion",
        "needs every earlier picture": strategy.replay == "all",
        "refines a teacher between two tasks": strategy.refinement == "teacher",
        "needs a reward model that knows the earlier classes": selection and selection.uses_reward_model,
        "would train a classifier task by task, as only a study does": study.classifies,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise DiffreplayError(f"The strategy {name} {obstacle}, so it cannot teach a lesson. Try experts.")


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdigit() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)
