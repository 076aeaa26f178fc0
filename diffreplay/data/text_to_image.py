"""Finding a text-to-image pipeline, in a folder or on the hub: first its small configs, and its weights on demand."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from diffreplay.config.families import FAMILIES, Family
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.downloads import (
    DIFFUSERS_WEIGHTS,
    HubError,
    asking_the_hub,
    cached_snapshot,
    holds_weights,
    in_one_line,
    weight_files,
    weights_variant,
)
from diffreplay.storage.pipelines import WHAT_WILL_DO, obstacle_to_pretraining

INDEX = "model_index.json"
_HUB_ID = r"\w[\w.-]*/\w[\w.-]*(@.+)?"
# These patterns match the configs and the tokenizers.
_SMALL_FILES = ["*.json", "*/merges.txt"]
_TRANSFORMERS_WEIGHTS = "model.safetensors"
_FINGERPRINTED_BYTES = 2**22


@dataclass(frozen=True)
class PipelineFiles:
    """The folder of a pipeline of one of FAMILIES. In the hub's cache, it may lack its weights so far."""

    name: str
    folder: Path
    repository: str | None = None

    @property
    def class_name(self) -> str:
        return str(self.index["_class_name"])

    @property
    def family(self) -> Family:
        return FAMILIES[self.class_name]

    @property
    def index(self) -> dict[str, Any]:
        return self._json(INDEX)

    @property
    def location(self) -> str:
        """A name under which this very pipeline is found again, from any working folder."""
        return f"{self.repository}@{self.folder.name}" if self.repository else str(self.folder.resolve())

    @property
    def latent_step(self) -> int:
        """The side in pixels of the square that one latent stands for."""
        return 2 ** (len(self.config_of("vae")["block_out_channels"]) - 1)

    @property
    def size_step(self) -> int:
        """Sides in multiples of this can be halved at every level of the U-Net."""
        return self.latent_step * 2 ** (len(self.config_of("unet")["block_out_channels"]) - 1)

    @property
    def side(self) -> int:
        """The side of the pictures that it was trained on."""
        return self.latent_step * int(self.config_of("unet")["sample_size"])

    def config_of(self, component: str) -> dict[str, Any]:
        file = "scheduler_config.json" if component == "scheduler" else "config.json"
        config = self._json(f"{component}/{file}")
        return {key: value for key, value in config.items() if not key.startswith("_")}

    def revision(self) -> str:
        """Give the commit on the hub. A folder is known by the end of its U-Net's file, which is quick to read."""
        if self.repository:
            return self.folder.name
        last_file = weight_files(self.folder / "unet", self.fetch("unet"))[-1]
        with last_file.open("rb") as file:
            file.seek(max(last_file.stat().st_size - _FINGERPRINTED_BYTES, 0))
            return hashlib.sha256(file.read()).hexdigest()

    def has_weights(self, network: str) -> bool:
        return holds_weights(self.folder / network, _weights_name(network))

    def fetch(self, network: str) -> str | None:
        """See to it that a network's weights are in its folder, and return their variant, as diffusers calls it."""
        folder = self.folder / network
        try:
            if self.repository and not self.has_weights(network):
                self._download(self.repository, network)
            return weights_variant([path.name for path in folder.iterdir()], _weights_name(network))
        except (OSError, ValueError) as error:
            raise DiffreplayError(f"Cannot use the {network} of {self.name}: {in_one_line(error)}") from None

    def _download(self, repository: str, network: str) -> None:
        from huggingface_hub import list_repo_files, snapshot_download

        commit = self.folder.name
        with asking_the_hub(repository):
            offered = [Path(name) for name in list_repo_files(repository, revision=commit)]
        weights = _weights_name(network)
        variant = weights_variant([path.name for path in offered if path.parent == Path(network)], weights)
        wanted = [f"{network}/{path.name}" for path in weight_files(self.folder / network, variant, weights)]
        with asking_the_hub(repository):
            snapshot_download(repository, revision=commit, allow_patterns=wanted)

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise DiffreplayError(f"Cannot read {name} of {self.name}: {in_one_line(error)}") from None


def text_to_image_pipeline(name: str | None) -> PipelineFiles | None:
    """Open the pretrained model of this name, if it is a pipeline of one of FAMILIES. No weights are downloaded.

    One that is neither that nor a U-Net on pixels is refused.
    """
    if not name:
        return None
    local = Path(name).expanduser()
    if not (local.exists() or re.fullmatch(_HUB_ID, name)):
        raise DiffreplayError(f"model.pretrained: {name} is neither a folder nor a hub id such as owner/model.")
    files = PipelineFiles(name, local) if local.exists() else _on_the_hub(name)
    if not (files.folder / INDEX).is_file():
        return None
    if str(files.index.get("_class_name")) in FAMILIES:
        return files
    obstacle = obstacle_to_pretraining(files.index)
    if obstacle:
        raise DiffreplayError(f"Cannot use the pretrained model {name}: {obstacle}. {WHAT_WILL_DO}")
    return None


def required_pipeline(location: str) -> PipelineFiles:
    """Open the pipeline on which a model was trained."""
    is_missing_folder = Path(location).is_absolute() and not Path(location).exists()
    files = None if is_missing_folder else text_to_image_pipeline(location)
    if files is None:
        raise DiffreplayError(
            f"This model is a LoRA on the pipeline in {location}, which is not there. Put it back, or a link to it."
        )
    return files


@cache
def _on_the_hub(name: str) -> PipelineFiles:
    """Get a model's configs. The cache is asked first, as a study is also planned on nodes without a network."""
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    cached = cached_snapshot(repository, revision or None)
    if cached and _has_small_files(cached):
        return PipelineFiles(name, cached, repository)
    try:
        with asking_the_hub(repository):
            snapshot = snapshot_download(repository, revision=revision or None, allow_patterns=_SMALL_FILES)
    except HubError as error:
        if cached and (cached / "config.json").is_file():
            return PipelineFiles(name, cached, repository)
        raise DiffreplayError(f"Cannot use the pretrained model {name}: it is no folder, and {error}") from None
    return PipelineFiles(name, Path(snapshot), repository)


def _has_small_files(snapshot: Path) -> bool:
    """Say whether a pipeline in the cache has all its configs. An interrupted download leaves only some."""
    if not (snapshot / INDEX).is_file():
        return False
    family = FAMILIES.get(str(json.loads((snapshot / INDEX).read_bytes()).get("_class_name")))
    if family is None:
        return True
    needed = [f"{network}/config.json" for network in family.networks] + ["scheduler/scheduler_config.json"]
    tokenizers = [snapshot / tokenizer_of(encoder) for encoder in family.text_encoders]
    has_tokenizers = all(
        (folder / "merges.txt").exists() or (folder / "tokenizer.json").exists() for folder in tokenizers
    )
    return has_tokenizers and all((snapshot / name).is_file() for name in needed)


def tokenizer_of(text_encoder: str) -> str:
    return text_encoder.replace("text_encoder", "tokenizer")


def _weights_name(network: str) -> str:
    return _TRANSFORMERS_WEIGHTS if network.startswith("text_encoder") else DIFFUSERS_WEIGHTS
