"""What a trained learner gives: images, or guesses."""

from pathlib import Path

import numpy as np
import torch

from diffreplay.config.stages import EvaluateStream
from diffreplay.data.image_set import ImageSet
from diffreplay.data.stream import UNLABELLED
from diffreplay.diffusion.sampling import generate, place_for_sampling
from diffreplay.models.denoiser import load_denoiser
from diffreplay.models.pixels import to_bytes, to_signed
from diffreplay.runtime.hardware import Hardware
from diffreplay.seeds import derive_seed
from diffreplay.stream.classifiers import Classifier, GrowingExperts
from diffreplay.stream.generators import Gan, Vae
from diffreplay.stream.learners import load_learner


@torch.no_grad()
def draw_samples(checkpoint: Path, count: int, side: int, settings: EvaluateStream, hardware: Hardware) -> ImageSet:
    seed = derive_seed(settings.seed, "evaluation", settings.draw)
    if settings.learner == "diffusion":
        denoiser = load_denoiser(checkpoint)
        place_for_sampling(denoiser, hardware, {0: count}, settings.sampler)
        return generate(denoiser, {0: count}, settings.sampler, seed)
    learner = load_learner(checkpoint, settings.learner).to(hardware.device)
    assert isinstance(learner, Vae | Gan)
    latents = torch.randn(count, learner.latents, generator=torch.Generator().manual_seed(seed)).to(hardware.device)
    pixels = torch.cat([to_bytes(learner.decode(part)).cpu() for part in latents.split(hardware.batch_size(side))])
    return ImageSet(pixels.numpy(), np.zeros(count, np.int64), UNLABELLED)


@torch.no_grad()
def guess_labels(
    checkpoint: Path, images: ImageSet, settings: EvaluateStream, hardware: Hardware
) -> tuple[ImageSet, int, int]:
    """The images under the labels that a classifier gives them, its number of components, and their extra bytes."""
    learner = load_learner(checkpoint, settings.learner).to(hardware.device).eval()
    assert isinstance(learner, Classifier | GrowingExperts)
    parts = torch.from_numpy(images.pixels).split(hardware.batch_size(images.shape.size))
    guesses = torch.cat([learner.classify(to_signed(part.to(hardware.device))).cpu() for part in parts])
    size = (
        (int(learner.components), learner.bytes_beyond_one_model()) if isinstance(learner, GrowingExperts) else (1, 0)
    )
    return ImageSet(images.pixels, guesses.numpy(), images.names), *size
