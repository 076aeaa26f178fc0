"""Learning from one scoring point of a stream to the next."""

from pathlib import Path

import torch

from diffreplay.config.stages import TrainStream, TrainTask
from diffreplay.continual.training import train_task
from diffreplay.data.image_set import ImageSet
from diffreplay.memory.online.base import Timeline
from diffreplay.models.denoiser import load_denoiser, save_denoiser
from diffreplay.runtime.hardware import Hardware
from diffreplay.runtime.history import History
from diffreplay.runtime.loop import Loop
from diffreplay.seeds import derive_seed
from diffreplay.stream.batches import StreamBatches
from diffreplay.stream.learners import Blueprint, Learner, load_learner, save_learner

# With Adam's usual 0.9, a GAN's two players overshoot each other.
MOMENTUM = {"gan": 0.5}


def train_stream(
    stream: ImageSet,
    timeline: Timeline,
    start: Path | None,
    model: Path,
    settings: TrainStream,
    hardware: Hardware,
    loop: Loop,
) -> History:
    """Continues the checkpoint `start`, if there is one, and writes the checkpoint `model`."""
    batches = StreamBatches(stream, timeline, settings, hardware.device)
    if settings.learner == "diffusion":
        train = settings.train.model_copy(update={"steps": batches.steps, "batch_size": settings.batch_size})
        task = TrainTask(seed=settings.seed, task=settings.task, model=settings.model, train=train)
        denoiser = load_denoiser(start) if start else None
        denoiser, history = train_task(stream, None, denoiser, task, hardware, loop, batches=batches)
        save_denoiser(model, denoiser)
        return history
    blueprint = Blueprint(
        learner=settings.learner, shape=stream.shape, max_classes=settings.model.max_classes, experts=settings.experts
    )
    torch.manual_seed(derive_seed(settings.seed, "initial weights"))
    learner = load_learner(start, settings.learner) if start else blueprint.build()
    history = train_learner(learner, batches, settings, hardware.device, loop)
    save_learner(model, learner, blueprint, list(stream.names.items()))
    return history


def train_learner(
    learner: Learner, batches: StreamBatches, settings: TrainStream, device: torch.device, loop: Loop
) -> History:
    learner.to(device)
    betas = (MOMENTUM.get(settings.learner, 0.9), 0.999)
    optimizer = torch.optim.Adam(learner.parameters(), settings.learning_rate, betas, fused=True)
    history = History("step", batches.steps, ["loss"], device, "Lower learners.learning_rate.")
    for step in loop.steps(history, learner, optimizer):
        torch.manual_seed(derive_seed(settings.seed, "train", settings.task, step))
        optimizer.zero_grad()
        history.record(step, loss=learner.backward(batches.draw(step)))
        optimizer.step()
    return history
