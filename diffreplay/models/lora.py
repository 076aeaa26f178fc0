"""Putting a low-rank adapter (Hu et al. 2022) on a model's network, and taking it off again."""

from typing import Any

from torch import Tensor, nn

from diffreplay.models.denoiser import Denoiser
from diffreplay.models.text_to_image.denoiser import TextToImageDenoiser
from diffreplay.storage.header import ADAPTER_NAME, Adapter


def attach_adapter(model: Denoiser, adapter: Adapter) -> None:
    """Put an adapter on the network. Only that and the tables of classes stay trainable."""
    earlier_parameters = set(model.parameters())
    if isinstance(model, TextToImageDenoiser):
        model.stack_lora(ADAPTER_NAME, adapter.rank)
    else:
        _adapt_every_layer(model.network, adapter.rank)
    for weights in model.parameters():
        weights.requires_grad_(weights not in earlier_parameters)
    for table in model.class_tables().values():
        table.requires_grad_(True)
    model.adapter = adapter


def detach_adapter(model: Denoiser, merge: bool) -> None:
    """Leave a plain network that is wholly trainable. With `merge`, it keeps what its adapter has learned."""
    if isinstance(model, TextToImageDenoiser) and model.adapter:
        model.unstack_lora(ADAPTER_NAME, merge)
    for name, layer in adapted_layers(model).items():
        if merge:
            layer.merge()
        model.network.set_submodule(name, layer.get_base_layer())
    vars(model.network).pop("peft_config", None)
    model.adapter = None
    model.requires_grad_(True)


def adapted_layers(model: Denoiser) -> dict[str, Any]:
    """Find the layers that have the adapter, by their names in the network."""
    return {
        name: layer for name, layer in model.network.named_modules() if ADAPTER_NAME in getattr(layer, "lora_A", ())
    }


def factors_of(layer: Any) -> tuple[Tensor, Tensor]:
    """Give the two matrices whose product an adapter adds to a layer: [outputs, rank] and [rank, inputs]."""
    return layer.lora_B[ADAPTER_NAME].weight.flatten(1), layer.lora_A[ADAPTER_NAME].weight.flatten(1)


def _adapt_every_layer(network: nn.Module, rank: int) -> None:
    # peft takes seconds to import, and few models need it.
    from peft import LoraConfig, inject_adapter_in_model

    targets = [name for name, layer in network.named_modules() if _can_be_adapted(layer)]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=targets), network, ADAPTER_NAME)


def _can_be_adapted(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)
