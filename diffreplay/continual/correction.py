"""Correcting a teacher by how its images' moments differ from the real ones.

For Gaussian images the best denoiser is known in closed form. The one for the real moments, less the one for the
moments of the teacher's own samples, is what the teacher gets wrong to first order. It vanishes as the noise does.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.schedule import signal_shares
from diffreplay.memory.moments import LowFrequencies, Moments, class_moments


class MomentCorrection:
    def __init__(self, real: Mapping[int, Moments], replay: ImageSet, device: torch.device) -> None:
        generated = class_moments(replay)
        labels = sorted(real.keys() & generated.keys())
        self._labels = torch.tensor(labels, device=device)
        self._frequencies = LowFrequencies(replay.pixels.shape[1], replay.pixels.shape[2], device)
        self._denoisers = [GaussianDenoiser([each[k] for k in labels], device) for each in (real, generated) if labels]

    def __call__(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        """What to add to the teacher's velocity. Zero for a class without moments."""
        if not self._denoisers:
            return torch.zeros_like(noisy)
        known, rows = (labels[:, None] == self._labels).max(1)
        shares, coefficients = signal_shares(noisy.device)[timesteps, None], self._frequencies.of(noisy)
        real, generated = (denoiser(coefficients, shares, rows) for denoiser in self._denoisers)
        # Velocity is (sqrt(share) noisy - clean) / sqrt(1 - share).
        return self._frequencies.as_images(known[:, None] * (generated - real) / (1 - shares).sqrt())


class GaussianDenoiser:
    """The expected clean vector given a noisy one, for each of several Gaussians: Wiener's filter."""

    def __init__(self, moments: Sequence[Moments], device: torch.device) -> None:
        variances, axes = torch.linalg.eigh(torch.stack([each.covariance for each in moments]))
        self._means = torch.stack([each.mean for each in moments]).to(device)
        self._variances, self._axes = variances.clamp(min=0).to(device), axes.to(device)

    def __call__(self, noisy: Tensor, shares: Tensor, rows: Tensor) -> Tensor:
        """[batch, values], the share of signal [batch, 1], and which Gaussian [batch]."""
        mean, variances, axes = self._means[rows], self._variances[rows], self._axes[rows]
        gains = shares.sqrt() * variances / (shares * variances + 1 - shares)
        along_axes = torch.einsum("bi,bij->bj", noisy - shares.sqrt() * mean, axes)
        return mean + torch.einsum("bj,bij->bi", gains * along_axes, axes)
