"""A model folder's manifest: its format, what it was taught with, and a digest of each file that a lesson needs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt, ValidationError

from diffreplay.config.base import Settings
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.files import write_text
from diffreplay.core.fingerprint import file_digest
from diffreplay.storage.checkpoints import describe_checkpoint

FORMAT_VERSION = 1
MANIFEST = "lesson.json"
YARDSTICK = "yardstick.safetensors"
FEATURES = "features.safetensors"
SCORES = "scores.parquet"
SUMMARIES = "classifier.safetensors"
# A class is copied if this share of its samples, beyond chance, are copies. The search is unsure by half that.
MOST_COPIES = 0.1
# Where the share is read from a stored yardstick, this much already counts as copied.
STORED_AS_COPIED = 0.05
# While it trains, a lesson looks for copies this often at most.
MOST_LOOKS = 20
# Copies begin after a hundred views of each picture or more, and are then common within a few dozen.
VIEWS_BETWEEN_LOOKS = 20
# So many samples of each class are scored, and so many of those are shown.
SAMPLES_SCORED = 64
SAMPLES_SHOWN = 8
# A class's samples are compared with so many of its real pictures at most.
MOST_PICTURES_TO_SCORE = 500
DRAWS_COPIES = "The model draws near copies of the real pictures of '{}', so in effect it holds them."

Recipe = Literal["default", "photos", "latents", "pretrained", "text_to_image", "classifier"]


class Manifest(Settings):
    """The contents of lesson.json."""

    format_version: PositiveInt = FORMAT_VERSION
    lesson: PositiveInt
    strategy: str
    recipe: Recipe = "default"
    date: str | None = None
    name: str | None = None
    made_from: str | None = None
    """The names that this folder and the one before it had then. A whole path may name its owner, so none is kept."""
    config: dict[str, Any]
    warnings: tuple[str, ...]
    classes: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (pydantic copies it)
    """Each class's status and scores, by its name."""
    request: str | None = None
    """A digest of the pictures, the start and the settings, by which the same command is known again."""
    sha256: dict[str, str] = {}  # noqa: RUF012


def copied_classes(model: Path, description: Mapping[str, Any]) -> list[str]:
    """Name the classes of which a model was found to draw near copies. A folder may say so only in its yardstick."""
    labels = set(description.get("copied", ()))
    yardstick = model.with_name(YARDSTICK)
    if yardstick.exists():
        for facts in describe_checkpoint(yardstick, None)["classes"]:
            if facts["copies"] >= STORED_AS_COPIED:
                labels.add(facts["label"])
    return [name for label, name in description["classes"] if label in labels]


def require_manifest(folder: Path) -> Manifest:
    if not folder.exists():
        raise DiffreplayError(f"{folder} does not exist.")
    manifest = read_manifest(folder) if folder.is_dir() else None
    if manifest is None:
        raise DiffreplayError(f"{folder} is no model folder of diffreplay learn: it has no {MANIFEST}.")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> Manifest:
    """Add a digest of each file in the folder to the manifest, write it, and return what was written."""
    digests = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
    complete = manifest.model_copy(update={"sha256": digests})
    write_text(folder / MANIFEST, complete.model_dump_json(indent=2))
    return complete


def read_manifest(folder: Path) -> Manifest | None:
    """Read a folder's manifest, and check that all its files are whole. A study's folder has none."""
    path = folder / MANIFEST
    if not (path.exists() or (folder / FEATURES).exists()):
        return None
    try:
        keys = json.loads(path.read_bytes())
        if keys["format_version"] > FORMAT_VERSION:
            raise DiffreplayError(f"{path} has format version {keys['format_version']}; upgrade diffreplay.")
        manifest = Manifest.model_validate(keys)
    except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
        raise DiffreplayError(f"{folder} is damaged: cannot read {path}: {error}") from None
    for name, expected in manifest.sha256.items():
        file = folder / Path(name).name
        if not file.is_file() or file_digest(file) != expected:
            state = "has changed" if file.exists() else "is missing"
            raise DiffreplayError(f"{folder} is damaged: {file} {state} since it was written. Copy the folder again.")
    return manifest
