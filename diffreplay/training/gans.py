"""Teaching a conditional GAN one task."""

import copy
from pathlib import Path

import torch

from diffreplay.config.learning import Train
from diffreplay.data.image_set import ImageSet
from diffreplay.hardware import Hardware
from diffreplay.learners.base import Learner
from diffreplay.learners.blueprint import Blueprint, load_learner
from diffreplay.seeds import derive_seed
from diffreplay.stages import TrainGan
from diffreplay.training.batches import TaskBatches
from diffreplay.training.history import History
from diffreplay.training.loop import train
from diffreplay.training.method import LoadedMethod
from diffreplay.training.optimizer import SteadyAdam
from diffreplay.training.resuming import Resumable


def gan_blueprint(settings: TrainGan, images: ImageSet) -> Blueprint:
    return Blueprint(learner="mergan", shape=images.shape, max_classes=settings.max_classes, design=settings.design)


def train_gan(
    images: ImageSet, start: Path | None, settings: TrainGan, hardware: Hardware, resumable: Resumable
) -> tuple[Learner, History]:
    torch.manual_seed(derive_seed(settings.seed, "initial weights"))
    model = (load_learner(start, "mergan") if start else gan_blueprint(settings, images).build()).place(hardware)
    previous = copy.deepcopy(model).requires_grad_(False) if start else None
    methods = [LoadedMethod("mergan", settings.method)] if start and settings.method else []
    model.classes |= images.names
    recipe = Train(steps=settings.steps, batch_size=settings.batch_size)
    batches = TaskBatches(images, None, recipe, None, hardware.device)
    optimizer = SteadyAdam(model, settings.learning_rate, "mergan")
    return model, train(model, batches, optimizer, resumable, settings.seed, settings.task, methods, previous)
