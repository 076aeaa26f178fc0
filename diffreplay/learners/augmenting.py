"""Random changes to a batch's images that leave their classes as they are."""

import torch
from torch import Tensor
from torch.nn import functional

from diffreplay.config.learning import Train


def augmented(images: Tensor, recipe: Train) -> Tensor:
    count, side, device = len(images), images.shape[-1], images.device
    if recipe.flip:
        images = torch.where(torch.rand(count, 1, 1, 1, device=device) < 0.5, images.flip(3), images)
    if shift := recipe.shift:
        # [count, channels, places down, places across, side, side]
        windows = functional.pad(images, [shift] * 4, mode="reflect").unfold(2, side, 1).unfold(3, side, 1)
        down, across = torch.randint(2 * shift + 1, (2, count), device=device)
        images = windows[torch.arange(count, device=device), :, down, across]
    return images
