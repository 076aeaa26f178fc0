"""DDPO (Black et al. 2023): refining a diffusion model by policy gradients, with each sampling step as an action."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from diffreplay.config.base import BatchSize, Count, PerClass, validate
from diffreplay.config.declaration import DeclaredSettings, Need, PartDeclaration, RefinerDeclaration
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError
from diffreplay.methods.advantages import AdvantageTracker, group_advantages
from diffreplay.methods.refiner import Refinement, Refiner
from diffreplay.methods.rewards.context import Reward
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.sampling import Step, sampler_steps, step_mean
from diffreplay.training.building import frozen_copy

UPDATE_METRICS = ("loss", "kl", "clip_fraction", "anchor_kl", "gradient_norm")


class DdpoSettings(DeclaredSettings):
    """Refinement by reinforcement learning."""

    section = "ddpo"

    estimator: Literal["importance_sampling", "score_function"] = "importance_sampling"
    """importance_sampling (PPO's clipped objective) or score_function (REINFORCE, for one inner epoch only)."""
    epochs: Count = 11
    """Rounds of sampling and learning after each task."""
    inner_epochs: PositiveInt = Field(default=1, le=1000)
    """Passes over each round's trajectories."""
    batches_per_epoch: PositiveInt = Field(default=4, le=10_000)
    """Batches sampled in a round. Each pass takes one optimiser step for each."""
    batch_size: BatchSize = Field(default=20, ge=2)
    """Trajectories in a batch. This bounds the network's memory."""
    group_size: BatchSize = 4
    """So many trajectories share a class and their starting noise, and are compared. At 1, a class's are."""
    learning_rate: PositiveFloat = 3e-4
    """AdamW's rate."""
    weight_decay: NonNegativeFloat = 1e-4
    """AdamW's weight decay."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are scaled down to this norm."""
    eta: float = Field(default=1.0, gt=0, le=1)
    """The sampler's eta while refining. Without noise there is no policy, so it is above 0."""
    clip_ratio: PositiveFloat = 4e-4
    """PPO's clip on the probability ratio, whose logarithm is a mean over pixels."""
    kl_weight: NonNegativeFloat = 0.05
    """Weight of the KL divergence from the unrefined model's steps."""
    clip_advantages: PositiveFloat = 5.0
    """Advantages are clipped to plus or minus this."""
    tracker_size: PerClass = Field(default=64, ge=2)
    """Without groups, so many rewards of each class are remembered to compare with."""
    tracker_min_count: int = Field(default=8, ge=2)
    """A class with fewer remembered rewards is standardised against all classes."""
    min_reward_std: PositiveFloat = 0.01
    """Rewards are divided by at least this, so that noise in a saturated reward is not magnified."""


class AnchorSettings(DeclaredSettings):
    """Holding DDPO nearer to the unrefined model, in strategies that are anchored."""

    section = "anchor"
    listed_before = "rewards"

    kl_weight: PositiveFloat = 0.15
    """In place of ddpo.kl_weight."""


def _network_evaluations(settings: DdpoSettings, sampler: Sampler) -> int:
    states = settings.epochs * settings.batches_per_epoch * settings.batch_size * sampler.steps
    # Each state is sampled once. In every inner epoch it is learned from, and shown to the unrefined model.
    return states * (1 + 4 * settings.inner_epochs)


DECLARATIONS = [
    RefinerDeclaration(
        choice="ddpo",
        code="PolicyGradient",
        in_words="DDPO (denoising diffusion policy optimisation)",
        settings=[DdpoSettings],
        network_evaluations=_network_evaluations,
    ),
    # The anchor has no code of its own. Its setting takes the place of the refiner's own.
    PartDeclaration(
        part="anchored",
        choice=True,
        in_words="a KL term holds DDPO near the unrefined model",
        settings=[AnchorSettings],
        needs=[Need({"refiner": ["ddpo"]}, "only the refiner ddpo can be anchored")],
    ),
]


@dataclass(frozen=True)
class Trajectories:
    """One batch of sampled images. It waits on the CPU, so that the device holds only one batch at a time."""

    labels: Tensor
    states: Tensor
    """The noisy images, from pure noise on: [steps, batch, channels, height, width]."""
    log_probabilities: Tensor
    """One for each step but the last, which adds no noise and so is not learned from: [steps - 1, batch]."""
    rewards: Tensor


class PolicyGradient(Refiner):
    """Refines a model by DDPO, as in Algorithm 1 of Barceló's thesis."""

    def __init__(self, **settings: Any) -> None:
        self._settings = validate(DdpoSettings, settings)

    def refine(self, task: Refinement) -> None:
        settings = self._settings
        model = task.model
        guidance = task.sampler.guidance
        unrefined = frozen_copy(model)
        steps = sampler_steps(model, task.sampler.steps, settings.eta)
        calls = settings.epochs * settings.batches_per_epoch * len(steps) * (1 + settings.inner_epochs)
        model.to_device(model.hardware, calls)
        optimizer = torch.optim.AdamW(
            task.parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        tracker = AdvantageTracker(
            max(task.classes) + 1, settings.tracker_size, settings.tracker_min_count, settings.min_reward_std
        )

        metrics = ["reward", "reward_std", *UPDATE_METRICS]
        for _ in task.rounds(settings.epochs, optimizer, metrics, "Lower ddpo.learning_rate.", tracker=tracker.recent):
            labels = _labels_in_groups(task, settings)
            batches = [
                roll_out(model, batch_labels, steps, guidance, task.reward, settings.group_size)
                for batch_labels in labels.split(settings.batch_size)
            ]
            rewards = torch.cat([batch.rewards for batch in batches])
            advantages = self._advantages(rewards, labels, tracker).split(settings.batch_size)

            updates = []
            for _ in range(settings.inner_epochs):
                for index in torch.randperm(len(batches)).tolist():
                    batch = batches[index]
                    updates.append(
                        update(model, optimizer, batch, advantages[index], steps, guidance, settings, unrefined)
                    )
            means = dict(zip(UPDATE_METRICS, torch.stack(updates).mean(0), strict=True))
            task.record(reward=rewards.mean(), reward_std=rewards.std(), **means)

    def _advantages(self, rewards: Tensor, labels: Tensor, tracker: AdvantageTracker) -> Tensor:
        settings = self._settings
        if settings.group_size > 1:
            groups = [
                group for batch in rewards.split(settings.batch_size) for group in batch.split(settings.group_size)
            ]
            advantages = group_advantages(groups, settings.min_reward_std)
        else:
            advantages = tracker.advantages(rewards, labels)
        return advantages.clamp(-settings.clip_advantages, settings.clip_advantages)


def _labels_in_groups(task: Refinement, settings: DdpoSettings) -> Tensor:
    """Draw the labels of one round. The last group of a batch may be smaller than the others."""
    groups_per_batch = math.ceil(settings.batch_size / settings.group_size)
    of_groups = task.labels(settings.batches_per_epoch * groups_per_batch).view(-1, groups_per_batch)
    return of_groups.repeat_interleave(settings.group_size, dim=1)[:, : settings.batch_size].flatten()


def roll_out(
    model: Denoiser, labels: Tensor, steps: Sequence[Step], guidance: float, reward: Reward, group_size: int = 1
) -> Trajectories:
    """Sample an image for each label and reward it, keeping every state on the way.

    A group begins with the same noise, so that its rewards differ only by the policy's actions (Xue et al. 2025).
    """
    device = model.hardware.device
    device_labels = labels.to(device)
    first_noise = torch.randn(math.ceil(len(labels) / group_size), *model.shape.dimensions, device=device)
    states = [first_noise.repeat_interleave(group_size, dim=0)[: len(labels)]]
    log_probabilities = []
    for step in steps:
        # The same batch goes through the same kernels as in `update`, gradients enabled and all. Anything else
        # rounds differently in bf16 or when compiled, and the first ratio would not be 1.
        mean = step_mean(model, states[-1], device_labels, step, guidance).detach()
        if step is not steps[-1]:
            states.append(mean + step.std * torch.randn_like(mean))
            log_probabilities.append(log_probability(states[-1], mean, step.std))

    # The last step adds no noise.
    images = mean
    if not images.isfinite().all():
        raise DiffreplayError("The model generates NaN: refinement has diverged. Lower ddpo.learning_rate.")
    with torch.no_grad():
        rewards = reward(images, device_labels.clone())
    return Trajectories(labels, torch.stack(states).cpu(), torch.stack(log_probabilities).cpu(), rewards.detach().cpu())


def update(
    model: Denoiser,
    optimizer: torch.optim.Optimizer,
    batch: Trajectories,
    advantages: Tensor,
    steps: Sequence[Step],
    guidance: float,
    settings: DdpoSettings,
    unrefined: Denoiser,
) -> Tensor:
    """Take one optimiser step on gradients summed over the timesteps, and return the `UPDATE_METRICS`."""
    device = model.hardware.device
    labels = batch.labels.to(device)
    states = batch.states.to(device)
    old_log_probabilities = batch.log_probabilities.to(device)
    advantages = advantages.to(device)
    # Gradients accumulate in buffers of their own: a CUDA graph reuses the memory of those that it returns.
    for parameter in optimizer.param_groups[0]["params"]:
        parameter.grad = torch.zeros_like(parameter)

    metrics = []
    for index, step in enumerate(steps[:-1]):
        mean = step_mean(model, states[index], labels, step, guidance)
        log_probabilities = log_probability(states[index + 1], mean, step.std)
        log_ratios = log_probabilities - old_log_probabilities[index]
        if settings.estimator == "importance_sampling":
            loss = importance_sampling_loss(log_ratios.exp(), advantages, settings.clip_ratio)
        else:
            loss = score_function_loss(log_probabilities, advantages)
        anchor_kl = step_divergence(mean, step_mean(unrefined, states[index], labels, step, guidance), step.std)
        loss = loss + settings.kl_weight * anchor_kl
        model.backward(loss)

        kl = 0.5 * log_ratios.square().mean()
        clip_fraction = (log_ratios.expm1().abs() > settings.clip_ratio).float().mean()
        metrics.append(torch.stack([loss, kl, clip_fraction, anchor_kl]).detach())

    gradient_norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings.max_grad_norm)
    optimizer.step()
    return torch.cat([torch.stack(metrics).mean(0), gradient_norm[None]])


def log_probability(action: Tensor, mean: Tensor, std: float) -> Tensor:
    """Return the log-density of each image's Gaussian step: [batch]."""
    per_pixel = -0.5 * ((action - mean) / std) ** 2 - math.log(std * math.sqrt(2 * math.pi))
    # This is a mean over pixels, not a sum, so that one clip suits many image sizes.
    return per_pixel.flatten(1).mean(1)


def score_function_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """Return the loss of REINFORCE. Section 4.3 of the paper has both estimators."""
    return -(advantages * log_probabilities).mean()


def importance_sampling_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Return PPO's clipped loss, which gives no credit for moving a probability by more than `clip`."""
    return -torch.minimum(advantages * ratios, advantages * ratios.clamp(1 - clip, 1 + clip)).mean()


def step_divergence(mean: Tensor, reference_mean: Tensor, std: float) -> Tensor:
    """Return the KL divergence between two Gaussian steps of equal spread, as a mean over pixels."""
    return (mean - reference_mean).square().mean() / (2 * std**2)
