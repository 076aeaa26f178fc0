"""Generative distillation (Masip et al. 2023): on replayed images, the previous model's answer is the target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from diffreplay.config.learning import NOISE_LEVELS, Distillation
from diffreplay.continual.correction import MomentCorrection
from diffreplay.models.denoiser import Denoiser


@dataclass(frozen=True)
class Distiller:
    """Each method takes a whole batch, and changes only the replayed images at its end."""

    teacher: Denoiser
    settings: Distillation
    correction: MomentCorrection | None
    first_replayed: int

    def raise_timesteps(self, timesteps: Tensor) -> None:
        replayed = timesteps[self.first_replayed :]
        replayed.copy_(torch.randint_like(replayed, self.settings.lowest_timestep, NOISE_LEVELS))

    @torch.no_grad()
    def replace_targets(self, targets: Tensor, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> None:
        """Mixing two targets has the same gradient as mixing the two squared errors."""
        question = [tensor[self.first_replayed :] for tensor in (noisy, timesteps, labels)]
        answer = self.teacher(*question)
        if self.correction:
            answer += self.correction(*question)
        targets[self.first_replayed :].lerp_(answer, 1 - self.settings.denoise_share)
