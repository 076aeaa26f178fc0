"""What a study takes over from the one that it starts from."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from diffreplay.checkpoints import METHODS_STATE, STATE_KINDS, describe_checkpoint
from diffreplay.config.learning import Model, Network, Sampler
from diffreplay.config.study import Study
from diffreplay.errors import DiffreplayError
from diffreplay.lesson_folder import read_manifest
from diffreplay.model_header import describe_model, named_code
from diffreplay.records import read_record

_CHANGED_DEFAULTS = ("widths", "class_maps", "prediction")


@dataclass(frozen=True)
class Start:
    given: Path
    """A checkpoint, a model folder, or the folder of a task."""

    @cached_property
    def model(self) -> Path:
        if not self.given.is_dir():
            return self.given
        own, scored = self.given / "model.safetensors", self.given / "samples.json"
        if own.exists() or not scored.exists():
            return own
        # A first task's model lies in the folder that strategies share: <run>/shared/seed<s>/task1.
        (shared,) = read_record(scored)["inputs"]["model"]
        return self.given.resolve().parents[2].joinpath(*Path(shared).parts[-4:])

    @cached_property
    def description(self) -> dict[str, Any]:
        if (self.given / "model_index.json").exists():
            raise DiffreplayError(
                f"{self.given} is an export or another diffusers pipeline. Give the model that it came from, or start "
                "afresh from its weights by a config with model: {pretrained: ...}."
            )
        read_manifest(self.model.parent)
        return describe_model(self.model)

    @property
    def sampler(self) -> Sampler:
        """How it is sampled unless told otherwise."""
        manifest = read_manifest(self.model.parent)
        return Sampler(**(manifest.config if manifest else self.description)["sampler"])

    @property
    def classes(self) -> dict[int, str]:
        return dict(self.description["classes"])

    @property
    def pictures(self) -> dict[int, int | None]:
        """How many of each class it was taught from. Format 1 may not say."""
        return dict.fromkeys(self.classes) | dict(self.description.get("pictures", ()))

    @property
    def tasks_learned(self) -> int:
        return self.description.get("tasks", 0)

    def state(self, name: str, strategy: str) -> list[str]:
        """The file of a built-in method's state, if it is there."""
        path = self._folder(strategy) / f"{name}.safetensors"
        return [str(path)] if path.exists() and describe_checkpoint(path, STATE_KINDS[name]) else []

    def stored_images(self, strategy: str) -> list[str]:
        # Imported here so that planning another study does not wait for pyarrow.
        from diffreplay.data.image_set import is_store

        path = self._folder(strategy) / "replay.parquet"
        return [str(path)] if path.exists() and is_store(path) else []

    def methods_state(self, strategy: str) -> tuple[list[str], list[str]]:
        """The file, if it is there, and the methods in it. With direct refinement it is named after `trained`."""
        for name in (self.model.stem, "trained"):
            if (path := self._folder(strategy) / f"{name}.state.safetensors").exists():
                return [str(path)], describe_checkpoint(path, METHODS_STATE)["methods"]
        return [], []

    def _folder(self, strategy: str) -> Path:
        if self.given.is_dir():
            return self.given
        folder = self.model.parent
        if folder.match("shared/seed*/task1"):
            return folder.parents[2].joinpath(strategy, *folder.parts[-2:])
        return folder


def with_network_of_start(study: Study) -> Study:
    """Where the config leaves a default that releases differ in, the checkpoint has the say."""
    if study.start_from is None:
        return study
    saved, usual = Network(**Start(Path(study.start_from).expanduser()).description["model"]), Model()
    taken = {key: getattr(saved, key) for key in _CHANGED_DEFAULTS if getattr(study.model, key) == getattr(usual, key)}
    return study.model_copy(update={"model": study.model.model_copy(update=taken)})


def start_of(study: Study, folder: Path) -> Start | None:
    """Refuses one whose network is not the study's, or that needs code which the config does not name."""
    if study.start_from is None:
        return None
    start = Start(Path(study.start_from).expanduser())
    if start.given.resolve().is_relative_to(folder.resolve()):
        raise DiffreplayError(
            f"start_from: {start.given} belongs to this run, which would overwrite it. Give run a new name."
        )
    saved = start.description
    needed = _flat(Network(**saved["model"]), saved["shape"])
    for name in study.strategies:
        actual = _flat(study.as_seen_by(name).model, study.data.shape.model_dump())
        if differences := [
            f"{key}: {json.dumps(value)}" for key, value in needed.items() if actual.get(key, value) != value
        ]:
            raise DiffreplayError(
                f"start_from: {start.given} does not fit this config. To continue it, set {'; '.join(differences)}"
            )
    for reference in (each for each in named_code(saved) if each not in study.references):
        raise DiffreplayError(
            f"start_from: {start.given} can only be built by running {reference}. If you trust that code, name it "
            "under methods."
        )
    return start


def _flat(model: Model, shape: dict[str, int]) -> dict[str, object]:
    keys = model.model_dump(mode="json") | {"class_maps": model.maps}
    image = {"data.image_size": shape["size"], "data.channels": shape["channels"]}
    counts = ("pretrained", "max_classes") if model.pretrained else Model.model_fields
    return {f"model.{key}": keys[key] for key in counts} | image
