"""What a diffusion model's checkpoint says of itself, checked before anything is built from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from diffreplay.config.base import PluginSpec, Settings, validate
from diffreplay.config.data import ImageShape
from diffreplay.config.network import PROCESSES, Network
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError
from diffreplay.storage.checkpoints import DIFFUSION_MODEL, describe_checkpoint
from diffreplay.storage.migration.models import migrated_header
from diffreplay.storage.migration.parts import with_declared_parts
from diffreplay.storage.references import FileReference, find, named_path

BASE = "base.safetensors"
AUTOENCODER_FILE = "autoencoder.safetensors"
# The name by which peft knows the adapter of a method. It is a part of its weights' names.
ADAPTER_NAME = "default"


class Extension(Settings):
    """A change that a user's method made to the network. Its `begin_task` is run again to rebuild it."""

    name: str
    method: PluginSpec
    task: int
    classes: tuple[tuple[int, str], ...]


class Adapter(Settings):
    """A low-rank adapter on every linear layer and convolution, or on those of a text-to-image model's own LoRA."""

    rank: int = Field(gt=0, le=1024)
    after: NonNegativeInt = 0
    """How many of the extensions came before it, and so are adapted too."""


class _File(Settings):
    path: str
    sha256: str
    part: str | None = None


class _Autoencoder(_File):
    shape: ImageShape
    revision: str | None = None


class _Expert(Settings):
    task: int
    pictures: tuple[tuple[int, PositiveInt], ...]
    file: _File | None = None
    """The checkpoint that holds its weights, unless this one does."""
    started_from: int | None = None
    bits: Literal[8, 16, 32] = 32
    holds_trace: bool = False


class _Rows(Settings):
    """An expert keeps only these rows of its tables of classes."""

    tables: tuple[str, ...]
    labels: tuple[NonNegativeInt, ...]


class _Header(Settings):
    format_version: int
    kind: str
    sha256: str | None = None

    # The network.
    model: Network
    shape: ImageShape
    process: dict[str, Any] | None = None
    adapter: Adapter | None = None
    extensions: tuple[Extension, ...] = ()
    code: dict[str, str] | None = None
    """A digest of each file of the user's code that builds it."""
    frozen: tuple[str, ...] = ()
    frozen_by: tuple[str, ...] = ()

    # Where its tensors are.
    base: _File | None = None
    experts: tuple[_Expert, ...] = ()
    autoencoder: _Autoencoder | None = None
    rows: _Rows | None = None
    part: str | None = None
    added_bytes: int = 0

    # What it has been taught, and how it is sampled.
    classes: tuple[tuple[int, str], ...]
    tasks: int = 0
    pictures: tuple[tuple[int, int], ...] = ()
    prompts: tuple[tuple[int, str], ...] = ()
    copied: tuple[int, ...] = ()
    guidable: bool
    sampler: Sampler
    sampler_note: str = ""


def describe_model(path: Path, part: str | None = None) -> dict[str, Any]:
    """Read and check a model's header, in today's form whichever release wrote it."""
    stored = migrated_header(describe_checkpoint(path, DIFFUSION_MODEL))
    try:
        description = with_declared_parts(stored, path, part)
    except (LookupError, TypeError, ValueError) as error:
        raise DiffreplayError(f"{path} is damaged: cannot read its header: {error!r}") from None
    header = validate(_Header, description, f"The header of {path}")

    has_built_in_process = not (header.model.objective or header.model.base)
    expected = PROCESSES[header.model.prediction]
    if has_built_in_process and header.process != expected:
        raise DiffreplayError(f"{path} was trained under the process {header.process}, not under {expected}.")
    if not all(0 <= label < header.model.max_classes for label, _ in (*header.classes, *header.prompts)):
        raise DiffreplayError(f"{path} is damaged: it has a class that its network has no room for.")
    return description


def named_code(description: Mapping[str, Any]) -> list[str]:
    """List what must be run, besides diffreplay itself, to build this diffusion model."""
    specs = [description["model"].get("backbone"), description["model"].get("objective")]
    specs += [extension["method"] for extension in description.get("extensions", ())]
    return list(dict.fromkeys(spec["use"] for spec in specs if spec))


def picture_shape(description: Mapping[str, Any]) -> ImageShape:
    """Give the shape of the pictures that a model draws. That of its latents may be another."""
    return ImageShape(**description.get("autoencoder", description)["shape"])


def expert_name(task: int) -> str:
    """Name the file that holds a task's network in a model folder. Task 0 is a pretrained network."""
    return f"expert-{task}.safetensors" if task else BASE


def is_model_file(name: str) -> bool:
    """Say whether a file of a model folder is one that holds weights for the model beside it."""
    return name in (BASE, AUTOENCODER_FILE) or name.startswith("expert-")


def base_file(path: Path, description: Mapping[str, Any]) -> FileReference | None:
    """Find the checkpoint that holds the rest of this one's weights."""
    entry = description.get("base")
    return _required(path, entry, BASE, "holds only what was added to") if entry else None


def expert_file(path: Path, expert: Mapping[str, Any]) -> FileReference | None:
    """Find the file of one of a checkpoint's experts, unless that is the checkpoint's own network."""
    entry = expert.get("file")
    return _required(path, entry, expert_name(expert["task"]), "draws some classes by") if entry else None


def autoencoder_file(path: Path, description: Mapping[str, Any]) -> Path | None:
    """Find the autoencoder of a model that learns in latents."""
    entry = description.get("autoencoder")
    return _required(path, entry, AUTOENCODER_FILE, "draws the latents of").path if entry else None


def _required(path: Path, entry: Mapping[str, Any], name_beside: str, relation: str) -> FileReference:
    # The first expert is often the base as well, and one copy of it will do.
    found = find(path, entry, [name_beside, BASE])
    if found is None:
        raise DiffreplayError(
            f"{path} {relation} {named_path(path, entry)}, which is missing or has changed. "
            f"Put a copy of that file beside it, as {name_beside}."
        )
    return found
