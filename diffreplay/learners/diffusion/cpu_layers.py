"""Cheaper ways to compute two of the U-Net's layers on a CPU, where convolutions are three quarters of a step.

The weights, their names and the function stay those of diffusers' layers, so checkpoints and exports are unaffected.
"""

from typing import Any

import torch
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn
from torch.nn import functional

# Beyond this side, oneDNN's own gradient kernel is as fast.
LARGEST_SIDE = 16


def use_cpu_layers(unet: nn.Module, bf16: bool) -> None:
    for layer in unet.modules():
        if type(layer) is Upsample2D and layer.use_conv and layer.name == "conv" and layer.norm is None:
            layer.__class__ = FusedUpsample
        elif bf16 and type(layer) is nn.Conv2d and _is_usual(layer):
            layer.__class__ = Bf16Conv


def _is_usual(conv: nn.Conv2d) -> bool:
    form = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode)
    return form == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros") and conv.bias is not None


def _is_untouched(conv: nn.Module) -> bool:
    """Whether its weights say all that it does. An adapter or a hook would be passed by."""
    hooked = conv._forward_hooks or conv._forward_pre_hooks or "forward" in vars(conv)
    return type(conv) in (nn.Conv2d, Bf16Conv) and not hooked


class FusedUpsample(Upsample2D):  # type: ignore[misc]
    """Doubling pixels and then convolving by 3 x 3 is one transposed 4 x 4 convolution, at 4/9 of the work."""

    def forward(self, images: Tensor, *more: Any, **options: Any) -> Tensor:
        if not _is_untouched(self.conv):
            return super().forward(images, *more, **options)
        # Each 4 x 4 weight is the sum of the 3 x 3 weights that meet copies of the same pixel.
        padded = functional.pad(self.conv.weight.flip(2, 3), [1, 1, 1, 1])
        rows = padded[:, :, 1:] + padded[:, :, :-1]
        kernel = rows[..., 1:] + rows[..., :-1]
        return functional.conv_transpose2d(images, kernel.transpose(0, 1), self.conv.bias, stride=2, padding=1)


class Bf16Conv(nn.Conv2d):
    """oneDNN's bf16 kernel for a weight gradient is slower than its forward kernel, which can compute the same sums."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() and torch.is_autocast_enabled("cpu") and input.shape[-1] <= LARGEST_SIDE:
            return _Convolution.apply(input.bfloat16(), self.weight, self.bias)
        return super().forward(input)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        weight = weight.bfloat16()
        context.save_for_backward(images, weight)
        return functional.conv2d(images, weight, bias.bfloat16(), padding=1)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (gradient,), (images, weight) = gradients, context.saved_tensors
        to_images = functional.conv_transpose2d(gradient, weight, padding=1) if context.needs_input_grad[0] else None
        # With batch and channels swapped, the sum over the batch is a convolution's sum over its channels.
        to_weight = functional.conv2d(images.transpose(0, 1), gradient.transpose(0, 1), padding=1).transpose(0, 1)
        return to_images, to_weight.to(torch.float32, memory_format=torch.contiguous_format), gradient.sum((0, 2, 3))
