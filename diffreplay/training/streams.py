"""Learning from one scoring point of a stream to the next."""

from pathlib import Path

import pyarrow as pa
import torch

from diffreplay.data.image_set import ImageSet
from diffreplay.data.timeline import Timeline
from diffreplay.errors import caveat
from diffreplay.hardware import Hardware
from diffreplay.learners.base import Learner
from diffreplay.learners.blueprint import Blueprint, load_learner, save_learner
from diffreplay.learners.diffusion.backbones import new_denoiser
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.seeds import derive_seed
from diffreplay.stages import TrainStream
from diffreplay.training.loop import train
from diffreplay.training.optimizer import Optimizer, ScheduledOptimizer, SteadyAdam
from diffreplay.training.resuming import Resumable
from diffreplay.training.state import load_denoiser, save_denoiser
from diffreplay.training.stream_batches import StreamBatches


def starting_learner(start: Path | None, stream: ImageSet, timeline: Timeline, settings: TrainStream) -> Learner:
    torch.manual_seed(derive_seed(settings.seed, "initial weights"))
    if settings.learner != "diffusion":
        return load_learner(start, settings.learner) if start else _blueprint(settings, stream, timeline).build()
    return load_denoiser(start, settings.model.references) if start else new_denoiser(settings.model, stream.shape)


def train_stream(
    learner: Learner,
    stream: ImageSet,
    timeline: Timeline,
    settings: TrainStream,
    hardware: Hardware,
    resumable: Resumable,
) -> pa.Table:
    """Returns each step's figures, and how many images had arrived."""
    batches = StreamBatches(stream, timeline, settings, learner)
    learner.classes |= stream.names
    learner.place(hardware, calls=batches.steps)
    optimizer: Optimizer
    if isinstance(learner, Denoiser):
        learner.train_by(settings.train)
        optimizer = ScheduledOptimizer(learner, settings.train.model_copy(update={"steps": batches.steps}))
    else:
        optimizer = SteadyAdam(learner, settings.learning_rate, settings.learner)
    history = train(learner, batches, optimizer, resumable, settings.seed, settings.task)
    if batches.arrived(batches.steps - 1) == len(stream) and (remedy := learner.unused_remedy()):
        caveat(
            f"It never {remedy}, so its scores are not those of its method. "
            f"Lower memory.budget or learners.thresholds.{settings.learner}."
        )
    return history.table().append_column("images", [list(map(batches.arrived, range(batches.steps)))])


def save_stream_learner(path: Path, learner: Learner, timeline: Timeline, settings: TrainStream) -> None:
    if isinstance(learner, Denoiser):
        save_denoiser(path, learner)
    else:
        save_learner(path, learner, _blueprint(settings, learner, timeline))


def _blueprint(settings: TrainStream, sized: ImageSet | Learner, timeline: Timeline) -> Blueprint:
    return Blueprint(
        learner=settings.learner,
        shape=sized.shape,
        max_classes=settings.model.max_classes,
        experts=settings.experts,
        design=settings.design,
        budget=timeline.most_held(),
    )
