"""A U-Net that owns nothing but its LoRA.

Its published weights are plain attributes of its layers, which point to tensors that all such networks share. So they
are no parameters: no optimiser trains them, no checkpoint holds them, and no copy of the network copies them.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from diffusers import UNet2DConditionModel
from torch import Tensor, nn

from diffreplay.storage.weights import plain_name

OWN = "own"
"""The name by which peft knows the LoRA that is the model. A method may stack another on it."""
_ATTENTION_LAYERS = (".to_q", ".to_k", ".to_v", ".to_out.0")


def empty_unet(config: Mapping[str, Any]) -> UNet2DConditionModel:
    with torch.device("meta"):
        return UNet2DConditionModel.from_config(dict(config))


def attention_layers(unet: nn.Module) -> list[str]:
    return [name for name, _ in unet.named_modules() if name.endswith(_ATTENTION_LAYERS)]


def new_skeleton(config: Mapping[str, Any], ranks: Mapping[str, int]) -> UNet2DConditionModel:
    """Build a U-Net with a LoRA of this rank on each of these layers. It cannot run until `bind` has been called."""
    unet = empty_unet(config)
    published = set(unet.parameters())
    add_lora(unet, OWN, ranks)
    for layer in unet.modules():
        for name, weights in list(layer.named_parameters(recurse=False)):
            if weights in published:
                delattr(layer, name)
                setattr(layer, name, weights.data)
    return unet


def bind(unet: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Point each layer to its published weights."""
    for layer, attribute, name in list(_published_slots(unet)):
        setattr(layer, attribute, weights[name])


def published_weights(unet: nn.Module) -> list[Tensor]:
    return [getattr(layer, attribute) for layer, attribute, _ in _published_slots(unet)]


def _published_slots(unet: nn.Module) -> Iterator[tuple[nn.Module, str, str]]:
    """Yield each layer and attribute that holds a published weight, with that weight's name."""
    for layer_name, layer in unet.named_modules():
        for attribute in ("weight", "bias"):
            if isinstance(vars(layer).get(attribute), Tensor):
                yield layer, attribute, plain_name(f"{layer_name}.{attribute}")


def lora_layers(unet: nn.Module) -> dict[str, Any]:
    return {name: layer for name, layer in unet.named_modules() if hasattr(layer, "lora_A")}


def add_lora(unet: nn.Module, name: str, ranks: Mapping[str, int], device: torch.device | str = "cpu") -> None:
    """Add a LoRA that changes nothing yet, as diffusers' DreamBooth recipe begins one. All LoRAs act together."""
    # peft takes seconds to import, and few models need it.
    from peft import LoraConfig, inject_adapter_in_model

    # Its scale is alpha over the rank, which is 1 here. `set_factors` gives each layer its true rank.
    inject_adapter_in_model(LoraConfig(r=1, lora_alpha=1, target_modules=list(ranks)), unet, name)
    # peft would warn of the next LoRA if it found this.
    del unet.peft_config
    for layer_name, layer in lora_layers(unet).items():
        rank = ranks[layer_name]
        down = torch.randn(rank, *layer.lora_A[name].weight.shape[1:]) / rank
        outputs, _, *kernel = layer.lora_B[name].weight.shape
        set_factors(layer, name, down.to(device), torch.zeros(outputs, rank, *kernel, device=device))
        layer.set_adapter(list(layer.lora_A))
        # Under autocast, peft would convert each input to fp32 only for it to be converted back.
        layer.cast_input_dtype_enabled = False


def remove_lora(unet: nn.Module, name: str, merge: bool) -> None:
    """Take a stacked LoRA off. With `merge`, the model's own grows by its rank, and so does what both did."""
    for layer in lora_layers(unet).values():
        if merge:
            down, up = joined_factors(layer)
            set_factors(layer, OWN, down, up)
        layer.delete_adapter(name)


def joined_factors(layer: Any) -> tuple[Tensor, Tensor]:
    """Give the two factors, down and up, of one LoRA that does what all on this layer do. Idle ranks are left out."""
    down = torch.cat([factor.weight.detach() for factor in layer.lora_A.values()], dim=0)
    up = torch.cat([factor.weight.detach() for factor in layer.lora_B.values()], dim=1)
    is_used = up.transpose(0, 1).flatten(1).any(dim=1)
    return (down[is_used], up[:, is_used]) if is_used.any() else (down, up)


def set_factors(layer: Any, name: str, down: Tensor, up: Tensor) -> None:
    layer.lora_A[name].weight = nn.Parameter(down)
    layer.lora_B[name].weight = nn.Parameter(up)
