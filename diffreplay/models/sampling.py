"""The reverse process: DDIM (Song et al. 2021), as a chain of Gaussian steps, and its second-order form."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.progress import Progress
from diffreplay.data.image_set import ImageSet, Pixels
from diffreplay.models.batch_size import sampling_batch_size
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.experts import Expert
from diffreplay.models.hardware import Hardware
from diffreplay.models.learner import labels_and_seeds

# A finisher takes this sampler's last three steps. From much more noise, it would draw its own classes.
FINISHING = Sampler(steps=25, order=1)
FINISHING_LEVELS = 120


class Step(NamedTuple):
    """One step of the sampler, from one noise level to the next."""

    timestep: int
    alpha_bar: float
    next_alpha_bar: float
    std: float
    """The standard deviation of the noise that the step adds. The last step adds none, or next to none."""

    @property
    def signal(self) -> float:
        return math.sqrt(self.alpha_bar)

    @property
    def spread(self) -> float:
        return math.sqrt(1 - self.alpha_bar)

    @property
    def length(self) -> float:
        """How much the step raises the logarithm of the signal-to-noise ratio."""
        return math.log(self.next_alpha_bar / (1 - self.next_alpha_bar) * (1 - self.alpha_bar) / self.alpha_bar)


@dataclass
class SamplingStep:
    """What a callback sees of one batch at one step. It steers the sampler by changing `clean`."""

    timestep: int
    signal: float
    spread: float
    """`noisy` is signal * an image + spread * noise."""
    labels: Tensor
    noisy: Tensor
    clean: Tensor
    """The image that the model expects in the end. The step moves towards it."""


Callback = Callable[[SamplingStep], None]


def sampler_steps(model: Denoiser, steps: int, eta: float) -> list[Step]:
    """Plan the way from pure noise to the clean image."""
    timesteps, final_alpha_bar = model.noise_levels_of(steps)
    alpha_bars = model.alpha_bar[timesteps].tolist()
    planned = []
    for timestep, now, after in zip(timesteps, alpha_bars, [*alpha_bars[1:], final_alpha_bar], strict=True):
        # Equation 16 of Song et al.
        std = eta * math.sqrt((1 - after) / (1 - now) * (1 - now / after))
        planned.append(Step(timestep, now, after, std))
    return planned


def step_mean(model: Denoiser, noisy: Tensor, labels: Tensor, step: Step, guidance: float) -> Tensor:
    """Give the mean of the next state. Sampling and DDPO both go through these two functions, so they agree."""
    return ddim_step(predict_x0(model, noisy, labels, step, guidance), noisy, step)


def predict_x0(model: Denoiser, noisy: Tensor, labels: Tensor, step: Step, guidance: float) -> Tensor:
    """Give the clean images that the model expects."""
    prediction = _guided(model, noisy, torch.full_like(labels, step.timestep), labels, guidance)
    return model.codec.clamp(model.objective.clean(noisy, prediction, step.signal, step.spread))


def ddim_step(clean: Tensor, noisy: Tensor, step: Step) -> Tensor:
    """Move towards the clean images, by equation 12 of Song et al."""
    # The noise follows from the clamped image, or the two would not add up to the state.
    noise = (noisy - step.signal * clean) / step.spread
    kept_spread = math.sqrt(max(1 - step.next_alpha_bar - step.std**2, 0))
    return math.sqrt(step.next_alpha_bar) * clean + kept_spread * noise


def _guided(model: Denoiser, noisy: Tensor, timesteps: Tensor, labels: Tensor, guidance: float) -> Tensor:
    """Predict with classifier-free guidance (Ho and Salimans 2022)."""
    if guidance == 1:
        return model(noisy, timesteps, labels)
    if not model.guidable:
        raise DiffreplayError("Guidance needs a model that was trained with train.label_dropout above 0.")
    both_labels = torch.cat([labels, torch.full_like(labels, model.no_class)])
    both = model(noisy.repeat(2, 1, 1, 1), timesteps.repeat(2), both_labels, classes=labels.repeat(2))
    with_class, without_class = both.chunk(2)
    return without_class + guidance * (with_class - without_class)


def sample(
    model: Denoiser,
    labels: Sequence[int],
    seeds: Sequence[int],
    sampler: Sampler,
    rough: Tensor | None = None,
    callback: Callback | None = None,
    with_gradient: bool = False,
) -> Tensor:
    """Draw one batch of images. Each has its own seed, so it does not depend on the others.

    Given `rough` images, it noises them a little and takes only the last steps. `with_gradient`, the backward pass
    works out each step again, so that it holds the network's activations of only one (Clark et al. 2023).
    """
    noises = _noises(model, seeds)
    classes = torch.tensor(labels, device=model.device)
    steps = sampler_steps(model, sampler.steps, sampler.eta)
    images = next(noises)
    if rough is not None:
        steps = [step for step in steps if step.timestep < FINISHING_LEVELS]
        images = steps[0].signal * rough + steps[0].spread * images

    earlier: tuple[Tensor, Step] | None = None
    for step in steps:
        if with_gradient:
            clean = checkpoint(predict_x0, model, images, classes, step, sampler.guidance, use_reentrant=False)
        else:
            with torch.no_grad():
                clean = predict_x0(model, images, classes, step, sampler.guidance)
        if callback:
            clean = _steered(model, callback, step, classes, images, clean)
        looks_ahead = sampler.order == 2 and step is not steps[-1]
        aim = _extrapolated(clean, step, *earlier) if earlier and looks_ahead else clean
        images = ddim_step(aim, images, step)
        if step.std:
            images += step.std * next(noises)
        earlier = clean, step
    return images


def _noises(model: Denoiser, seeds: Sequence[int]) -> Iterator[Tensor]:
    """Yield batches of noise. They are drawn on the CPU, so that a seed means the same on every device."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    while True:
        noise = torch.stack([torch.randn(model.shape.dimensions, generator=generator) for generator in generators])
        yield noise.to(model.device, non_blocking=model.device.type == "cuda")


def _extrapolated(clean: Tensor, step: Step, earlier_clean: Tensor, earlier_step: Step) -> Tensor:
    """Carry the clean image's trend to the middle of this step, by algorithm 2 of Lu et al. 2022."""
    if not earlier_step.length:
        return clean
    return clean + step.length / earlier_step.length / 2 * (clean - earlier_clean)


def _steered(model: Denoiser, callback: Callback, step: Step, labels: Tensor, noisy: Tensor, clean: Tensor) -> Tensor:
    shown = SamplingStep(step.timestep, step.signal, step.spread, labels, noisy, clean)
    with torch.no_grad(), model.uncompiled():
        answer: object = callback(shown)  # type: ignore[func-returns-value]
    if answer is not None or shown.noisy is not noisy or getattr(shown.clean, "shape", None) != noisy.shape:
        raise ValueError("a sampler's callback returns nothing, and changes only step.clean, whose shape it keeps")
    return shown.clean.detach()


def generate(
    model: Denoiser,
    counts: Mapping[int, int],
    sampler: Sampler,
    seed: int,
    finisher: Denoiser | None = None,
    callback: Callback | None = None,
) -> ImageSet:
    """Draw `counts[label]` images of each class. Asking for more adds images, and leaves the first as they were."""
    labels, seeds = labels_and_seeds(counts, seed, model.shape)
    batch_size = sampling_batch_size(model, sampler.guidance)
    if finisher:
        batch_size = min(batch_size, sampling_batch_size(finisher, FINISHING.guidance))

    pixels: Pixels = np.empty((len(labels), *model.shape.dimensions), model.codec.dtype)
    progress = Progress("image", len(labels))
    done = 0
    for network, rows in _batches(model, labels, seeds, batch_size):
        batch_seeds = [seeds[row] for row in rows]
        images = sample(network, [labels[row] for row in rows], batch_seeds, sampler, callback=callback)
        if finisher:
            images = _finished(finisher, images, batch_seeds)
        if not images.isfinite().all():
            raise DiffreplayError("The model generates NaN: its weights have diverged. Lower its learning rate.")
        pixels[rows] = model.codec.stored(images)
        done += len(rows)
        progress.report(done)
    return ImageSet(pixels, np.array(labels, np.int64), {label: model.classes[label] for label in counts})


def _batches(
    model: Denoiser, labels: Sequence[int], seeds: Sequence[int], size: int
) -> Iterator[tuple[Denoiser, list[int]]]:
    """Yield the network and the rows of each batch.

    Rounding can depend on a batch's size. So no batch mixes experts, and a later task moves no bit of an earlier one.
    """
    rows_by_expert = defaultdict[Expert | None, list[int]](list)
    for row, (label, seed) in enumerate(zip(labels, seeds, strict=True)):
        rows_by_expert[model.experts.for_sample(label, seed)].append(row)
    for expert, rows in rows_by_expert.items():
        for start in range(0, len(rows), size):
            yield model.network_of(expert), rows[start : start + size]


def _finished(finisher: Denoiser, images: Tensor, seeds: Sequence[int]) -> Tensor:
    other_seeds = [seed ^ 2**31 for seed in seeds]
    return sample(finisher, [finisher.no_class] * len(images), other_seeds, FINISHING, rough=images)


def prepare_for_sampling(model: Denoiser, hardware: Hardware, counts: Mapping[int, int], sampler: Sampler) -> None:
    """Move the model to the device, and compile it if drawing these images will repay that."""
    model.to_device(hardware)
    # Experts share the calls between them, and their batches differ in size.
    if not model.experts:
        batches = math.ceil(sum(counts.values()) / sampling_batch_size(model, sampler.guidance))
        model.to_device(hardware, calls=batches * sampler.steps)
