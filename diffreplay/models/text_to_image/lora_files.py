"""Reading and writing the LoRA files that other tools use."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import diffusers
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from diffreplay.core.errors import DiffreplayError
from diffreplay.data.downloads import in_one_line
from diffreplay.data.text_to_image import PipelineFiles
from diffreplay.models.published import LOADING_ERRORS
from diffreplay.models.text_to_image.base import load_component, text_pipeline
from diffreplay.models.text_to_image.skeleton import lora_layers

_DOWN = ".lora_A.weight"
_UP = ".lora_B.weight"
# The names of a layer's first factor in the spellings of peft, of kohya and of older diffusers.
_SPELLINGS_OF_DOWN = ("lora_A.weight", "down.weight")
_SPELLINGS_OF_THE_REST = ("lora_B.weight", "up.weight", "alpha")


class Factors(NamedTuple):
    """A LoRA adds up @ down to a layer's weight. Its scale is within them, as a file may not carry its alpha."""

    down: Tensor
    up: Tensor


Lora = dict[str, Factors]
"""The factors of each layer, by its name in the pipeline, such as unet.mid_block.attentions.0.proj_in."""


def read_lora(path: Path, files: PipelineFiles) -> Lora:
    """Read a file in any spelling that diffusers knows. One of which a part would be lost is refused."""
    try:
        tensors = load_file(path)
        _require_plain_lora(tensors)
        layer_count = sum(name.endswith(_SPELLINGS_OF_DOWN) for name in tensors)
        lora = _as_diffusers_reads(path, files)
        if len(lora) != layer_count:
            raise ValueError(f"only {len(lora)} of its {layer_count} layers are found there")
    except LOADING_ERRORS as error:
        raise DiffreplayError(f"{path} is no LoRA for {files.name}: {in_one_line(error)}") from None
    return lora


def _require_plain_lora(tensors: Mapping[str, Tensor]) -> None:
    if not tensors:
        raise ValueError("it is empty")
    for name in tensors:
        if not name.endswith((*_SPELLINGS_OF_DOWN, *_SPELLINGS_OF_THE_REST)):
            raise ValueError(f"a plain LoRA has no such tensor as {name}. DoRA, LoHa and whole models will not do")


def _as_diffusers_reads(path: Path, files: PipelineFiles) -> Lora:
    pipeline = text_pipeline(files, load_component(files, "unet", diffusers.UNet2DConditionModel))
    pipeline.load_lora_weights(path.parent, weight_name=path.name, use_safetensors=True, adapter_name="read")
    lora = {}
    for network in ("unet", *files.family.text_encoders):
        for name, layer in lora_layers(getattr(pipeline, network)).items():
            up = layer.scaling["read"] * layer.lora_B["read"].weight.detach()
            lora[f"{network}.{name}"] = Factors(layer.lora_A["read"].weight.detach(), up)
    return lora


def in_diffusers_spelling(lora: Lora) -> dict[str, Tensor]:
    """Name each factor as `load_lora_weights` expects. All get one rank, by zeros, as some readers assume that."""
    rank = max((len(factors.down) for factors in lora.values()), default=0)
    tensors = {}
    for name, factors in lora.items():
        tensors[name + _DOWN] = _padded(factors.down, rank, dim=0)
        tensors[name + _UP] = _padded(factors.up, rank, dim=1)
    return tensors


def from_diffusers_spelling(tensors: Mapping[str, Tensor]) -> Lora:
    names = [name.removesuffix(_DOWN) for name in tensors if name.endswith(_DOWN)]
    return {name: Factors(tensors[name + _DOWN], tensors[name + _UP]) for name in names}


def in_kohya_spelling(lora: Lora, has_two_text_encoders: bool) -> dict[str, Tensor]:
    """Name each factor as kohya's scripts do, which is what ComfyUI reads."""
    first_encoder = "lora_te1" if has_two_text_encoders else "lora_te"
    prefixes = {"unet": "lora_unet", "text_encoder": first_encoder, "text_encoder_2": "lora_te2"}
    tensors = {}
    for name, factors in from_diffusers_spelling(in_diffusers_spelling(lora)).items():
        network, _, layer = name.partition(".")
        # transformers has dropped this level from some of its models, and the files have kept it.
        if network != "unet" and layer.startswith("encoder."):
            layer = f"text_model.{layer}"
        key = f"{prefixes[network]}_{layer.replace('.', '_')}"
        tensors[f"{key}.lora_down.weight"] = factors.down
        tensors[f"{key}.lora_up.weight"] = factors.up
        tensors[f"{key}.alpha"] = torch.tensor(float(len(factors.down)))
    return tensors


def _padded(factor: Tensor, rank: int, dim: int) -> Tensor:
    last = factor.movedim(dim, -1)
    return functional.pad(last, (0, rank - last.shape[-1])).movedim(-1, dim).contiguous()
