"""What the VAE, the GAN and the classifiers are made of: two small convolutional networks that fit any side."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import Learner
from diffreplay.learners.pixels import to_bytes, to_signed

SMALLEST_SIDE, FIRST_WIDTH, WIDEST = 8, 24, 96
SLOPE = 0.2


class LatentGenerator(Learner):
    latents: int

    def decode(self, latents: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def draw(self, count: int, seed: int) -> Tensor:
        """uint8 images, on the CPU."""
        latents = torch.randn(count, self.latents, generator=torch.Generator().manual_seed(seed)).to(self.device)
        parts = latents.split(self.hardware.batch_size(self.shape.size))
        return torch.cat([to_bytes(self.decode(part)).cpu() for part in parts])


class Guesser(Learner):
    def classify(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def size(self) -> tuple[int, int]:
        """Its number of components, and their bytes beyond the first one's."""
        return 1, 0

    @torch.no_grad()
    def guess(self, pixels: Tensor) -> Tensor:
        parts = pixels.split(self.hardware.batch_size(self.shape.size))
        return torch.cat([self.classify(to_signed(part.to(self.device))).cpu() for part in parts])


def encoder(shape: ImageShape, outputs: int) -> nn.Sequential:
    levels, layers = _levels(shape), nn.Sequential()
    for (channels, _), (width, _) in pairwise(levels):
        layers.extend([nn.Conv2d(channels, width, 3, stride=2, padding=1), nn.LeakyReLU(SLOPE)])
    width, side = levels[-1]
    return layers.extend([nn.Flatten(), nn.Linear(width * side**2, 128), nn.LeakyReLU(SLOPE), nn.Linear(128, outputs)])


def decoder(shape: ImageShape, inputs: int) -> nn.Sequential:
    levels = _levels(shape)[::-1]
    width, side = levels[0]
    layers = nn.Sequential(nn.Linear(inputs, width * side**2), nn.Unflatten(1, (width, side, side)))
    for (width, _), (channels, side) in pairwise(levels):
        doubling = nn.ConvTranspose2d(width, channels, 4 - side % 2, stride=2, padding=1)
        layers.extend([nn.GroupNorm(4, width), nn.LeakyReLU(SLOPE), doubling])
    return layers


def _levels(shape: ImageShape) -> list[tuple[int, int]]:
    """The channels and the side at each level, the image's first."""
    levels = [(shape.channels, shape.size)]
    while levels[-1][1] > SMALLEST_SIDE:
        levels.append((min(FIRST_WIDTH * 2 ** (len(levels) - 1), WIDEST), -(-levels[-1][1] // 2)))
    return levels
