"""Raising a differentiable reward by its gradient through the sampler, as DRaFT does (Clark et al. 2023)."""

from typing import Any

import torch
from pydantic import Field, PositiveFloat

from diffreplay.config.base import BatchSize, Count, validate
from diffreplay.config.declaration import DeclaredSettings, RefinerDeclaration
from diffreplay.config.sampler import Sampler, SamplerSteps
from diffreplay.core.errors import DiffreplayError
from diffreplay.methods.refiner import Refinement, Refiner

ADAM_BETAS = (0.5, 0.99)
MAX_GRAD_NORM = 1.0


class BackpropSettings(DeclaredSettings):
    """Refinement by a reward's gradient through the sampler."""

    section = "backprop"

    steps: Count = 20
    """Optimiser steps after each task."""
    batch_size: BatchSize = Field(default=40, ge=2)
    """Images drawn for each step, evenly from all classes."""
    learning_rate: PositiveFloat = 7e-4
    """Adam's rate at the first step. It falls to zero."""
    sampler_steps: SamplerSteps = 5
    """In place of sampler.steps, if that is more. Raise it for a model that draws badly in so few."""


def _network_evaluations(settings: BackpropSettings, sampler: Sampler) -> int:
    per_image = sampler.evaluations * min(settings.sampler_steps, sampler.steps) // sampler.steps
    # Each step of the sampler is worked out twice, and the encoder costs about as much as two more steps.
    return settings.steps * settings.batch_size * 4 * (per_image + 2)


DECLARATIONS = [
    RefinerDeclaration(
        choice="backprop",
        code="Backprop",
        in_words="back-propagation",
        settings=[BackpropSettings],
        default_reward="distribution",
        network_evaluations=_network_evaluations,
    )
]


class Backprop(Refiner):
    def __init__(self, **settings: Any) -> None:
        self._settings = validate(BackpropSettings, settings)

    def refine(self, task: Refinement) -> None:
        settings = self._settings
        optimizer = torch.optim.Adam(task.parameters, settings.learning_rate, ADAM_BETAS, fused=True)
        metrics = ["reward", "reward_std", "gradient_norm"]
        for step in task.rounds(settings.steps, optimizer, metrics, advice="Lower backprop.learning_rate."):
            labels = task.labels(settings.batch_size)
            images = task.sample(labels, settings.sampler_steps)
            rewards = task.reward(images, labels.to(task.model.device))
            if not rewards.requires_grad:
                raise DiffreplayError("The reward has no gradient, which backprop needs. Use refiner: ddpo for it.")

            optimizer.zero_grad()
            task.model.backward(-rewards.mean())
            gradient_norm = torch.nn.utils.clip_grad_norm_(task.parameters, MAX_GRAD_NORM)
            # The rate falls to nothing, so that the last batches leave no noise of their own.
            optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - step / settings.steps)
            optimizer.step()
            task.record(reward=rewards.mean(), reward_std=rewards.std(), gradient_norm=gradient_norm)
