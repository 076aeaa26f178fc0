"""Teaching the diffusion model one task, with a strategy's methods."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from diffreplay.config.base import Share
from diffreplay.config.catalogue import method_declarations
from diffreplay.config.train import Train
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.fingerprint import named_references
from diffreplay.core.plugins import is_built_in
from diffreplay.core.seeds import derive_seed
from diffreplay.data.image_set import ImageSet
from diffreplay.models.codec import Codec
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.hardware import Hardware
from diffreplay.models.networks import new_denoiser
from diffreplay.training.batches import TaskBatches
from diffreplay.training.building import frozen_copy
from diffreplay.training.checkpoints import load_denoiser
from diffreplay.training.copy_watch import CopyWatch
from diffreplay.training.extending import Extending, noting_freezes
from diffreplay.training.hooks import LoadedMethod, with_hook
from diffreplay.training.loop import train
from diffreplay.training.method import Task
from diffreplay.training.optimizer import ScheduledOptimizer
from diffreplay.training.resume import History, Resumable
from diffreplay.training.state import MethodSettings, load_states


class TaskSettings(MethodSettings):
    train: Train = Train()
    replay_share: Share | None = None
    prompts: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """The prompts that the config gives to classes, by their names."""


class TaskTraining:
    """One task's training. Making this object begins the task, which runs the methods' hooks up to `begin_task`.

    The model `start` is trained in place. Without one, a new model is built, and is given `codec`.
    """

    def __init__(
        self,
        images: ImageSet,
        replay: ImageSet | None,
        start: Denoiser | None,
        settings: TaskSettings,
        hardware: Hardware,
        methods: Sequence[LoadedMethod] = (),
        reward_model: nn.Module | None = None,
        codec: Codec | None = None,
    ) -> None:
        self._settings = settings
        self._methods = methods
        torch.manual_seed(derive_seed(settings.seed, "initial weights"))
        model = start or _new_model(settings, images, codec)
        self.model = model.to_device(hardware)
        is_first_task = not model.classes
        self._acting = [method for method in methods if method.acts_in_first_task or not is_first_task]
        """The methods that take part in the training. The others only end the task."""
        previous = frozen_copy(model) if start and methods else None
        taught_before = {label: model.pictures.get(label) for label in model.classes}
        self._new_shares = images.shares_beside(taught_before)
        """For each class that is taught again, the share of all its images that are new in this task."""
        self._prepare_model(images)

        self._task = Task(
            settings.number,
            model,
            model.codec.adopted(images),
            model.codec.adopted(replay) if replay else None,
            previous,
            settings.train.steps,
            taught_before,
            seed=settings.seed,
            sampler=settings.sampler,
            classifier=reward_model,
        )
        self._extending = self._begin()

    def _prepare_model(self, images: ImageSet) -> None:
        """Make the model ready for this task, and note in it what the task teaches."""
        model = self.model
        # Parameters stay frozen only while the strategy still has a method that froze some.
        if not any(method.name in model.frozen_by for method in self._methods):
            model.requires_grad_(True)
            model.frozen_by = ()
        for label in images.names:
            new_pictures = len(images.indices_of(label))
            old_and_new_pictures = new_pictures / self._new_shares.get(label, 1)
            model.pictures[label] = round(old_and_new_pictures)
        model.take_on(images.names, self._settings.prompts)
        model.train_by(self._settings.train)
        model.tasks_learned = self._settings.number

    def _begin(self) -> Extending:
        """Run the hooks that come before training."""
        task = self._task
        torch.manual_seed(derive_seed(self._settings.seed, "begin", task.number))
        from_methods = [method.replay(task) for method in with_hook(self._acting, "replay")]
        replay_sets = [images for images in (task.replay, *from_methods) if images]
        if replay_sets:
            task.replay = ImageSet.join(replay_sets)

        experts_before = self.model.experts.members
        extending = Extending(task, self._acting)
        has_new_expert = self.model.experts.members is not experts_before
        if experts_before and not has_new_expert:
            raise DiffreplayError(
                "This model has a frozen expert for each task, and these methods begin no new one. "
                "Turn it into one network first, by the stage distil_experts."
            )
        # From now on, the network differs from what any file holds.
        self.model.file = None
        task.note_beginning()
        return extending

    def train(self, resumable: Resumable) -> History:
        model = self.model
        task = self._task
        settings = self._settings
        if not any(weights.requires_grad for weights in model.parameters()):
            culprits = " and ".join(method.title for method in self._acting if method.name in model.frozen_by)
            raise DiffreplayError(f"{culprits} froze every parameter, so there is nothing to train.")

        model.to_device(model.hardware, calls=task.steps)
        batches = TaskBatches(
            task.images, task.replay, settings.train, settings.replay_share, model.device, self._new_shares
        )
        optimizer = ScheduledOptimizer(model, settings.train, suspects=self._users_code())
        watch = CopyWatch(model, task.images, settings.train) if settings.train.stop_at_copies else None
        history = train(
            model, batches, optimizer, resumable, settings.seed, task.number, self._acting, task.previous, watch
        )

        if watch:
            watch.warn_of_stopped_classes()
        for method in self._acting:
            method.check_parameters(model)
        self._extending.finish(has_trained=resumable.resumed_at < task.steps)
        return history

    def _users_code(self) -> list[str]:
        references = named_references(self._settings.model_dump(include={"methods"}))
        return [reference for reference in references if not is_built_in(reference)]

    def resume(self, trained: Path, states: Sequence[Path]) -> None:
        """Skip the training, by loading the weights and the methods' states with which another process ended it."""
        methods_code = [method.spec.use for method in self._methods]
        finished = load_denoiser(trained, [*self._settings.trusted, *self.model.settings.references, *methods_code])
        self.model.load_state_dict(finished.state_dict())
        for weights, as_finished in zip(self.model.parameters(), finished.parameters(), strict=True):
            weights.requires_grad_(as_finished.requires_grad)
        load_states(states, self._acting, self.model.device)
        self.model.eval()

    def end(self) -> None:
        """Run each method's `end_task`."""
        torch.manual_seed(derive_seed(self._settings.seed, "end", self._task.number))
        going_last = {declaration.name for declaration in method_declarations() if declaration.ends_task_last}
        for method in sorted(self._methods, key=lambda method: method.name in going_last):
            with noting_freezes(self.model, method), self.model.uncompiled():
                method.end_task(self._task)
        self._extending.finish(has_trained=False)


def retrain(
    model: Denoiser,
    images: ImageSet,
    recipe: Train,
    resumable: Resumable,
    *,
    replay: ImageSet | None = None,
    replay_share: float | None = None,
    methods: Sequence[LoadedMethod] = (),
    seed: int = 0,
) -> None:
    """Train a model on its own samples. That counts as no task, so what a task would note in it is put back."""
    tasks_learned = model.tasks_learned
    pictures = dict(model.pictures)
    sampler = model.sampler
    frozen_by = model.frozen_by
    was_trainable = {weights: weights.requires_grad for weights in model.parameters()}

    # Samples are no real pictures, so they may be learned by heart.
    unwatched = recipe.model_copy(update={"max_views": None, "stop_at_copies": False})
    settings = TaskSettings(
        task=tasks_learned + 1, seed=seed, model=model.settings, train=unwatched, replay_share=replay_share
    )
    TaskTraining(images, replay, model, settings, model.hardware, methods).train(resumable)

    model.tasks_learned = tasks_learned
    model.pictures = pictures
    model.sampler = sampler
    model.frozen_by = frozen_by
    for weights, trainable in was_trainable.items():
        weights.requires_grad_(trainable)


def _new_model(settings: TaskSettings, images: ImageSet, codec: Codec | None) -> Denoiser:
    if settings.model.pretrained:
        raise DiffreplayError("With model.pretrained, --start must be given: the checkpoint from fetch_model.")
    model = new_denoiser(settings.model, images.shape)
    model.codec = codec or model.codec
    return model
