"""Changes that make a frozen encoder quicker, and leave its features the same but for fp32's rounding.

bf16 would be 1.4 times as quick again, but it moves some of a classifier's chances by 0.02.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.models.encoders import Dinov2


def make_quick(network: nn.Module, device: torch.device) -> None:
    """Change the network in place. It can then be neither moved, copied nor exported."""
    for module in list(network.modules()):
        if isinstance(module, Dinov2):
            _skip_the_last_patches(module)
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        _multiply_by_onednn(network)


def _skip_the_last_patches(encoder: Dinov2) -> None:
    """Give the last feed-forward layer the class token alone, since nothing reads what it makes of the patches."""
    last_layer = encoder.transformer.encoder.layer[-1]
    last_layer.mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])


def _multiply_by_onednn(network: nn.Module) -> None:
    """By itself torch multiplies by Intel's MKL, which has half of oneDNN's speed on AMD's processors."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, _OneDnnLinear(layer))


class _OneDnnLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = layer.weight.to_mkldnn()
        self._bias = None if layer.bias is None else layer.bias.to_mkldnn()

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs.to_mkldnn(), self._weight, self._bias).to_dense()
