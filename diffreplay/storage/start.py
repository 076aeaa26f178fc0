"""Opening a trained model, given as a checkpoint, a model folder, or the folder of a study's task."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from diffreplay.config.data import ImageShape
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError, warn
from diffreplay.storage.header import autoencoder_file, describe_model, picture_shape
from diffreplay.storage.migration.models import migrated_header
from diffreplay.storage.model_folder import copied_classes, read_manifest
from diffreplay.storage.pipelines import advice_for_pipeline
from diffreplay.storage.records import read_record
from diffreplay.storage.sampler_note import NOTE_KEY, in_words, noted_sampler


@dataclass(frozen=True)
class Start:
    """A trained diffusion model on disk, and what is known of it without loading its weights."""

    given: Path
    """A checkpoint, a model folder, or the folder of a task."""

    @cached_property
    def model(self) -> Path:
        """The checkpoint's file."""
        if not self.given.is_dir():
            return self.given
        if (self.given / "metrics.parquet").exists():
            raise DiffreplayError(
                f"{self.given} is a whole run. Name a task's folder in it: <strategy>/seed<s>/task<k>."
            )
        checkpoint = self.given / "model.safetensors"
        scoring_record = self.given / "samples.json"
        if checkpoint.exists() or not scoring_record.exists():
            return checkpoint
        # The model lies in a folder that this strategy shares, such as <run>/shared/seed<s>/task1.
        (scored_model,) = read_record(scoring_record)["inputs"]["model"]
        run_folder = self.given.resolve().parents[2]
        return run_folder.joinpath(*Path(scored_model).parts[-4:])

    @cached_property
    def description(self) -> dict[str, Any]:
        """The checkpoint's header."""
        if (self.given / "model_index.json").exists():
            raise DiffreplayError(advice_for_pipeline(self.given))
        manifest = read_manifest(self.model.parent)
        if manifest and manifest.recipe == "classifier":
            raise DiffreplayError(f"{self.given} only classifies, and has no model that draws.")
        return describe_model(self.model)

    @property
    def sampler(self) -> Sampler:
        """The sampler with which its lesson or its study scored the model, and so its default."""
        recorded = self.recorded_sampler
        if recorded:
            return recorded
        noted = noted_sampler(self.model, self.description.get(NOTE_KEY, ""))
        if noted:
            return noted
        default = Sampler(**self.description["sampler"])
        warn(
            f"{self.model} does not say which sampler its study or lesson has, so its default is {in_words(default)}. "
            "For the right one, name the checkpoint in its own folder, or copy it once its study has ended."
        )
        return default

    @property
    def recorded_sampler(self) -> Sampler | None:
        """The sampler that the folder of its lesson or its run names. A copy has no such folder."""
        manifest = read_manifest(self.model.parent)
        if manifest:
            return Sampler(**manifest.config["sampler"])
        folder = self.given if self.given.is_dir() else self.given.parent
        sampler = _sampler_in_records(folder.resolve())
        if sampler and not self.description["guidable"]:
            return sampler.model_copy(update={"guidance": 1.0})
        return sampler

    @property
    def shape(self) -> ImageShape:
        """The shape of the pictures that the model draws."""
        return picture_shape(self.description)

    @property
    def autoencoder(self) -> Path | None:
        """The autoencoder's file, if the model draws latents."""
        return autoencoder_file(self.model, self.description)

    @property
    def pipeline_location(self) -> str | None:
        """Where the text-to-image pipeline is, if the model is a LoRA on one."""
        return self.description["model"].get("base", {}).get("pipeline", {}).get("location")

    @property
    def classes(self) -> dict[int, str]:
        """Each class's name, by its label."""
        return dict(self.description["classes"])

    @property
    def copied(self) -> list[str]:
        """The classes of which the model was found to draw near copies."""
        return copied_classes(self.model, self.description)

    @property
    def expert_count(self) -> int:
        """How many experts the model has. A model of one network for all classes has none."""
        return len(self.description.get("experts", ()))

    @property
    def tasks_learned(self) -> int:
        return self.description.get("tasks", 0)


def _sampler_in_records(task_folder: Path) -> Sampler | None:
    """Find the sampler in the nearest record of a scoring, if this is the folder of a study's task."""
    if not task_folder.match("seed*/task*"):
        return None
    this_task = "."
    this_strategy = "../task*"
    any_strategy_with_this_seed = f"../../../*/{task_folder.parent.name}/task*"
    for folders in (this_task, this_strategy, any_strategy_with_this_seed):
        for record in sorted(task_folder.glob(f"{folders}/samples.json")):
            sampler = read_record(record).get("settings", {}).get("sampler")
            if sampler:
                return Sampler(**migrated_header({"sampler": sampler})["sampler"])
    return None
