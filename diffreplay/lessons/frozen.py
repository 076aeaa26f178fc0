"""Telling cheaply that a class is still drawn as it was, so that a lesson need not score it again."""

from collections import defaultdict

import torch
from torch import Tensor

from diffreplay.models.denoiser import Denoiser
from diffreplay.models.sampling import sample
from diffreplay.storage.yardstick import Probes

SEEDS = (0, 1)
# Any change of the weights shows in the first steps as it does in all.
SAMPLER_STEPS = 2
# Rounding in fp32 moves an image's values by less than this on average. Any training moves them by more.
TOLERANCE = 2e-4


def draw_probes(model: Denoiser) -> dict[int, Probes]:
    """Draw a few fixed seeds of each class, by each of its experts.

    A model of one network changes in every lesson, so it gives none.
    """
    short_sampler = model.sampler.model_copy(update={"steps": SAMPLER_STEPS})
    drawn = defaultdict[int, list[Tensor]](list)
    for expert in model.experts.members:
        for label in expert.pictures:
            drawn[label].append(sample(model.network_of(expert), [label] * len(SEEDS), SEEDS, short_sampler))
    return {label: Probes(torch.cat(images).cpu(), model.sampler.model_dump()) for label, images in drawn.items()}


def are_alike(then: Probes | None, now: Probes | None) -> bool:
    if then is None or now is None:
        return False
    if then.sampler != now.sampler or then.images.shape != now.images.shape:
        return False
    return bool((then.images - now.images).abs().mean() <= TOLERANCE)
