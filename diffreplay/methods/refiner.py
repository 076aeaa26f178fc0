"""What a refiner is, and what it is given: a trained model to improve without any real image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from diffreplay.config.base import PluginSpec
from diffreplay.config.sampler import Sampler
from diffreplay.config.task_job import TaskJob
from diffreplay.core.errors import DiffreplayError, warn
from diffreplay.core.plugins import Plugin, is_built_in
from diffreplay.core.seeds import derive_seed
from diffreplay.methods.class_moments import Moments
from diffreplay.methods.rewards.context import Reward, RewardContext, load_reward
from diffreplay.methods.rewards.model import RewardClassifier
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.sampling import sample
from diffreplay.training.resume import History, Resumable


class RefineSettings(TaskJob):
    refiner: PluginSpec = PluginSpec(use="diffreplay.methods.ddpo:PolicyGradient")
    reward: PluginSpec | None = PluginSpec(use="diffreplay.methods.rewards.classifier:reward")
    sampler: Sampler = Sampler()


@dataclass
class Refinement:
    """The refinement after one task. Each round is seeded by its number, so one that is killed resumes exactly."""

    model: Denoiser
    classes: Sequence[int]
    """The labels that the reward knows."""
    reward: Reward
    sampler: Sampler
    number: int = 1
    """The task's number, from 1."""
    seed: int = 0
    resumable: Resumable = field(default_factory=Resumable)
    reward_state: dict[str, Tensor] = field(default_factory=dict)
    history: History | None = None

    @property
    def parameters(self) -> list[nn.Parameter]:
        """The parameters that the task trained. An adapter has frozen the rest."""
        return [weights for weights in self.model.parameters() if weights.requires_grad]

    def rounds(
        self, count: int, optimizer: torch.optim.Optimizer, metrics: Sequence[str], advice: str = "", **state: Tensor
    ) -> Iterator[int]:
        """Yield each round's number, from 0 or from where a killed run was.

        On resuming, this restores the model, the optimiser and `state` in place. `advice` is shown if one of the
        `metrics` stops being finite.
        """
        if self.history:
            raise ValueError("a refiner has one loop over task.rounds")
        history = History("epoch", count, metrics, torch.device("cpu"), advice)
        self.history = history
        reward_state = _RewardState(self.reward_state)
        for index in self.resumable.steps(history, self.model, optimizer, [reward_state], **state):
            torch.manual_seed(derive_seed(self.seed, "ddpo", self.number, index))
            self._round = index
            yield index
            history.require_finite()

    def record(self, **metrics: Tensor | float) -> None:
        """Note this round's value of each of the metrics."""
        assert self.history
        self.history.record(self._round, **{name: torch.as_tensor(value).cpu() for name, value in metrics.items()})

    def labels(self, count: int) -> Tensor:
        """Draw labels, on the CPU. No class appears more than once more often than another."""
        shuffled = torch.tensor(self.classes)[torch.randperm(len(self.classes))]
        return shuffled[torch.arange(count) % len(self.classes)]

    def sample(self, labels: Tensor, most_steps: int | None = None) -> Tensor:
        """Draw images in [-1, 1] by the study's sampler. Unless gradients are off, they reach through all its steps."""
        seeds = torch.randint(2**31, labels.shape).tolist()
        steps = min(self.sampler.steps, most_steps) if most_steps else self.sampler.steps
        sampler = Sampler.model_validate(dict(self.sampler) | {"steps": steps})
        return sample(self.model, labels.tolist(), seeds, sampler, with_gradient=torch.is_grad_enabled())


class Refiner:
    """A way to train a model further after a task, on its own samples."""

    def refine(self, task: Refinement) -> None:
        """Change `task.model` in place, in a loop over `task.rounds`."""
        raise NotImplementedError("a refiner needs the method refine(self, task)")


@dataclass
class _RewardState:
    """A reward's tensors, in the form in which `Resumable` saves and restores a method's."""

    tensors: dict[str, Tensor]
    name: str = "reward"

    def state(self) -> Mapping[str, Tensor]:
        return self.tensors

    def load(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        self.tensors.update(state)


def refine(
    model: Denoiser,
    settings: RefineSettings,
    resumable: Resumable,
    classifier: RewardClassifier | None = None,
    encoder: nn.Module | None = None,
    statistics: Mapping[int, Moments] | None = None,
) -> History:
    """Refine the model in place, on every class that the reward knows."""
    classes = _refinable_classes(model, classifier, statistics)
    seed = derive_seed(settings.seed, "references", settings.number)
    # The built-in rewards look at 48 pixels or fewer, and decoding costs a hundred times as much as drawing.
    sketch_is_enough = settings.reward and is_built_in(settings.reward.use)
    to_pictures = model.codec.sketch if sketch_is_enough else model.codec.decode
    context = RewardContext(classifier, model, settings.sampler, seed, encoder, statistics, to_pictures)
    reward = load_reward(settings.reward, context) if settings.reward else _no_reward

    def reward_of_samples(images: Tensor, labels: Tensor) -> Tensor:
        return reward(to_pictures(images), labels)

    task = Refinement(
        model,
        classes,
        reward_of_samples,
        settings.sampler,
        number=settings.number,
        seed=settings.seed,
        resumable=resumable,
        reward_state=context.state,
    )
    plugin = Plugin("refiner", settings.refiner.use, settings.refiner.options)
    torch.manual_seed(derive_seed(settings.seed, "refiner", settings.number))
    with plugin.blamed():
        plugin.instance(Refiner).refine(task)
    if task.history is None:
        raise DiffreplayError(f"{plugin.title} has no loop over task.rounds, by which it is saved and resumed.")
    model.eval()
    return task.history


def _refinable_classes(
    model: Denoiser, classifier: RewardClassifier | None, statistics: Mapping[int, Moments] | None
) -> list[int]:
    """List the labels that the reward knows. It may have had no images of those that came with an earlier model."""
    classes = model.learning_labels
    if not classes:
        raise DiffreplayError("Every expert of this model is frozen, so nothing of it can be refined.")
    if classifier:
        classes = [label for label in classes if classifier.classes.get(label) == model.classes[label]]
    if statistics is not None:
        classes = [label for label in classes if label in statistics]

    reason = "the reward model has seen no image of them" if classifier else "no statistics are kept of them"
    if not classes:
        raise DiffreplayError(f"None of this model's classes can be refined: {reason}.")
    left_out = [model.classes[label] for label in model.learning_labels if label not in classes]
    if left_out:
        warn(f"Refinement leaves out {', '.join(left_out)}: {reason}.")
    return classes


def _no_reward(images: Tensor, labels: Tensor) -> Tensor:
    raise ValueError("it calls task.reward, but its strategy has reward: none")
