"""Training images that live on the device."""

import torch
from torch import Tensor

from diffreplay.data.image_set import ImageSet
from diffreplay.learners.pixels import to_signed


class ImagePool:
    """Every class is drawn equally often, so that a rare one is learned as well as a common one."""

    def __init__(self, images: ImageSet, device: torch.device) -> None:
        self._pixels = torch.from_numpy(images.pixels).to(device)
        labels = torch.from_numpy(images.labels).to(device)
        self._by_class = labels.argsort(stable=True)
        self._classes, self._counts = labels.unique(return_counts=True)
        self._starts = self._counts.cumsum(0) - self._counts

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Images in [-1, 1] and their labels, with replacement, from torch's global random stream."""
        device = self._pixels.device
        classes = torch.randint(len(self._classes), (count,), device=device)
        positions = self._starts[classes] + torch.randint(2**31 - 1, (count,), device=device) % self._counts[classes]
        return to_signed(self._pixels[self._by_class[positions]]), self._classes[classes]
