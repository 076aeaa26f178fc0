"""Teaching the diffusion model one task, with a strategy's methods."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from diffreplay.checkpoints import STATE_KINDS, load_checkpoint
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.diffusion.networks import new_denoiser
from diffreplay.errors import DiffreplayError
from diffreplay.hardware import Hardware
from diffreplay.seeds import derive_seed
from diffreplay.stages import TrainTask
from diffreplay.training.batches import TaskBatches
from diffreplay.training.extending import Extending, noting_freezes
from diffreplay.training.loop import train
from diffreplay.training.method import LoadedMethod, Task, with_hook
from diffreplay.training.optimizer import ScheduledOptimizer
from diffreplay.training.resume import History, Resumable
from diffreplay.training.state import frozen_copy, load_denoiser, load_states


def take_over(
    settings: TrainTask, start: Path | None, kept: Path | None, device: torch.device
) -> tuple[Denoiser | None, list[LoadedMethod]]:
    """The model and the settings' methods, as the task before left them."""
    torch.manual_seed(derive_seed(settings.seed, "methods"))
    methods = [LoadedMethod(name, use) for name, use in settings.carried_methods.items()]
    model = load_denoiser(start, settings.references_with(()), methods) if start else None
    states = load_states(kept) if kept else {}
    for method in methods:
        method.load(states.get(method.name, {}), device)
    return model, methods


def built_in_methods(settings: TrainTask, states: Mapping[str, Path], device: torch.device) -> list[LoadedMethod]:
    """Other stages end their tasks, so that strategies which differ only in them can share the first."""
    methods = [LoadedMethod(name, use) for name, use in settings.built_in_methods(states).items()]
    for method in (method for method in methods if method.name in states):
        method.load(load_checkpoint(states[method.name], STATE_KINDS[method.name])[0], device)
    return methods


def train_task(
    own: ImageSet,
    replay: ImageSet | None,
    start: Denoiser | None,
    settings: TrainTask,
    hardware: Hardware,
    resumable: Resumable,
    built_in: Sequence[LoadedMethod] = (),
    methods: Sequence[LoadedMethod] = (),
) -> tuple[Denoiser, History]:
    """Train `start` in place, or a new model if there is none."""
    torch.manual_seed(derive_seed(settings.seed, "initial weights"))
    if settings.model.pretrained and not start:
        raise DiffreplayError("With model.pretrained, --start must be given: the checkpoint that fetch_model writes.")
    model, everyone = (start or new_denoiser(settings.model, own.shape)).to_device(hardware), [*built_in, *methods]
    previous = frozen_copy(model) if start and everyone else None
    if not any(method.name in model.frozen_by for method in methods):
        model.requires_grad_(True).frozen_by = ()
    new_shares = own.shares_beside({label: model.pictures.get(label) for label in model.classes})
    model.pictures |= {label: round(len(own.indices_of(label)) / new_shares.get(label, 1)) for label in own.names}
    model.classes |= own.names
    model.train_by(settings.train)
    model.tasks_learned = settings.number

    torch.manual_seed(derive_seed(settings.seed, "begin", settings.number))
    task = Task(settings.number, model, own, replay, previous, settings.seed, settings.train.steps)
    if sets := [each for each in [replay, *(method.replay(task) for method in with_hook(methods, "replay"))] if each]:
        task.replay = ImageSet.join(sets)
    extending = Extending(task, everyone)
    if not any(weights.requires_grad for weights in model.parameters()):
        raise DiffreplayError(
            f"{' and '.join(m.title for m in methods)} froze every parameter, so there is nothing to train."
        )

    # A user's code may call the model again within a step, which a CUDA graph does not allow.
    model.to_device(hardware, calls=0 if methods or settings.penalty else settings.train.steps)
    batches = TaskBatches(own, task.replay, settings.train, settings.replay_share, hardware.device, new_shares)
    optimizer = ScheduledOptimizer(
        model, settings.train, suspects=[*(use.use for use in settings.methods.values()), settings.penalty]
    )
    history = train(model, batches, optimizer, resumable, settings.seed, task.number, everyone, previous, methods)

    torch.manual_seed(derive_seed(settings.seed, "end", settings.number))
    for method in methods:
        with noting_freezes(model, method):
            method.end_task(task)
    extending.finish(has_trained=resumable.resumed_at < settings.train.steps)
    return model, history
