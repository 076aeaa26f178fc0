"""What a diffusion model's checkpoint says of itself, checked before anything is built from it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diffreplay.checkpoints import DIFFUSION_MODEL, describe_checkpoint
from diffreplay.config.base import Settings, Use, merged
from diffreplay.config.data import ImageShape
from diffreplay.config.learning import FIRST_RELEASE, PROCESSES, Model, Sampler
from diffreplay.config.loading import validate
from diffreplay.errors import DiffreplayError


class _Extension(Settings):
    name: str
    method: Use
    task: int
    classes: tuple[tuple[int, str], ...]


class _Header(Settings):
    format_version: int
    kind: str
    model: Model
    sampler: Sampler
    shape: ImageShape
    classes: tuple[tuple[int, str], ...]
    guidable: bool
    process: dict[str, Any] | None = None
    tasks: int = 0
    pictures: tuple[tuple[int, int], ...] = ()
    extensions: tuple[_Extension, ...] = ()
    added_bytes: int = 0
    frozen: tuple[str, ...] = ()
    frozen_by: tuple[str, ...] = ()
    code: dict[str, str] | None = None
    sha256: str | None = None


def describe_model(path: Path) -> dict[str, Any]:
    unsaid = {key: FIRST_RELEASE[key] for key in ("model", "sampler")}
    description = merged(unsaid, describe_checkpoint(path, DIFFUSION_MODEL))
    header = validate(_Header, description, f"The header of {path}")
    if not header.model.objective and header.process != (expected := PROCESSES[header.model.prediction]):
        raise DiffreplayError(f"{path} was trained under the process {header.process}, not under {expected}.")
    if not all(0 <= label < header.model.max_classes for label, _ in header.classes):
        raise DiffreplayError(f"{path} is damaged: it has a class that its network has no room for.")
    return description


def named_code(description: Mapping[str, Any]) -> list[str]:
    """What must be run to build this diffusion model."""
    parts = [description["model"].get(part) for part in ("backbone", "objective")]
    parts += [extension["method"] for extension in description.get("extensions", ())]
    return list(dict.fromkeys(part["use"] for part in parts if part))
