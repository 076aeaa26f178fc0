"""Fetching a published autoencoder, and fitting the scale of its latents and a quick sketch of what they show."""

import json
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL
from torch import Tensor
from torch.nn import functional

from diffreplay.config.base import Settings
from diffreplay.config.data import ImageShape
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.downloads import DIFFUSERS_WEIGHTS, HubError, folder_and_revision, in_one_line
from diffreplay.data.image_set import Pixels
from diffreplay.data.text_to_image import text_to_image_pipeline
from diffreplay.models.codec import LATENT_LIMIT, latents_of
from diffreplay.models.pixels import to_floats
from diffreplay.models.published import LOADING_ERRORS, load_network, public_config
from diffreplay.models.text_to_image.base import load_component
from diffreplay.models.text_to_image.start import require_usable
from diffreplay.storage.checkpoints import AUTOENCODER, save_checkpoint

PROBES = 10
PROBE_SIDE_IN_LATENTS = 16
DISCS_PER_PROBE = 50


class AutoencoderSettings(Settings):
    autoencoder: str = "stabilityai/sd-vae-ft-mse"
    of_a_pipeline: bool = False
    """Whether that is the name of a text-to-image pipeline."""
    shape: ImageShape = ImageShape.of(3, 128, 96)


@torch.no_grad()
def fetch_autoencoder(path: Path, settings: AutoencoderSettings) -> None:
    """Write the autoencoder's file. It is fitted on made-up pictures, so it holds nothing of a user's."""
    if settings.of_a_pipeline:
        _refer_to_pipeline(path, settings)
        return
    network, revision = published(settings.autoencoder, settings.shape)
    probes, latents = _made_up_pictures_and_latents(network)
    # The scale is measured, as a config's scaling_factor is often left at the default of another autoencoder.
    centre = latents.mean((0, 2, 3), keepdim=True)
    tensors = _scale_and_sketch(probes, latents, centre, std=(latents - centre).std())
    tensors |= {f"vae.{name}": weights.half() for name, weights in network.state_dict().items()}
    description = {"name": settings.autoencoder, "revision": revision, "config": public_config(network)}
    save_checkpoint(path, AUTOENCODER, tensors, description)


def _refer_to_pipeline(path: Path, settings: AutoencoderSettings) -> None:
    """Write a file without the weights, and with the scale on which the pipeline's U-Net was trained."""
    files = text_to_image_pipeline(settings.autoencoder)
    if files is None:
        raise DiffreplayError(f"{settings.autoencoder} is no text-to-image pipeline.")
    require_usable(files, settings.shape)
    network = load_component(files, "vae", AutoencoderKL)
    config = network.config
    centre = torch.tensor(config.latents_mean or [0.0]).view(1, -1, 1, 1)
    std = torch.tensor(config.latents_std or [1.0]).view(1, -1, 1, 1) / config.scaling_factor
    tensors = _scale_and_sketch(*_made_up_pictures_and_latents(network), centre, std)
    description = {"name": files.name, "revision": files.revision(), "location": files.location}
    save_checkpoint(path, AUTOENCODER, tensors, description)


def _made_up_pictures_and_latents(network: AutoencoderKL) -> tuple[Tensor, Tensor]:
    random = np.random.default_rng(0)
    made_up = np.stack([dead_leaves(step_of(network) * PROBE_SIDE_IN_LATENTS, random) for _ in range(PROBES)])
    probes = to_floats(torch.from_numpy(made_up))
    return probes, torch.cat([latents_of(network, probe) for probe in probes.split(1)])


def _scale_and_sketch(probes: Tensor, latents: Tensor, centre: Tensor, std: Tensor) -> dict[str, Tensor]:
    unit = LATENT_LIMIT * std
    step = probes.shape[-1] // latents.shape[-1]
    half_size_probes = functional.avg_pool2d(probes, min(step, 2))
    weight, bias = _fit_sketch((latents - centre) / unit, half_size_probes)
    return {"centre": centre, "unit": unit, "sketch.weight": weight, "sketch.bias": bias}


def published(name: str, shape: ImageShape) -> tuple[AutoencoderKL, str | None]:
    """Load an autoencoder, and give its revision on the hub. One that cannot take pictures of this shape is refused."""
    try:
        folder, revision = folder_and_revision(name, _network_folder)
        network = load_network(AutoencoderKL, _network_folder(folder))
    except HubError as error:
        raise DiffreplayError(
            f"model.autoencoder: cannot get {name}: {error}\n  To do without the hub, set model.autoencoder to a "
            f"folder that holds its config.json and {DIFFUSERS_WEIGHTS}. "
            "To learn small pictures in pixels, set it to null."
        ) from None
    except LOADING_ERRORS as error:
        raise DiffreplayError(f"model.autoencoder: cannot use {name}: {in_one_line(error)}") from None
    shape.require_multiple_of(step_of(network), name)
    return network.eval().requires_grad_(False).to(memory_format=torch.channels_last), revision


def step_of(network: AutoencoderKL) -> int:
    """Give the side in pixels of the square that one latent stands for."""
    return 2 ** (len(network.config.block_out_channels) - 1)


def dead_leaves(side: int, random: np.random.Generator) -> Pixels:
    """Paint discs of all sizes over each other, which have the edges of a photograph (Lee, Mumford and Huang 2001)."""
    picture = np.full((3, side, side), 128.0)
    places = np.mgrid[:side, :side].T
    radii = side / random.uniform(2.5, 20, DISCS_PER_PROBE)
    for radius in sorted(radii, reverse=True):
        colour = random.uniform(20, 235) + random.normal(0, 25, (3, 1, 1))
        # Latents hold texture too, which a sketch must not take for colour.
        stripes = random.exponential(12) * np.sin(places @ random.normal(0, 0.7, 2))
        grain = random.normal(0, random.exponential(6), (side, side))
        is_inside = np.linalg.norm(places - random.uniform(0, side, 2), axis=2) < radius
        picture = np.where(is_inside, colour + stripes + grain, picture)
    return picture.clip(0, 255).astype(np.uint8)


def _fit_sketch(latents: Tensor, pictures: Tensor) -> tuple[Tensor, Tensor]:
    """Find the weight and bias of the 3 x 3 convolution that gives these pictures best, by ridge regression."""
    # Each row of the inputs is a latent with its neighbours, and each row of the outputs is its patch of the picture.
    neighbourhoods = functional.unfold(functional.pad(latents, [1] * 4, "replicate"), 3).mT.flatten(0, 1)
    inputs = functional.pad(neighbourhoods, (0, 1), value=1).double()
    patches = functional.pixel_unshuffle(pictures, pictures.shape[-1] // latents.shape[-1])
    outputs = patches.flatten(2).mT.flatten(0, 1).double()

    ridge = torch.eye(inputs.shape[1])
    solution = torch.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ outputs).float()
    return solution[:-1].T.unflatten(1, (-1, 3, 3)), solution[-1]


def _network_folder(folder: Path) -> Path:
    inner = folder / "vae" if (folder / "vae").is_dir() else folder
    kind = json.loads((inner / "config.json").read_bytes()).get("_class_name")
    if kind != AutoencoderKL.__name__:
        raise ValueError(f"it is a {kind}, not an AutoencoderKL")
    return inner
