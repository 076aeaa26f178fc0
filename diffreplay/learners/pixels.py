"""Between stored bytes and the range [-1, 1] in which the networks work."""

import torch
from torch import Tensor


def to_signed(pixels: Tensor) -> Tensor:
    return pixels.float() / 127.5 - 1


def to_bytes(images: Tensor) -> Tensor:
    return ((images + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)
