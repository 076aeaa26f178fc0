"""Distillation that is corrected by a summary of each class: the mean and covariance of its lowest frequencies.

Under heavy noise a class is nearly Gaussian, and the best denoiser of a Gaussian is known in closed form. There it
takes the place of the previous model, so that model's errors in layout are not handed on. No sample enters into it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from diffreplay.config.methods import FEWEST_TO_SUMMARISE
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.denoiser import Denoiser
from diffreplay.errors import warn
from diffreplay.learner import TrainingStep
from diffreplay.methods.distillation import Distillation
from diffreplay.pixels import to_signed
from diffreplay.training.method import Task

IMAGES_PER_BLOCK = 256
# In half precision, this many means and the upper triangle of their covariance take 15,748 bytes.
MOST_COEFFICIENTS = 124
# The share of noise in a 28-pixel image, noise / (signal + noise), over which the Gaussian takes over from the model.
HANDOVER, TUNED_SIDE = (0.7, 0.8), 28


class Moments(NamedTuple):
    mean: Tensor
    covariance: Tensor
    is_diagonal: bool = False

    def diagonal(self) -> "Moments":
        return Moments(self.mean, self.covariance.diag().diag(), True)

    def joined(self, other: "Moments", share: float) -> "Moments":
        """`share` of the images are the other's."""
        between = share * (1 - share) * torch.outer(self.mean - other.mean, self.mean - other.mean)
        both = Moments(self.mean.lerp(other.mean, share), self.covariance.lerp(other.covariance, share) + between)
        return both.diagonal() if self.is_diagonal else both


class CorrectedDistillation(Distillation):
    _packed: Mapping[str, Tensor] = {}
    _correction: "MomentCorrection | None" = None

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._packed = {name: tensor.cpu() for name, tensor in state.items()}

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        self._correction = MomentCorrection(unpacked(self._packed, task.images.shape.size), task.model)

    def _answer(self, step: TrainingStep, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        assert self._correction
        answer = super()._answer(step, noisy, timesteps, labels)
        if not len(step.is_mirrored):
            return answer + self._correction(answer, noisy, timesteps, labels)

        def upright(images: Tensor) -> Tensor:
            """The moments are those of images that are not mirrored."""
            return images.where(timesteps.view(-1, 1, 1, 1) >= 0, images.flip(3))

        levels = step.timesteps[step.own_count :]
        return answer + upright(self._correction(upright(answer), upright(noisy), levels, labels))

    def end_task(self, task: Task) -> None:
        # Sums round differently on more threads, and what is kept for good should not depend on those.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        self._packed = with_task(self._packed, task.images, task.taught_before)
        torch.set_num_threads(threads)

    def state_dict(self) -> Mapping[str, Tensor]:
        return self._packed


class LowFrequencies:
    """Rows of the orthonormal cosine transform, so white noise stays white: 11 x 11 if grey, 3 x 6 x 6 in colour."""

    def __init__(self, channels: int, side: int, device: torch.device | None = None) -> None:
        self._shape = (channels, *[math.isqrt(MOST_COEFFICIENTS // channels)] * 2)
        waves = torch.cos(math.pi / side * torch.outer(torch.arange(self._shape[1]), torch.arange(side) + 0.5))
        self._waves = torch.nn.functional.normalize(waves).to(device)

    def of(self, images: Tensor) -> Tensor:
        return (self._waves @ images @ self._waves.T).flatten(1)

    def as_images(self, coefficients: Tensor) -> Tensor:
        return self._waves.T @ coefficients.unflatten(1, self._shape) @ self._waves


def class_moments(images: ImageSet) -> dict[int, Moments]:
    """A class with no more images than coefficients gets variances alone: its covariance would span its images."""
    frequencies, moments = LowFrequencies(*images.pixels.shape[1:3]), {}
    for label in images.names:
        blocks = torch.from_numpy(images.take(images.indices_of(label)).pixels).split(IMAGES_PER_BLOCK)
        coefficients = torch.cat([frequencies.of(to_signed(block)) for block in blocks])
        if len(coefficients) >= FEWEST_TO_SUMMARISE:
            whole = Moments(coefficients.mean(0), coefficients.T.cov())
            moments[label] = whole if len(coefficients) > MOST_COEFFICIENTS else whole.diagonal()
    return moments


def with_task(packed: Mapping[str, Tensor], images: ImageSet, earlier: Mapping[int, int | None]) -> dict[str, Tensor]:
    """The state once a task of these images has ended. `earlier` counts the images behind the moments in `packed`."""
    moments, unit, state = class_moments(images), unit_for(images.shape.size), dict(packed)
    kept = unpacked(packed, images.shape.size)
    for label, share in images.shares_beside(earlier).items():
        if label in kept and label in moments:
            moments[label] = kept[label].joined(moments[label], share)
    if tiny := [name for label, name in images.names.items() if label not in moments]:
        warn(f"No moments are kept of {', '.join(tiny)}: that needs {FEWEST_TO_SUMMARISE} training images.")
    if any(each.is_diagonal for each in moments.values()):
        warn(
            f"Classes of up to {MOST_COEFFICIENTS} training images keep a mean and variances in place of a covariance, "
            "which do less against forgetting."
        )
    for label, (mean, covariance, is_diagonal) in moments.items():
        rows, columns = _kept_entries(len(mean), is_diagonal)
        state[f"mean.{label}"] = (mean / unit).half()
        state[f"covariance.{label}"] = (covariance[rows, columns] / unit**2).half()
    return state


def unpacked(packed: Mapping[str, Tensor], side: int) -> dict[int, Moments]:
    unit, moments = unit_for(side), {}
    for label in labels_in(packed):
        mean, entries = packed[f"mean.{label}"].float() * unit, packed[f"covariance.{label}"].float() * unit**2
        covariance, is_diagonal = torch.zeros(len(mean), len(mean)), len(entries) == len(mean)
        rows, columns = _kept_entries(len(mean), is_diagonal)
        covariance[rows, columns] = covariance[columns, rows] = entries
        moments[label] = Moments(mean, covariance, is_diagonal)
    return moments


def _kept_entries(size: int, is_diagonal: bool) -> Tensor:
    return torch.arange(size).expand(2, -1) if is_diagonal else torch.triu_indices(size, size)


def labels_in(packed: Mapping[str, Tensor]) -> list[int]:
    return sorted(int(name.removeprefix("mean.")) for name in packed if name.startswith("mean."))


def unit_for(side: int) -> float:
    """Coefficients grow with the image's side. In this unit, their variances fit half precision at any size."""
    return side / 32


class MomentCorrection:
    def __init__(self, moments: Mapping[int, Moments], model: Denoiser) -> None:
        self._model, self._labels = model, torch.tensor(list(moments), device=model.device)
        self._frequencies = LowFrequencies(model.shape.channels, model.shape.size, model.device)
        self._gaussians = GaussianDenoiser(list(moments.values()), model.device) if moments else None

    def __call__(self, answer: Tensor, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        """What to add to the previous model's answer. Zero for a class without moments."""
        if self._gaussians is None:
            return torch.zeros_like(answer)
        known, rows = (labels[:, None] == self._labels).max(1)
        objective, (signal, spread) = self._model.objective, self._model.scales(timesteps)
        by_model = self._frequencies.of(objective.clean(noisy, answer, signal, spread))
        by_moments = self._gaussians(self._frequencies.of(noisy), self._model.alpha_bar[timesteps, None], rows)
        change = self._frequencies.as_images(known[:, None] * (by_moments - by_model))
        # How far the clean image moves for each unit that the prediction does.
        slope = objective.clean(torch.zeros_like(signal), torch.ones_like(signal), signal, spread)
        return self._trust(signal, spread) * change / slope

    def _trust(self, signal: Tensor, spread: Tensor) -> Tensor:
        """From 0 to 1. The same coarse structure shows through more noise in a larger image."""
        (start, end), scale = HANDOVER, self._model.shape.size / TUNED_SIDE
        return ((spread / (scale * signal + spread) - start) / (end - start)).clamp(0, 1)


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
