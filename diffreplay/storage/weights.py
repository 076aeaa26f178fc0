"""The weights of a diffusion model's network, of which its checkpoint may hold only those that are its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from diffreplay.storage.checkpoints import DIFFUSION_MODEL, load_checkpoint
from diffreplay.storage.header import ADAPTER_NAME, base_file, describe_model
from diffreplay.storage.migration.parts import migrated_weights
from diffreplay.storage.references import FileReference

_SCALE = ".scale_of_int8"


def plain_name(name: str) -> str:
    """Give the name that a weight has in a checkpoint, wherever peft has moved its layer to adapt it."""
    return name.replace(".base_layer.", ".")


def read_weights(file: FileReference) -> dict[str, Tensor]:
    """Read all weights of a checkpoint's own network, by their plain names."""
    description = describe_model(file.path, file.part)
    base = base_file(file.path, description)
    inherited = read_weights(base) if base else {}
    own = _at_full_precision(own_weights(file, description))

    # An expert has saved only some rows, which are put back into whole tables.
    rows = description.get("rows", {})
    for name in rows.get("tables", ()):
        label_count = description["model"]["max_classes"] + 1
        table = inherited.get(name, own[name].new_zeros(label_count, own[name].shape[1]))
        own[name] = table.index_copy(0, torch.tensor(rows["labels"]), own[name])
    # An adapter belongs to the checkpoint that declares it.
    of_an_adapter = (f".lora_A.{ADAPTER_NAME}.weight", f".lora_B.{ADAPTER_NAME}.weight")
    return {name: tensor for name, tensor in inherited.items() if not name.endswith(of_an_adapter)} | own


def own_weights(file: FileReference, description: Mapping[str, Any]) -> dict[str, Tensor]:
    """Read only the weights that this file holds, without its base's."""
    tensors, _ = load_checkpoint(file.path, DIFFUSION_MODEL)
    return {plain_name(name): tensor for name, tensor in migrated_weights(tensors, description.get("part")).items()}


def without_base(weights: Mapping[str, Tensor], base: FileReference) -> dict[str, Tensor]:
    """Leave out the weights that the base holds too."""
    held = read_weights(base)
    return {name: tensor for name, tensor in weights.items() if not (name in held and held[name].equal(tensor.cpu()))}


def only_rows(weights: Mapping[str, Tensor], tables: Sequence[str], labels: Sequence[int]) -> dict[str, Tensor]:
    """Cut the tables of classes down to the rows of these labels."""
    return {name: tensor[list(labels)] if name in tables else tensor for name, tensor in weights.items()}


def in_bits(weights: Mapping[str, Tensor], bits: int) -> dict[str, Tensor]:
    """Round the matrices and kernels, which make up nearly all of a network, to so many bits a weight."""
    rounded = dict(weights)
    for name, tensor in weights.items():
        if bits == 32 or tensor.ndim < 2 or not tensor.is_floating_point():
            continue
        if bits == 16:
            rounded[name] = tensor.half()
            continue
        largest_of_row = tensor.abs().amax(list(range(1, tensor.ndim)), keepdim=True)
        scale = largest_of_row.clamp(min=1e-12) / 127
        rounded[name] = (tensor / scale).round().to(torch.int8)
        rounded[name + _SCALE] = scale
    return rounded


def _at_full_precision(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Undo `in_bits`, but for the rounding."""
    weights = {}
    for name, tensor in stored.items():
        if name + _SCALE in stored:
            weights[name] = tensor * stored[name + _SCALE]
        elif not name.endswith(_SCALE):
            weights[name] = tensor.float() if tensor.dtype == torch.float16 else tensor
    return weights
