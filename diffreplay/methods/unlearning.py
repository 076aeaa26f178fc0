"""Making a model forget classes.

A network forgets by Selective Amnesia (Heng and Soh 2023): the labels that are to go learn other images, and the rest
is distilled. An expert that has no class left is simply dropped.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from diffreplay.config.base import PluginSpec
from diffreplay.config.train import Train
from diffreplay.data.image_set import ImageSet
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.experts import Expert, Experts
from diffreplay.models.sampling import generate
from diffreplay.storage.header import base_file, describe_model, expert_name
from diffreplay.storage.references import FileReference
from diffreplay.training.checkpoints import load_network, save_denoiser
from diffreplay.training.experts import task_of
from diffreplay.training.hooks import LoadedMethod
from diffreplay.training.resume import Resumable
from diffreplay.training.tasks import retrain

REPLAYED_PER_CLASS = 100
# Most of what the model knows is to stay as it is, so it forgets at this share of the rate at which it learned.
SHARE_OF_THE_RATE = 0.25
REPLAY_SHARE = 0.6
_DISTILLATION = PluginSpec.model_validate(
    {"use": "diffreplay.methods.distillation:Distillation", "weight": 2.0, "denoise_share": 0, "lowest_timestep": 0}
)


def unlearn(model: Denoiser, gone: Collection[int], train: Train, folder: Path) -> None:
    """Leave the model without the classes of these labels. An expert that has to change is saved anew in `folder`."""
    if model.experts:
        _unlearn_in_experts(model, gone, train, folder)
    else:
        _unlearn_in_network(model, gone, train)
    _drop_classes(model, gone)


def own_samples(model: Denoiser, labels: Collection[int]) -> ImageSet:
    """Draw what stands in for the real pictures of these classes."""
    unguided = model.sampler.model_copy(update={"guidance": 1})
    return generate(model, dict.fromkeys(labels, REPLAYED_PER_CLASS), unguided, seed=1)


def _unlearn_in_network(model: Denoiser, gone: Collection[int], train: Train) -> None:
    replay = own_samples(model, [label for label in model.classes if label not in gone])
    names = {label: name for label, name in model.classes.items() if label in gone}
    other_images = ImageSet(replay.pixels, np.random.default_rng(0).choice(list(names), len(replay)), names)
    gentle = train.model_copy(update={"learning_rate": SHARE_OF_THE_RATE * train.learning_rate})
    methods = [LoadedMethod("kept", _DISTILLATION)]
    retrain(model, other_images, gentle, Resumable(), replay=replay, replay_share=REPLAY_SHARE, methods=methods)
    _reset_rows(model, names)


@torch.no_grad()
def _reset_rows(model: Denoiser, labels: Collection[int]) -> None:
    """Give these labels the rows of one that no class has, since a class's own rows describe it too."""
    unused = max((label for label in range(model.no_class) if label not in model.classes), default=model.no_class)
    for table in model.class_tables().values():
        table[list(labels)] = table[unused].clone()


def _unlearn_in_experts(model: Denoiser, gone: Collection[int], train: Train, folder: Path) -> None:
    experts = [replace(expert, file=expert.file or model.file) for expert in model.experts.members]
    knowing_tasks = {expert.task for expert in experts if any(label in gone for label in expert.pictures)}
    tasks_with_trace = set(knowing_tasks)
    kept = []
    for expert in experts:
        if expert.started_from in tasks_with_trace:
            tasks_with_trace.add(expert.task)
            expert = replace(expert, holds_trace=True)
        pictures = {label: count for label, count in expert.pictures.items() if label not in gone}
        if not pictures:
            continue
        # An adapter's file is only whole with its base, which must go if it knows a class that does.
        if expert.task in knowing_tasks or _task_of_base(expert) in knowing_tasks:
            kept.append(_saved_anew(model, replace(expert, pictures=pictures), expert.pictures, train, folder))
        else:
            kept.append(expert)
    model.experts = Experts(kept, model.experts.load)
    if task_of(model.base) in knowing_tasks:
        model.base = None


def _task_of_base(expert: Expert) -> int | None:
    assert expert.file
    description = describe_model(expert.file.path, expert.file.part)
    return task_of(base_file(expert.file.path, description)) if "adapter" in description else None


def _saved_anew(model: Denoiser, expert: Expert, learned: Collection[int], train: Train, folder: Path) -> Expert:
    """Give an expert a new file that needs no other. Of the labels that it has `learned`, it keeps only its own."""
    assert expert.file
    network = load_network(expert.file).to_device(model.hardware)
    network.codec = model.codec
    network.sampler = model.sampler
    network.prompts = {label: prompt for label, prompt in model.prompts.items() if label in learned}
    network.classes = {label: model.classes[label] for label in learned}
    network.tasks_learned = expert.task
    gone = [label for label in learned if label not in expert.pictures]
    if gone:
        _unlearn_in_network(network, gone, train)
        _drop_classes(network, gone)
    network.experts = Experts([replace(expert, file=None)])
    path = folder / expert_name(expert.task)
    save_denoiser(path, network)
    return replace(expert, file=FileReference.to(path))


def _drop_classes(model: Denoiser, gone: Collection[int]) -> None:
    model.classes = {label: name for label, name in model.classes.items() if label not in gone}
    model.pictures = {label: count for label, count in model.pictures.items() if label not in gone}
    model.prompts = {label: prompt for label, prompt in model.prompts.items() if label not in gone}
    model.copied = tuple(label for label in model.copied if label not in gone)
