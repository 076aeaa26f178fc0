"""Teaching the diffusion model one task. Every strategy goes through this one loop."""

from collections.abc import Mapping

import torch

from diffreplay.config.learning import NOISE_LEVELS
from diffreplay.config.stages import TrainTask
from diffreplay.continual.batches import BatchSource, TaskBatches
from diffreplay.continual.correction import MomentCorrection
from diffreplay.continual.distillation import Distiller
from diffreplay.continual.ewc import Consolidation, Fisher
from diffreplay.continual.optimizer import TaskOptimizer, learning_rate
from diffreplay.continual.penalty import TrainingStep, load_penalty
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.schedule import add_noise
from diffreplay.memory.moments import Moments
from diffreplay.models.denoiser import Denoiser, frozen_copy
from diffreplay.runtime.hardware import Hardware
from diffreplay.runtime.history import History
from diffreplay.runtime.loop import Loop
from diffreplay.seeds import derive_seed


def train_task(
    own: ImageSet,
    replay: ImageSet | None,
    start: Denoiser | None,
    settings: TrainTask,
    hardware: Hardware,
    loop: Loop,
    fisher: Fisher | None = None,
    moments: Mapping[int, Moments] | None = None,
    batches: BatchSource | None = None,
) -> tuple[Denoiser, History]:
    """Train `start` in place, or a new model if there is none. A stream brings `batches` of its own."""
    train, device = settings.train, hardware.device
    model = start or new_model(own, settings)
    batches = batches or TaskBatches(own, replay, train.batch_size, settings.replay_share, device)
    penalty = load_penalty(settings.penalty) if settings.penalty else None
    ewc = Consolidation(fisher, settings.ewc_weight, model, device) if fisher else None
    previous = frozen_copy(start).place(hardware) if start and (penalty or settings.distillation) else None
    distiller, weights = None, torch.ones(train.batch_size, device=device)
    if previous and replay and settings.distillation:
        correction = MomentCorrection(moments, replay, device) if moments else None
        distiller = Distiller(previous, settings.distillation, correction, batches.own_count)
        weights[batches.own_count :] = settings.distillation.weight

    model.classes |= own.names
    model.guidable = train.label_dropout > 0
    # A loss term may call the model again within a step, which a CUDA graph does not allow.
    model.place(hardware, calls=0 if penalty else train.steps)
    optimizer = TaskOptimizer(model, train)
    advice = "Lower train.learning_rate" + (f", or check '{settings.penalty}'." if penalty else ".")
    history = History("step", train.steps, ["loss", "penalty", "gradient_norm"], device, advice)

    for step in loop.steps(history, model, optimizer.adamw, **optimizer.momenta):
        torch.manual_seed(derive_seed(settings.seed, "train", settings.task, step))
        images, labels, is_replay = batches.draw(step)
        labels = labels.masked_fill(torch.rand(len(labels), device=device) < train.label_dropout, model.no_class)
        timesteps = torch.randint(NOISE_LEVELS, (len(labels),), device=device)
        if distiller:
            distiller.raise_timesteps(timesteps)
        noisy, target = add_noise(images, timesteps, torch.randn_like(images))
        if distiller:
            distiller.replace_targets(target, noisy, timesteps, labels)

        prediction = model(noisy, timesteps, labels)
        loss = (weights * (prediction - target).square().flatten(1).mean(1)).mean()
        extra = ewc(model) if ewc else torch.zeros_like(loss)
        if penalty:
            seen = TrainingStep(model, previous, images, labels, is_replay, timesteps, noisy, prediction, target)
            extra = extra + penalty(seen).to(device)

        (loss + extra).backward()
        gradient_norm = torch.nn.utils.clip_grad_norm_(model.parameters(), train.max_grad_norm)
        optimizer.step(learning_rate(step, train))
        model.zero_grad()
        history.record(step, loss=loss, penalty=extra, gradient_norm=gradient_norm)
    return model, history


def new_model(images: ImageSet, settings: TrainTask) -> Denoiser:
    torch.manual_seed(derive_seed(settings.seed, "initial weights"))
    return Denoiser(settings.model, images.shape)
