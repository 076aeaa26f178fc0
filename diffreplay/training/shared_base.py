"""A model with parts for each task leaves its frozen base in the checkpoint that it started from."""

import os
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from diffreplay.checkpoints import DIFFUSION_MODEL, load_checkpoint
from diffreplay.fingerprint import file_digest


def without_base(weights: Mapping[str, Tensor], base: Path, path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The weights that `base` does not hold, and how a checkpoint at `path` refers to it."""
    held = load_checkpoint(base, DIFFUSION_MODEL)[0]
    own = {
        name: tensor
        for name, tensor in weights.items()
        if _plain(name) not in held or not torch.equal(held[_plain(name)], tensor.cpu())
    }
    return own, {"path": os.path.relpath(base.resolve(), path.resolve().parent), "sha256": file_digest(base)}


def with_base(own: Mapping[str, Tensor], base: Path, wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
    held = load_checkpoint(base, DIFFUSION_MODEL)[0]
    return {name: held[_plain(name)] for name in wanted if _plain(name) in held} | dict(own)


def _plain(name: str) -> str:
    """peft moves a layer that it adapts."""
    return name.replace(".base_layer.", ".")
