"""Learning from one scoring point of a stream to the next."""

from pathlib import Path

import torch

from diffreplay.data.image_set import ImageSet
from diffreplay.data.timeline import Timeline
from diffreplay.hardware import Hardware
from diffreplay.learners.base import Learner
from diffreplay.learners.blueprint import Blueprint, load_learner, save_learner
from diffreplay.learners.diffusion.backbones import new_denoiser
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.seeds import derive_seed
from diffreplay.stages import TrainStream
from diffreplay.training.history import History
from diffreplay.training.loop import train
from diffreplay.training.optimizer import Optimizer, ScheduledOptimizer, SteadyAdam
from diffreplay.training.resuming import Resumable
from diffreplay.training.state import load_denoiser, save_denoiser
from diffreplay.training.stream_batches import StreamBatches

# With Adam's usual 0.9, a GAN's two players overshoot each other.
MOMENTUM = {"gan": 0.5}


def starting_learner(start: Path | None, stream: ImageSet, settings: TrainStream) -> Learner:
    torch.manual_seed(derive_seed(settings.seed, "initial weights"))
    if settings.learner != "diffusion":
        return load_learner(start, settings.learner) if start else _blueprint(settings, stream).build()
    return load_denoiser(start, settings.model.references) if start else new_denoiser(settings.model, stream.shape)


def train_stream(
    learner: Learner,
    stream: ImageSet,
    timeline: Timeline,
    settings: TrainStream,
    hardware: Hardware,
    resumable: Resumable,
) -> History:
    batches = StreamBatches(stream, timeline, settings, hardware.device)
    learner.classes |= stream.names
    learner.place(hardware, calls=batches.steps)
    optimizer: Optimizer
    if isinstance(learner, Denoiser):
        learner.train_by(settings.train)
        optimizer = ScheduledOptimizer(learner, settings.train.model_copy(update={"steps": batches.steps}))
    else:
        optimizer = SteadyAdam(learner, settings.learning_rate, MOMENTUM.get(settings.learner, 0.9))
    return train(learner, batches, optimizer, resumable, settings.seed, settings.task)


def save_stream_learner(path: Path, learner: Learner, settings: TrainStream) -> None:
    if isinstance(learner, Denoiser):
        save_denoiser(path, learner)
    else:
        save_learner(path, learner, _blueprint(settings, learner))


def _blueprint(settings: TrainStream, sized: ImageSet | Learner) -> Blueprint:
    classes = settings.model.max_classes
    return Blueprint(learner=settings.learner, shape=sized.shape, max_classes=classes, experts=settings.experts)
