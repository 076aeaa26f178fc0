"""Taking over a published diffusers U-Net: its weights, its schedule, and what it predicts."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import UNet2DModel
from safetensors import SafetensorError
from torch import Tensor, nn

from diffreplay.config.data import ImageShape
from diffreplay.config.learning import PROCESSES, Base, Model, Network
from diffreplay.diffusion.networks import PretrainedDenoiser
from diffreplay.downloads import DIFFUSERS_WEIGHTS, folder_and_revision
from diffreplay.errors import DiffreplayError, warn

_SCHEDULE_KEYS = ("num_train_timesteps", "beta_start", "beta_end", "beta_schedule", "trained_betas")
_PREDICTIONS = {process["prediction_type"]: name for name, process in PROCESSES.items()}


def pretrained_denoiser(settings: Model, shape: ImageShape) -> PretrainedDenoiser:
    """It knows no class yet, and answers as the published network does."""
    try:
        return _wrapped(*folder_and_revision(str(settings.pretrained), network_folder), settings, shape)
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DiffreplayError(f"Cannot use the pretrained model {settings.pretrained}: {cause}") from None


def network_folder(folder: Path) -> Path:
    index, inner = _json(folder / "model_index.json"), folder / "unet" if (folder / "unet").is_dir() else folder
    config = _json(inner / "config.json")
    parts = [name for name, value in index.items() if isinstance(value, list) and name[0] != "_" and all(value)]
    if others := sorted(set(parts) - {"unet", "scheduler"}):
        raise ValueError(
            f"it is a {index.get('_class_name')}, with {', '.join(others)}. Only a U-Net on pixels will do."
        )
    if (kind := config.get("_class_name") or config.get("model_type")) != UNet2DModel.__name__:
        raise ValueError(f"it is a {kind}, not a UNet2DModel." if kind else "it has no diffusers config.json.")
    return inner


def _wrapped(folder: Path, revision: str | None, settings: Model, shape: ImageShape) -> PretrainedDenoiser:
    inner, exported = network_folder(folder), _json(folder / "model_index.json").get("details", {})
    if not (inner / DIFFUSERS_WEIGHTS).is_file():
        raise ValueError(f"it has no {DIFFUSERS_WEIGHTS}. A .bin file is a pickle, which is never loaded.")
    if exported.get("parts"):
        raise ValueError("it has a part for each task. Give start_from the checkpoint that it came from.")
    unet, loading = UNet2DModel.from_pretrained(inner, use_safetensors=True, output_loading_info=True)
    if loading["missing_keys"]:
        raise ValueError(f"its weights lack {min(loading['missing_keys'])}.")
    patch_size, planes = exported.get("patch_size", 1), exported.get("class_channels")
    class_channels, maps = len(planes[0]) if planes else 0, exported.get("class_maps") or {}
    class_maps = max(map(len, maps.values())) // int(np.broadcast_to(unet.config.sample_size, 2).prod()) if maps else 0
    _check_shape(unet, shape, patch_size, class_channels + class_maps)

    process = _process(folder)
    config = {key: value for key, value in unet.config.items() if not key.startswith("_")}
    network = Network(
        pretrained=settings.pretrained,
        max_classes=settings.max_classes,
        prediction=_PREDICTIONS[process.pop("prediction_type")],
        patch_size=patch_size,
        class_channels=class_channels,
        class_maps=class_maps,
        base=Base.model_validate(json.loads(json.dumps({"revision": revision, "unet": config, "process": process}))),
    )
    model = PretrainedDenoiser(network, shape)
    weights = {f"unet.{k}": v for k, v in unet.state_dict().items() if not k.startswith("class_embedding.")}
    table = "class_channels.weight" if planes else "unet.class_embedding.weight"
    weights[table] = _with_rows(torch.tensor(planes) if planes else _class_table(unet), settings.max_classes + 1)
    if maps:
        rows = [maps.get(str(label), [0.0] * len(next(iter(maps.values())))) for label in range(model.no_class + 1)]
        weights["class_maps.weight"] = torch.tensor(rows)
    model.load_state_dict(weights)
    return model.eval()


def _process(folder: Path) -> dict[str, Any]:
    config = _json(folder / "scheduler/scheduler_config.json") or _json(folder / "scheduler_config.json")
    if not config:
        raise ValueError("it has no scheduler_config.json, which says how it was trained. Name the pipeline's folder.")
    prediction = config.get("prediction_type", "epsilon")
    if not (config.get("beta_schedule") or config.get("trained_betas")) or prediction not in _PREDICTIONS:
        raise ValueError(f"its {config.get('_class_name')} is not a discrete diffusion of DDPM's kind.")
    kept = {key: config[key] for key in (*_SCHEDULE_KEYS, "rescale_betas_zero_snr") if key in config}
    return kept | {"prediction_type": prediction}


def _check_shape(unet: UNet2DModel, shape: ImageShape, patch_size: int, class_planes: int) -> None:
    config = unet.config
    if config.time_embedding_type == "fourier":
        raise ValueError("it is a score network, which takes a noise scale in place of a timestep.")
    if (channels := (config.in_channels - class_planes) // patch_size**2) != shape.channels:
        raise ValueError(f"it draws images of {channels} channels, and data.channels is {shape.channels}.")
    shape.require_multiple_of(patch_size * 2 ** (len(config.block_out_channels) - 1), "the pretrained model")
    if isinstance(config.sample_size, int) and (side := config.sample_size * patch_size) != shape.size:
        warn(f"The pretrained model was trained at {side} pixels, and data.image_size is {shape.in_words}.")


@torch.no_grad()
def _class_table(unet: UNet2DModel) -> Tensor:
    """What each label adds to the timestep's embedding. For an unconditional network, that is nothing."""
    if isinstance(unet.class_embedding, nn.Embedding):
        return unet.class_embedding.weight.detach()
    if unet.config.class_embed_type == "timestep":
        return unet.class_embedding(unet.time_proj(torch.arange(1000)))
    return torch.zeros(1, unet.time_embedding.linear_2.out_features)


def _with_rows(table: Tensor, count: int) -> Tensor:
    """Labels that it has no row for begin as the average class."""
    return torch.cat([table, table.mean(0).expand(count, -1)])[:count]


def _json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}
