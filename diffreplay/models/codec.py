"""The space in which a model learns: its pictures' pixels, or a pretrained autoencoder's latents (Rombach et al. 2022).

A *picture* is what people look at. An *image* is what the model sees: that picture, or its latents. The codec turns
one into the other, and it alone knows the range of an image's values and how they are stored.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from diffusers import AutoencoderKL
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from diffreplay.config.data import ImageShape
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.progress import Progress
from diffreplay.data.image_set import ImageSet, Pixels, collected
from diffreplay.data.text_to_image import required_pipeline
from diffreplay.models.hardware import Hardware, using_threads
from diffreplay.models.pixels import to_bytes, to_floats
from diffreplay.models.text_to_image.base import load_component
from diffreplay.storage.checkpoints import AUTOENCODER, describe_checkpoint, load_checkpoint
from diffreplay.storage.migration.images import migrated_latents
from diffreplay.storage.references import relative_path

# Latents have unit variance, and are clamped at so many standard deviations.
LATENT_LIMIT = 4


class Codec:
    """The codec of a model that learns in pixels, whose images are its pictures.

    `encode`, `decode` and `sketch` take tensors, and keep their gradient. Pictures there lie in [-1, 1].
    `encoded`, `decoded` and `sketched` do the same for a stored set.
    """

    limit = 1
    """An image's values lie between -limit and limit."""
    dtype: type[np.generic] = np.uint8
    """The type in which images are stored."""
    sketches_are_exact = True
    hardware = Hardware()

    def encode(self, pictures: Tensor) -> Tensor:
        return pictures

    def decode(self, images: Tensor) -> Tensor:
        return images

    def sketch(self, images: Tensor) -> Tensor:
        """Draw quick and perhaps smaller pictures, for those who look at many and need no fine detail."""
        return images

    def encoded(self, pictures: ImageSet) -> ImageSet:
        return pictures

    def decoded(self, images: ImageSet) -> ImageSet:
        return images

    def sketched(self, images: ImageSet) -> ImageSet:
        return images

    def clamp(self, images: Tensor) -> Tensor:
        return images.clamp(-self.limit, self.limit)

    def stored(self, images: Tensor) -> Pixels:
        """Turn images into the array that an ImageSet holds."""
        return _stored_pictures(images)

    def holds(self, images: Pixels) -> bool:
        """Say whether all values of these stored images are within the limit."""
        return True

    def adopted(self, images: ImageSet) -> ImageSet:
        """Take on a set that was read from a file, which may not say that it holds latents."""
        return images

    def noise(self, count: int, shape: ImageShape) -> Pixels:
        """Make stored images in which every value is equally likely. They are the same at each call."""
        random_bytes = np.random.default_rng(0).integers(256, size=(count, *shape.dimensions), dtype=np.uint8)
        return self.stored(self.limit * to_floats(torch.from_numpy(random_bytes)))

    def picture_shape(self, image_shape: ImageShape) -> ImageShape:
        return image_shape

    def header_entries(self, model_file: Path) -> dict[str, Any]:
        """Say what the checkpoint of a model must hold so that this codec is found again."""
        return {}

    def export(self, folder: Path) -> list[str] | list[None]:
        """Write the `vae` of a diffusers pipeline to this folder, and return its entry in model_index.json."""
        return [None, None]

    def __deepcopy__(self, memo: object) -> Self:
        # It never changes, so all copies of a model share it.
        return self


class Autoencoder(Codec):
    """The codec of a model that learns in latents. Its weights are read when they are first needed."""

    limit = LATENT_LIMIT
    dtype = np.float16
    sketches_are_exact = False

    def __init__(self, file: Path, picture_shape: ImageShape) -> None:
        self.file = file
        self._picture_shape = picture_shape
        self._description = describe_checkpoint(file, AUTOENCODER)

    @cached_property
    def network(self) -> AutoencoderKL:
        tensors, _ = load_checkpoint(self.file, AUTOENCODER)
        weights = {name.removeprefix("vae."): tensors[name].float() for name in tensors if name.startswith("vae.")}
        with torch.device("meta"):
            network = AutoencoderKL.from_config(self._description["config"])
        network.load_state_dict(weights, assign=True)
        return network.eval().requires_grad_(False).to(self.hardware.device, memory_format=torch.channels_last)

    @cached_property
    def fitted(self) -> dict[str, Tensor]:
        """The `mean` and `std` of the network's own latents, and the `weight` and `bias` of the sketch."""
        tensors, _ = load_checkpoint(self.file, AUTOENCODER)
        # The file's unit is the limit, and ours is one standard deviation.
        return {
            "mean": tensors["centre"],
            "std": tensors["unit"] / LATENT_LIMIT,
            "weight": tensors["sketch.weight"] / LATENT_LIMIT,
            "bias": tensors["sketch.bias"],
        }

    def encode(self, pictures: Tensor) -> Tensor:
        mean, std = self._fitted_on(pictures.device, "mean", "std")
        with self.hardware.autocast(pictures):
            latents = latents_of(self.network, pictures)
        return (latents - mean) / std

    def decode(self, images: Tensor) -> Tensor:
        mean, std = self._fitted_on(images.device, "mean", "std")
        latents = images * std + mean
        with self.hardware.autocast(images):
            if images.requires_grad:
                # One picture's activations take about as much memory as all else, so they are worked out again.
                singles = [checkpoint(self._run_decoder, one, use_reentrant=False) for one in latents.split(1)]
                pictures = torch.cat(singles)
            else:
                pictures = self._run_decoder(latents)
        return self._in_own_colours(pictures.float())

    def sketch(self, images: Tensor) -> Tensor:
        weight, bias = self._fitted_on(images.device, "weight", "bias")
        patches = functional.conv2d(functional.pad(images, [1] * 4, "replicate"), weight, bias)
        patch_side = math.isqrt(len(bias) // 3)
        return self._in_own_colours(functional.pixel_shuffle(patches, patch_side))

    def encoded(self, pictures: ImageSet) -> ImageSet:
        self.network  # noqa: B018 (loaded once, before the threads ask for it)
        return self._converted(pictures, self.encode, self.stored, "encoding picture")

    def decoded(self, images: ImageSet) -> ImageSet:
        self.network  # noqa: B018
        return self._converted(self.adopted(images), self.decode, _stored_pictures, "decoding picture")

    def sketched(self, images: ImageSet) -> ImageSet:
        return self._converted(self.adopted(images), self.sketch, _stored_pictures, "sketching picture")

    def stored(self, images: Tensor) -> Pixels:
        return self.clamp(images).half().numpy(force=True)

    def holds(self, images: Pixels) -> bool:
        return bool((np.abs(images) <= self.limit).all())

    def adopted(self, images: ImageSet) -> ImageSet:
        return replace(images, pixels=migrated_latents(images.pixels))

    def picture_shape(self, image_shape: ImageShape) -> ImageShape:
        return self._picture_shape

    def header_entries(self, model_file: Path) -> dict[str, Any]:
        entry = {
            "path": relative_path(self.file, model_file),
            "shape": self._picture_shape.model_dump(),
            "sha256": self._description["sha256"],
            "revision": self._description["revision"],
        }
        return {"autoencoder": entry}

    def export(self, folder: Path) -> list[str]:
        self.network.register_to_config(
            latents_mean=self.fitted["mean"].flatten().tolist(),
            scaling_factor=1 / self.fitted["std"].item(),
            shift_factor=None,
        )
        self.network.to(memory_format=torch.contiguous_format).save_pretrained(folder)
        return ["diffusers", AutoencoderKL.__name__]

    def _converted(
        self, images: ImageSet, convert: Callable[[Tensor], Tensor], store: Callable[[Tensor], Pixels], doing: str
    ) -> ImageSet:
        device = self.hardware.device
        progress = Progress(doing, len(images))
        if device.type == "cpu":
            # Each picture has one thread, so that its values depend neither on the others nor on the cores.
            block_size = 1
            workers = torch.get_num_threads()
        else:
            block_size = self.hardware.batch_size(2 * self._picture_shape.side)
            workers = 1

        @torch.no_grad()
        def convert_block(start: int) -> Pixels:
            block = torch.from_numpy(images.pixels[start : start + block_size]).to(device)
            result = convert(to_floats(block))
            if not result.isfinite().all():
                raise DiffreplayError(f"The autoencoder {self._description['name']} gives NaN.")
            progress.report(start + len(result))
            return store(result)

        with using_threads(1), ThreadPoolExecutor(workers) as pool:
            mapping = pool.map if workers > 1 else map
            blocks = mapping(convert_block, range(0, len(images), block_size))
            return replace(images, pixels=collected(blocks))

    def _run_decoder(self, latents: Tensor) -> Tensor:
        return self.network.decode(latents).sample

    def _in_own_colours(self, pictures: Tensor) -> Tensor:
        return _with_channels(pictures, self._picture_shape.channels).clamp(-1, 1)

    def _fitted_on(self, device: torch.device, *names: str) -> list[Tensor]:
        return [self.fitted[name].to(device) for name in names]


class PipelineAutoencoder(Autoencoder):
    """The codec of a text-to-image model. Its file names the pipeline, which has the weights and sets the scale."""

    @cached_property
    def network(self) -> AutoencoderKL:
        with torch.random.fork_rng(devices=[]):
            network = load_component(required_pipeline(self._description["location"]), "vae", AutoencoderKL)
        return network.to(self.hardware.device, memory_format=torch.channels_last)

    def clamp(self, images: Tensor) -> Tensor:
        """Leave the latents as they are, as the stock pipeline does. Here `limit` is only their usual range."""
        return images

    def holds(self, images: Pixels) -> bool:
        return bool(np.isfinite(images).all())


def codec_of(file: Path | None, shape: ImageShape | None, hardware: Hardware) -> Codec:
    """Open the autoencoder in `file` for pictures of this shape. Without a file, the model learns in pixels."""
    if file is None:
        return Codec()
    if shape is None:
        raise DiffreplayError("With --autoencoder, the settings need `shape`: that of the pictures.")
    kind = PipelineAutoencoder if "location" in describe_checkpoint(file, AUTOENCODER) else Autoencoder
    codec = kind(file, shape)
    codec.hardware = hardware
    return codec


def latents_of(network: AutoencoderKL, pictures: Tensor) -> Tensor:
    """Encode pictures to the network's own latents, without their noise."""
    pictures = _with_channels(pictures, network.config.in_channels)
    posterior = network.encode(pictures.contiguous(memory_format=torch.channels_last)).latent_dist
    return posterior.mode().float()


def _with_channels(pictures: Tensor, channels: int) -> Tensor:
    if channels == 3:
        return pictures.expand(-1, 3, -1, -1)
    return pictures.mean(1, keepdim=True)


def _stored_pictures(pictures: Tensor) -> Pixels:
    return to_bytes(pictures).numpy(force=True)
