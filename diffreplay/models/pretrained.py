"""Taking over a published diffusers U-Net: its weights, its schedule, and what it predicts."""

import json
from pathlib import Path
from typing import Any

import torch
from diffusers import UNet2DModel
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.config.network import PROCESSES, Base, Model, Network
from diffreplay.core.errors import DiffreplayError, warn
from diffreplay.data.downloads import folder_and_revision, in_one_line
from diffreplay.models.networks import PretrainedDenoiser
from diffreplay.models.published import LOADING_ERRORS, load_network, public_config
from diffreplay.storage.pipelines import WHAT_WILL_DO, obstacle_to_pretraining

_SCHEDULE_KEYS = (
    "num_train_timesteps",
    "beta_start",
    "beta_end",
    "beta_schedule",
    "trained_betas",
    "rescale_betas_zero_snr",
)
_PREDICTIONS = {process["prediction_type"]: name for name, process in PROCESSES.items()}


def pretrained_denoiser(settings: Model, shape: ImageShape) -> PretrainedDenoiser:
    """Load the model that `settings.pretrained` names. It knows no class yet, and answers as the published one does."""
    try:
        folder, revision = folder_and_revision(str(settings.pretrained), network_folder)
        return _take_over(folder, revision, settings, shape)
    except LOADING_ERRORS as error:
        raise DiffreplayError(f"Cannot use the pretrained model {settings.pretrained}: {in_one_line(error)}") from None


def network_folder(folder: Path) -> Path:
    """Find the folder of a pipeline's U-Net. A pipeline that is more than a U-Net on pixels is refused."""
    index = _read_json(folder / "model_index.json")
    obstacle = obstacle_to_pretraining(index)
    if obstacle:
        raise ValueError(f"{obstacle}. {WHAT_WILL_DO}")
    inner = folder / "unet" if (folder / "unet").is_dir() else folder
    config = _read_json(inner / "config.json")
    kind = config.get("_class_name") or config.get("model_type")
    if kind != UNet2DModel.__name__:
        raise ValueError(f"it is a {kind}, not a UNet2DModel." if kind else "it has no diffusers config.json.")
    return inner


def _take_over(folder: Path, revision: str | None, settings: Model, shape: ImageShape) -> PretrainedDenoiser:
    unet = load_network(UNet2DModel, network_folder(folder))
    label_count = settings.max_classes + 1
    # Only an export of diffreplay has details.
    details = _read_json(folder / "model_index.json").get("details", {})
    patch_size = details.get("patch_size", 1)
    planes = details.get("class_channels")
    maps = _class_maps(details, label_count)
    plane_count = len(planes[0]) if planes else 0
    map_count = 0 if maps is None else maps.shape[1]
    _check_shape(unet, shape, patch_size, plane_count + map_count)

    process = _read_process(folder)
    prediction = _PREDICTIONS[process.pop("prediction_type")]
    base = {"revision": revision, "unet": public_config(unet), "process": process}
    network = Network(
        pretrained=settings.pretrained,
        max_classes=settings.max_classes,
        prediction=prediction,
        patch_size=patch_size,
        class_channels=plane_count,
        class_maps=map_count,
        # By way of JSON, the config's tuples become the lists that a checkpoint gives back.
        base=Base.model_validate_json(json.dumps(base)),
    )
    model = PretrainedDenoiser(network, shape)
    model.load_state_dict(_weights_for(model, unet, planes, maps))
    return model.eval()


def _weights_for(
    model: PretrainedDenoiser, unet: UNet2DModel, planes: list[list[float]] | None, maps: Tensor | None
) -> dict[str, Tensor]:
    """Give the published weights under our names, with a row for each of our labels in the tables of classes."""
    label_count = model.no_class + 1
    weights = {
        f"unet.{name}": tensor for name, tensor in unet.state_dict().items() if not name.startswith("class_embedding.")
    }
    if planes:
        weights["class_channels.weight"] = _with_rows(torch.tensor(planes), label_count)
    else:
        weights["unet.class_embedding.weight"] = _with_rows(_class_table(unet), label_count)
    if maps is not None:
        # A map is a class's layout over the whole picture, so it is stretched with the picture.
        grid = [side // model.settings.patch_size for side in model.canvas]
        weights["class_maps.weight"] = functional.interpolate(maps, grid, mode="bilinear").flatten(1)
    return weights


def _class_maps(details: dict[str, Any], labels: int) -> Tensor | None:
    """Read an export's class maps, as [labels, maps, height, width]. An unused label's are zero."""
    learned = details.get("class_maps")
    if not learned:
        return None
    height, width = (side // details["patch_size"] for side in details["canvas"])
    blank = [0.0] * len(next(iter(learned.values())))
    rows = [learned.get(str(label), blank) for label in range(labels)]
    return torch.tensor(rows).view(labels, -1, height, width)


def _read_process(folder: Path) -> dict[str, Any]:
    config = _read_json(folder / "scheduler/scheduler_config.json") or _read_json(folder / "scheduler_config.json")
    if not config:
        raise ValueError("it has no scheduler_config.json, which says how it was trained. Name the pipeline's folder.")
    prediction = config.get("prediction_type", "epsilon")
    has_betas = config.get("beta_schedule") or config.get("trained_betas")
    if not has_betas or prediction not in _PREDICTIONS:
        raise ValueError(f"its {config.get('_class_name')} is not a discrete diffusion of DDPM's kind.")
    kept = {key: config[key] for key in _SCHEDULE_KEYS if key in config}
    return kept | {"prediction_type": prediction}


def _check_shape(unet: UNet2DModel, shape: ImageShape, patch_size: int, class_planes: int) -> None:
    config = unet.config
    if config.time_embedding_type == "fourier":
        raise ValueError("it is a score network, which takes a noise scale in place of a timestep.")
    channels = (config.in_channels - class_planes) // patch_size**2
    if channels != shape.channels:
        raise ValueError(f"it draws images of {channels} channels, and data.channels is {shape.channels}.")
    shape.require_multiple_of(patch_size * 2 ** (len(config.block_out_channels) - 1), "the pretrained model")
    if config.sample_size:
        sides = [config.sample_size] * 2 if isinstance(config.sample_size, int) else config.sample_size
        height, width = (side * patch_size for side in sides)
        if (height, width) != (shape.height, shape.width):
            warn(
                f"The pretrained model was trained at {width} x {height} pixels, and data.image_size is "
                f"{shape.in_words}."
            )


@torch.no_grad()
def _class_table(unet: UNet2DModel) -> Tensor:
    """Tabulate what each label adds to the timestep's embedding. In an unconditional network, that is nothing."""
    if isinstance(unet.class_embedding, nn.Embedding):
        return unet.class_embedding.weight.detach()
    if unet.config.class_embed_type == "timestep":
        return unet.class_embedding(unet.time_proj(torch.arange(1000)))
    return torch.zeros(1, unet.time_embedding.linear_2.out_features)


def _with_rows(table: Tensor, count: int) -> Tensor:
    """Cut or extend a table of classes to so many rows. A label that had no row begins as the average class."""
    return torch.cat([table, table.mean(0).expand(count, -1)])[:count]


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}
