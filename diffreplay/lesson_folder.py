"""A model folder's manifest: its format, what it was taught with, and a digest of each file that a lesson needs."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt, ValidationError

from diffreplay.config.base import Settings
from diffreplay.errors import DiffreplayError
from diffreplay.files import write_text
from diffreplay.fingerprint import file_digest

FORMAT_VERSION = 1
MANIFEST = "lesson.json"
YARDSTICK, FEATURES, SCORES = "yardstick.safetensors", "features.safetensors", "scores.parquet"

Recipe = Literal["default", "photos", "pretrained"]


class Manifest(Settings):
    format_version: PositiveInt = FORMAT_VERSION
    lesson: PositiveInt
    strategy: str
    recipe: Recipe = "default"
    config: dict[str, Any]
    warnings: tuple[str, ...]
    sha256: dict[str, str]


def write_manifest(folder: Path, **facts: Any) -> None:
    digests = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
    manifest = Manifest(**facts, sha256=digests)
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=2))


def read_manifest(folder: Path) -> Manifest | None:
    """Once all its files are seen to be whole. None if this is no model folder, but perhaps a study's."""
    path = folder / MANIFEST
    if not (path.exists() or (folder / YARDSTICK).exists()):
        return None
    try:
        keys = json.loads(path.read_bytes())
        if keys["format_version"] > FORMAT_VERSION:
            raise DiffreplayError(f"{path} has format version {keys['format_version']}; upgrade diffreplay.")
        manifest = Manifest.model_validate(keys)
    except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
        raise DiffreplayError(f"{folder} is damaged: cannot read {path}: {error}") from None
    for name, expected in manifest.sha256.items():
        if not (file := folder / Path(name).name).is_file() or file_digest(file) != expected:
            state = "has changed" if file.exists() else "is missing"
            raise DiffreplayError(f"{folder} is damaged: {file} {state} since it was written. Copy the folder again.")
    return manifest
