"""The checks of a study that concern several of its keys at once. Each raises a ValueError that names a key."""

from typing import TYPE_CHECKING

from diffreplay.config.base import PluginSpec
from diffreplay.config.catalogue import choices
from diffreplay.config.data import LEAST_LONG_SIDE, LONGEST_IN_LATENTS, LONGEST_IN_PIXELS, SHORTEST_SIDE
from diffreplay.config.sampler import uneven_stride
from diffreplay.config.strategies import BUILT_IN, RESERVED_NAMES, Strategy
from diffreplay.config.sweeps import LONGEST_NAME, owner_of_argument
from diffreplay.core.errors import suggest

if TYPE_CHECKING:
    from diffreplay.config.study import Study


def check_consistency(study: "Study") -> None:
    # The later checks look strategies up by the names that the first ones have checked.
    _check_custom_strategies(study)
    _check_strategy_names(study)
    _check_points(study)
    _check_swept_arguments(study)
    _check_tasks_or_stream(study)
    _check_start(study)
    _check_judge(study)
    _check_class_orders(study)
    _check_image_size(study, LONGEST_IN_LATENTS)
    # Otherwise it takes the model's files to tell what kind it is, so the plan makes these checks.
    if not (study.model.pretrained or study.start_from):
        check_class_conditional(study)


def check_class_conditional(study: "Study") -> None:
    """Refuse what only a text-to-image model can do."""
    _check_guidance(study)
    _check_strides(study)
    _check_image_size(study, LONGEST_IN_LATENTS if study.model.autoencoder else LONGEST_IN_PIXELS)
    for key, value in (("data.prompts", study.data.prompts), ("model.lora", study.model.lora)):
        if value:
            raise ValueError(f"{key}: is for Stable Diffusion, which model.pretrained does not name")


def _check_custom_strategies(study: "Study") -> None:
    # Names are compared in lower case, because the file systems of macOS and Windows do so.
    taken = {*BUILT_IN, *RESERVED_NAMES}
    for name, strategy in study.custom_strategies.items():
        if name.lower() in taken or name.endswith((".yaml", ".parquet", ".html", ".json")):
            raise ValueError(f"custom_strategies.{name}: that name is taken; choose another")
        taken.add(name.lower())
        _check_named_code(study, name, strategy)


def _check_named_code(study: "Study", name: str, strategy: Strategy) -> None:
    for method in strategy.methods:
        if method not in study.methods:
            hint = suggest(method, study.methods) if study.methods else "Define it under the top-level key methods."
            raise ValueError(f"custom_strategies.{name}.methods: unknown method '{method}'. {hint}")
    refiners = [*choices("refiner"), *study.methods]
    if isinstance(strategy.refiner, str) and strategy.refiner not in refiners:
        hint = f"{suggest(strategy.refiner, refiners)} Your own is 'file.py:Class'"
        raise ValueError(f"custom_strategies.{name}.refiner: unknown refiner '{strategy.refiner}'. {hint}")


def _check_strategy_names(study: "Study") -> None:
    known = [*BUILT_IN, *study.custom_strategies]
    for key in ("strategies", "seeds_by_strategy"):
        for name in getattr(study, key):
            if name in known:
                continue
            if name in study.methods:
                example = f"{{{name}: {{methods: [{name}]}}}}"
                raise ValueError(f"{key}: '{name}' is a method. Add custom_strategies: {example}")
            raise ValueError(f"{key}: unknown strategy '{name}'. {suggest(name, known)}")
    if study.baseline is not None and study.baseline not in study.strategies:
        raise ValueError(f"baseline: is not among the strategies. {suggest(study.baseline, study.strategies)}")


def _check_points(study: "Study") -> None:
    for point in study.points:
        if point.strategy not in study.strategies:
            raise ValueError(f"sweeps: '{point.strategy}' is not among the strategies; add it there")
        for method in point.swept_methods:
            if method not in study.methods:
                raise ValueError(f"sweeps: unknown method '{method}'. {suggest(method, study.methods)}")
        if len(point.name.encode()) > LONGEST_NAME:
            raise ValueError(f"sweeps: '{point.name}' names a folder, so it may have {LONGEST_NAME} bytes at most")


def _check_swept_arguments(study: "Study") -> None:
    for sweep in study.sweeps:
        for key in sweep.values:
            owner = owner_of_argument(key)
            if owner is None:
                continue
            name, part = owner
            if name not in study.custom_strategies:
                raise ValueError(f"sweeps: unknown strategy '{name}'. {suggest(name, study.custom_strategies)}")
            if not isinstance(getattr(study.custom_strategies[name], part), PluginSpec):
                raise ValueError(
                    f"sweeps: the {part} of {name} is not given as 'file.py:name', so it takes no arguments"
                )


def _check_tasks_or_stream(study: "Study") -> None:
    on_a_stream = [name for name in study.strategies if study.strategy(name).memory]
    on_tasks = [name for name in study.strategies if name not in on_a_stream]
    if not on_a_stream:
        return
    if on_tasks:
        raise ValueError(
            f"strategies: '{on_a_stream[-1]}' learns from a stream and '{on_tasks[-1]}' from tasks. "
            "Their scores cannot be compared, so give each kind a run of its own"
        )
    if study.start_from or study.model.pretrained:
        key = "start_from" if study.start_from else "model.pretrained"
        raise ValueError(f"{key}: a stream always starts with a new model")
    if study.classifies:
        raise ValueError("classification: is for tasks. On a stream, take the strategy reservoir_classifier")
    if study.model.autoencoder:
        raise ValueError("model.autoencoder: a stream is learned in pixels")


def _check_start(study: "Study") -> None:
    for name in study.strategies:
        if study.start_from and study.strategy(name).learner == "mergan":
            raise ValueError(f"start_from: {name} is a GAN, and cannot go on from a checkpoint")


def _check_guidance(study: "Study") -> None:
    for key, sampler in (("sampler", study.sampler), ("replay", study.replay_sampler)):
        if sampler.guidance != 1 and study.train.label_dropout == 0:
            raise ValueError(f"{key}.guidance: needs train.label_dropout above 0, such as 0.1")


def _check_strides(study: "Study") -> None:
    samplers = {"sampler": study.sampler, "replay": study.replay_sampler}
    for key, sampler in samplers.items():
        if uneven_stride(sampler.steps):
            raise ValueError(f"{key}.steps: {uneven_stride(sampler.steps)}")


def _check_judge(study: "Study") -> None:
    if study.judge.network == "resnet18" and any(study.strategy(name).uses_encoder for name in study.strategies):
        raise ValueError(
            "judge.network: resnet18 is also the encoder whose features a strategy here learns to match, so it "
            "cannot judge that fairly. Take dinov2 or small"
        )


def _check_class_orders(study: "Study") -> None:
    count = len(study.data.named_orders)
    for order in range(count):
        if not any(seed % count == order for seed in study.all_seeds):
            raise ValueError(
                f"data.class_order: no seed has order {order + 1}. Seeds take the orders in turn, from seed 0, so "
                f"give at least {count} in a row, such as seeds: {list(range(count))}"
            )


def _check_image_size(study: "Study", longest: int) -> None:
    shape = study.data.shape
    short_side, long_side = sorted((shape.height, shape.width))
    if short_side >= SHORTEST_SIDE and LEAST_LONG_SIDE <= long_side <= longest:
        return
    alternative = "" if longest == LONGEST_IN_LATENTS else f", or {LONGEST_IN_LATENTS} with model.autoencoder"
    raise ValueError(
        f"data.image_size: is {shape.in_words}. Its long side must be from {LEAST_LONG_SIDE} to {longest}"
        f"{alternative}, and its short side at least {SHORTEST_SIDE}"
    )
