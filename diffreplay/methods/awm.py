"""Advantage-weighted matching (Xue et al. 2025): the denoising loss on a model's own samples, times their advantage.

It keeps no trajectory, takes any sampler, and goes through the network once for each image that it learns from.
"""

from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from diffreplay.config.base import BatchSize, Count, validate
from diffreplay.config.declaration import DeclaredSettings, RefinerDeclaration
from diffreplay.config.network import NOISE_LEVELS
from diffreplay.config.sampler import Sampler, SamplerSteps
from diffreplay.methods.advantages import group_advantages
from diffreplay.methods.refiner import Refinement, Refiner
from diffreplay.models.denoiser import Denoiser
from diffreplay.training.building import frozen_copy

ADAM_BETAS = (0.5, 0.99)
MAX_GRAD_NORM = 1.0
MOST_ADVANTAGE = 2.0
# Noise in a reward that is already at its best must not be magnified.
LEAST_REWARD_STD = 0.01


class AwmSettings(DeclaredSettings):
    """Refinement by advantage-weighted denoising, for a reward without a gradient."""

    section = "awm"

    steps: Count = 50
    """Optimiser steps after each task. Each has new samples."""
    groups: BatchSize = 10
    """Groups of samples in a step. A group is of one class."""
    group_size: BatchSize = Field(default=4, ge=2)
    """Samples in a group, whose rewards are compared with each other."""
    learning_rate: PositiveFloat = 5e-4
    """Adam's rate at the first step. It falls to zero."""
    kl_weight: NonNegativeFloat = 0.19
    """Weight of the squared difference from the unrefined model's answers. Without it, a bad sample repels for ever."""
    lowest_timestep: int = Field(default=200, ge=0, lt=NOISE_LEVELS)
    """Samples are noised again to at least this level, of 1000."""
    sampler_steps: SamplerSteps = 4
    """In place of sampler.steps, if that is more. Raise it for a model that draws badly in so few."""


def _network_evaluations(settings: AwmSettings, sampler: Sampler) -> int:
    to_draw = sampler.evaluations * min(settings.sampler_steps, sampler.steps) // sampler.steps
    # Learning from an image counts as three evaluations, and asking the unrefined model as one.
    return settings.steps * settings.groups * settings.group_size * (to_draw + 4)


DECLARATIONS = [
    RefinerDeclaration(
        choice="awm",
        code="AdvantageWeightedMatching",
        in_words="advantage-weighted denoising (AWM)",
        settings=[AwmSettings],
        network_evaluations=_network_evaluations,
    )
]


class AdvantageWeightedMatching(Refiner):
    def __init__(self, **settings: Any) -> None:
        self._settings = validate(AwmSettings, settings)

    def refine(self, task: Refinement) -> None:
        settings = self._settings
        model = task.model
        unrefined = frozen_copy(model)
        optimizer = torch.optim.Adam(task.parameters, settings.learning_rate, ADAM_BETAS, fused=True)
        metrics = ["reward", "reward_std", "loss", "anchor_kl", "gradient_norm"]
        for step in task.rounds(settings.steps, optimizer, metrics, advice="Lower awm.learning_rate."):
            labels = task.labels(settings.groups).repeat_interleave(settings.group_size).to(model.device)
            with torch.no_grad():
                images = task.sample(labels, settings.sampler_steps)
                rewards = task.reward(images.clone(), labels.clone())
            advantages = group_advantages(rewards.split(settings.group_size), LEAST_REWARD_STD).to(model.device)
            loss, distance = matching_loss(model, unrefined, images, labels, advantages, settings)

            optimizer.zero_grad()
            model.backward(loss + settings.kl_weight * distance)
            gradient_norm = torch.nn.utils.clip_grad_norm_(task.parameters, MAX_GRAD_NORM)
            # The rate falls to nothing, so that the last batches leave no noise of their own.
            optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - step / settings.steps)
            optimizer.step()
            task.record(
                reward=rewards.mean(),
                reward_std=rewards.std(),
                loss=loss,
                anchor_kl=distance,
                gradient_norm=gradient_norm,
            )


def matching_loss(
    model: Denoiser, unrefined: Denoiser, images: Tensor, labels: Tensor, advantages: Tensor, settings: AwmSettings
) -> tuple[Tensor, Tensor]:
    """Return the advantage-weighted denoising loss, and the mean squared difference from the unrefined model."""
    # A group's advantages add up to nothing. So if its members share their noise, much of that cancels.
    groups = len(images) // settings.group_size
    timesteps = torch.randint(settings.lowest_timestep, NOISE_LEVELS, (groups,), device=images.device)
    timesteps = timesteps.repeat_interleave(settings.group_size)
    noise = torch.randn_like(images[:groups]).repeat_interleave(settings.group_size, dim=0)

    noisy, target = model.add_noise(images, timesteps, noise)
    prediction = model(noisy, timesteps, labels)
    errors = (prediction - target).square().flatten(1).mean(1)
    loss = (advantages.clamp(-MOST_ADVANTAGE, MOST_ADVANTAGE) * errors).mean()
    return loss, (prediction - unrefined(noisy, timesteps, labels)).square().mean()
