"""Each strategy in words: what it does, what it keeps of real images, and the settings that it ran with."""

import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from diffreplay.config.base import PluginSpec, flattened
from diffreplay.config.data import OWN_FILES
from diffreplay.config.declaration import Part
from diffreplay.config.strategies import Strategy
from diffreplay.config.stream import BASELINES, CLASSIFIERS, hyperparameter_keys
from diffreplay.config.study import Study

_REPLAY = {
    "none": "Learns each task from that task's images",
    "stored": "Rehearses stored real images",
    "generated": "Rehearses images that it generated",
    "all": "Learns from scratch on all real images so far: the upper bound",
}
_REFINEMENT = {
    "direct": "{} refines the model after each task",
    "teacher": "a copy refined by {} generates the replay set",
}
_MEMORIES = {
    "none": "no memory",
    "reservoir": "a reservoir, in which every image so far is equally likely",
    "dcm_se": "clusters of images by squared error (Dynamic Cluster Memory, DCM)",
    "dcm_js": "clusters of images by Jensen-Shannon divergence (Dynamic Cluster Memory, DCM)",
    "spread": "a memory that drops one of its two most alike images",
    "fifo": "a memory of the latest images",
}
_CLUSTER_MEMORIES = ("dcm_se", "dcm_js")
_BUDGETED_MEMORIES = ("reservoir", "spread", "fifo")
_LEARNERS = {
    "diffusion": "A diffusion model",
    "vae": "A VAE",
    "gan": "A GAN",
    "classifier": "A classifier",
    "experts": "A growing set of classifiers",
    "wgan": "A Wasserstein GAN",
    "wae": "A Wasserstein autoencoder",
    "lts": "A Wasserstein GAN that rehearses a frozen copy's images, and teaches a VAE,",
    "lgm": "A VAE that rehearses a frozen copy's images and keeps to its posteriors",
    "mergan_stream": "A Wasserstein GAN that rehearses a frozen copy's images",
    "cndpm": "A growing mixture of VAEs",
    "cgkd_gan": "The newest of a growing set of Wasserstein GANs",
    "cgkd_wae": "The newest of a growing set of Wasserstein autoencoders",
    "cgkd_vae": "The newest of a growing set of VAEs",
}
# All strategies read these sections, so an entry shows only the keys in which it differs from the study.
_COMMON_SECTIONS = ("model.", "train.", "sampler.", "classification.")


class Entry(NamedTuple):
    """What the report says of one strategy."""

    does: str
    """A sentence about what it does."""
    learner: str
    stores_images: bool
    is_upper_bound: bool
    grows: bool
    """Whether it keeps a further network, or a further part of one, for each task."""
    settings: Mapping[str, str]
    """The settings of its own parts, and those in which it differs from the rest of the study."""
    protocol: str | None
    """What its reward model sees, if it has one."""
    terms: Mapping[str, object]
    """What must be equal for a fair contest."""


def entry_of(study: Study, name: str, keeps_pictures: bool, uses_reward_model: bool | None = None) -> Entry:
    """Describe the named strategy.

    The config cannot tell whether a user's code keeps tensors in the shape of images, or uses the reward model.
    """
    strategy = study.strategy(name)
    its_study = study.as_seen_by(name)
    protocol = None
    if uses_reward_model is None:
        uses_reward_model = strategy.uses_reward_model
    if uses_reward_model:
        protocol = "no future" if its_study.protocol.leak_free else "all classes"
    clauses = [_stream_clause(strategy)] if strategy.memory else list(_task_clauses(strategy))
    return Entry(
        does="; ".join(clauses) + ".",
        learner=strategy.learner,
        stores_images=keeps_pictures or strategy.replay in ("stored", "all") or strategy.memory not in (None, "none"),
        is_upper_bound=strategy.replay == "all",
        grows=strategy.keeps_experts,
        settings=_shown_settings(strategy, its_study, study),
        protocol=protocol,
        terms=_terms(strategy, its_study),
    )


def common_settings(study: Study) -> dict[str, str]:
    """Return the settings that all strategies start from, less those that nothing in this run reads."""
    sections = ["seeds", "start_from", "data"]
    if study.is_stream:
        sections.append("stream")
    sections += ["evaluation", "compute"]
    if study.classifies:
        sections.append("classification")
    if any(study.strategy(name).learner == "diffusion" for name in study.strategies):
        sections += ["model", "train", "sampler"]

    config = study.model_dump(mode="json", exclude={"data": {"limits"}})
    values = flattened({section: config[section] for section in sections})
    unread = _unread_keys(study)
    return {key: as_text(value) for key, value in values.items() if value not in (None, [], {}) and key not in unread}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _unread_keys(study: Study) -> set[str]:
    unread = set()
    if study.is_stream:
        unread.add("train.steps")
    if study.data.source not in OWN_FILES:
        unread |= {"data.image_column", "data.label_column", "data.background"}
    if study.data.tasks or study.data.sequence:
        unread.add("data.classes_per_task")
    if study.model.pretrained:
        unread |= {
            f"model.{key}" for key, _ in study.model if key not in ("pretrained", "lora", "lora_rank", "max_classes")
        }
    else:
        unread.add("model.lora_rank")
    return unread


def _terms(strategy: Strategy, study: Study) -> dict[str, object]:
    steps: float = study.train.steps
    if strategy.memory:
        steps = getattr(study.learners.steps_per_batch, strategy.learner) * study.learners.steps_scale
    terms: dict[str, object] = {"steps": (steps, study.train.batch_size)}
    # A memory that takes its budget from a cluster memory is as large as the strategy that it is meant to meet.
    if strategy.memory in _BUDGETED_MEMORIES and isinstance(study.memory.budget, int):
        terms["memory budget"] = study.memory.budget
    if strategy.learner == "diffusion":
        terms |= {"network": study.model, "sampler": study.sampler}
    return terms


def _stream_clause(strategy: Strategy) -> str:
    memory = "a memory of what no expert explains" if strategy.learner == "cndpm" else _MEMORIES[str(strategy.memory)]
    return f"{_LEARNERS[strategy.learner]} learns from the stream, with {memory}"


def _task_clauses(strategy: Strategy) -> Iterator[str]:
    yield _REPLAY[strategy.replay]
    if strategy.learner == "mergan":
        yield "it is a conditional Wasserstein GAN"
    yield from _declared_clauses(strategy, "selection", "replay_loss", "correction")
    if strategy.refinement != "none":
        refiner = strategy.declaration("refiner")
        refines = _REFINEMENT[strategy.refinement].format(refiner.in_words if refiner else strategy.refiner)
        yield f"{refines} (reward: {strategy.reward})"
    yield from _declared_clauses(strategy, "reward", "anchored", "adapter", "penalty")
    if isinstance(strategy.penalty, PluginSpec):
        yield f"the loss has the penalty {strategy.penalty}"
    if strategy.methods:
        yield f"with your own {', '.join(strategy.methods)}"


def _declared_clauses(strategy: Strategy, *parts: Part) -> Iterator[str]:
    for part in parts:
        declaration = strategy.declaration(part)
        if declaration and declaration.in_words:
            yield declaration.in_words


def _shown_settings(strategy: Strategy, its_study: Study, common_study: Study) -> dict[str, str]:
    values = flattened(its_study.model_dump(mode="json"))
    common_values = flattened(common_study.model_dump(mode="json"))
    keys = [key for key in values if key.startswith(_COMMON_SECTIONS) and values[key] != common_values.get(key)]
    # A used key may be a whole section, or a user's code with its arguments.
    for used in _used_keys(strategy, its_study):
        keys += [key for key in values if key == used or key.startswith(f"{used}.")]

    settings = {key: as_text(values[key]) for key in keys if values[key] is not None}
    if _rehearses(strategy) and its_study.replay.batch_share is None:
        settings["replay.batch_share"] = "the old classes' share"
    return settings


def _rehearses(strategy: Strategy) -> bool:
    return strategy.replay in ("stored", "generated") and strategy.learner == "diffusion"


def _used_keys(strategy: Strategy, study: Study) -> Iterator[str]:
    if strategy.memory:
        yield from _stream_keys(strategy, study)
    elif strategy.learner == "diffusion":
        yield from _task_keys(strategy, study)
    if strategy.learner != "diffusion":
        yield from _learner_keys(strategy)


def _task_keys(strategy: Strategy, study: Study) -> Iterator[str]:
    if _rehearses(strategy):
        yield "replay.batch_share"
    if strategy.replay == "generated":
        yield from ("replay.generated_per_class", "replay.guidance")
    yield from _declared_keys(strategy, study, "replay", "selection", "replay_loss", "correction", "penalty", "adapter")
    if isinstance(strategy.refiner, str) and not strategy.declaration("refiner") and strategy.refinement != "none":
        yield f"methods.{strategy.refiner}"
    yield from _declared_keys(strategy, study, "refiner", "reward", "anchored")
    for name in strategy.methods:
        yield f"methods.{name}"


def _declared_keys(strategy: Strategy, study: Study, *parts: Part) -> Iterator[str]:
    for part in parts:
        declaration = strategy.declaration(part)
        if declaration:
            yield from declaration.reported_keys(study)


def _stream_keys(strategy: Strategy, study: Study) -> Iterator[str]:
    if strategy.memory in _BUDGETED_MEMORIES:
        yield "memory.budget"
    if strategy.memory in _CLUSTER_MEMORIES:
        yield "memory.dcm.se_threshold" if strategy.memory == "dcm_se" else "memory.dcm.js_threshold"
        yield from ("memory.dcm.cluster_size", "memory.dcm.max_clusters", "memory.dcm.when_full")
    yield f"learners.steps_per_batch.{strategy.learner}"
    if study.learners.steps_scale != 1:
        yield "learners.steps_scale"


def _learner_keys(strategy: Strategy) -> Iterator[str]:
    learner = strategy.learner
    if learner in BASELINES:
        yield f"learners.thresholds.{learner}"
    for key in hyperparameter_keys(learner):
        yield f"learners.{key}"
    if learner == "mergan":
        yield "learners.mergan.steps_ratio"
        if strategy.replay_loss == "distil":
            yield "learners.mergan.alignment_weight"
    yield "learners.learning_rate"
    if learner in CLASSIFIERS:
        yield "learners.classifier_batch_size"
    if learner == "experts":
        yield "learners.experts"
