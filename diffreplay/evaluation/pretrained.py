"""Features from the published networks behind `fid` and `fd_dino`. Each takes uint8 images."""

import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from torchmetrics.image.fid import FrechetInceptionDistance

from diffreplay.errors import DiffreplayError
from diffreplay.evaluation.pretrained_judge import IMAGENET_MEAN, IMAGENET_STD

Embedder = Callable[[Tensor], Tensor]

# These networks enlarge every image to over 200 pixels, and need far more memory for each than ours do.
IMAGES_PER_PASS = 16
DINO_SIDE, DINO_SMALL_WIDTH = 224, 384


def inception_embedder(weights: Path, device: torch.device) -> Embedder:
    """`weights` is a file, or the folder that it was downloaded to."""
    weights = weights / "inception.pth" if weights.is_dir() else weights
    try:
        tensors = (
            load_file(weights) if weights.suffix == ".safetensors" else torch.load(weights, "cpu", weights_only=True)
        )
        # torch-fidelity would run any code in the file, so it is given a copy that holds only the tensors.
        with tempfile.NamedTemporaryFile() as copy:
            torch.save(dict(tensors), copy.name)
            network = FrechetInceptionDistance(feature_extractor_weights_path=copy.name).inception.to(device)
    except (OSError, EOFError, RuntimeError, TypeError, pickle.UnpicklingError, SafetensorError) as error:
        raise DiffreplayError(
            f"evaluation.inception_weights: {weights} does not hold torch-fidelity's Inception weights as plain "
            f"tensors ({type(error).__name__}), so fid cannot be computed."
        ) from None
    return _in_passes(network)


def dino_embedder(folder: Path, device: torch.device) -> Embedder:
    """The class token after the last norm, as in Stein et al. 2023."""
    from transformers import Dinov2Model

    try:
        network, loading = Dinov2Model.from_pretrained(
            folder, local_files_only=True, use_safetensors=True, output_loading_info=True
        )
    except (OSError, RuntimeError, ValueError, SafetensorError) as error:
        raise DiffreplayError(f"evaluation.dino_weights: cannot load {folder}: {error}") from None
    if loading["missing_keys"] or network.config.hidden_size != DINO_SMALL_WIDTH:
        raise DiffreplayError(f"evaluation.dino_weights: {folder} does not hold facebook/dinov2-small.")
    network.to(device)
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[:, :, None, None]

    def embed(pixels: Tensor) -> Tensor:
        images = functional.interpolate(pixels / 255, DINO_SIDE, mode="bicubic", antialias=True).clamp(0, 1)
        return network((images - mean) / std).pooler_output

    return _in_passes(embed)


def _in_passes(network: Embedder) -> Embedder:
    return lambda pixels: torch.cat([network(part.expand(-1, 3, -1, -1)) for part in pixels.split(IMAGES_PER_PASS)])
