"""The forward process: a cosine schedule, with velocity as the target (Salimans and Ho 2022)."""

from functools import cache

import torch
from diffusers import DDIMScheduler
from torch import Tensor

from diffreplay.models.denoiser import PROCESS


@cache
def signal_shares(device: torch.device) -> Tensor:
    """The share of the variance that is signal at each timestep: alpha-bar."""
    return DDIMScheduler(**PROCESS).alphas_cumprod.to(device)


def add_noise(images: Tensor, timesteps: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The noisy images, and the velocity that the network should predict from them."""
    share = signal_shares(images.device)[timesteps].view(-1, 1, 1, 1)
    signal, spread = share.sqrt(), (1 - share).sqrt()
    return signal * images + spread * noise, signal * noise - spread * images
