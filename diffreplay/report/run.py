"""A finished run, as the report reads it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ConfigDict, Field

from diffreplay.config.base import Settings, validate
from diffreplay.config.reading import read_config_file
from diffreplay.config.strategies import Strategy
from diffreplay.config.study import Study
from diffreplay.core.errors import DiffreplayError
from diffreplay.report import sanity_checks
from diffreplay.report.catalogue import EARLIEST_RECALL, catalogue_of
from diffreplay.report.entries import Entry, entry_of
from diffreplay.report.forgetting import old_and_new
from diffreplay.report.names import changes_in, is_swept, unswept
from diffreplay.report.scores import Scores, without_reward_scores
from diffreplay.storage.migration import runs as migration
from diffreplay.storage.tables import read_table

# The key in `Run.orders` of an order of classes that is the same for all seeds.
EVERY_SEED = ""


class _Provenance(Settings):
    """The keys of provenance.json that are checked before a report reads it."""

    model_config = ConfigDict(extra="ignore")

    judge: str
    data: dict[str, str]
    code: dict[str, list[str]]
    devices: list[dict[str, str | int]]
    warnings: dict[str, list[str]] = Field(default_factory=dict)
    scored_by_another_reward_model: tuple[str, ...] = ()


@dataclass(frozen=True)
class Run:
    """The folder of a finished run. Each of its files is read when it is first needed."""

    folder: Path

    def __post_init__(self) -> None:
        required = ("metrics.parquet", "config.yaml", "provenance.json")
        missing = [name for name in required if not (self.folder / name).is_file()]
        if missing:
            raise DiffreplayError(f"{self.folder} is not the folder of a finished run: it lacks {', '.join(missing)}")

    def has_table(self, name: str) -> bool:
        return (self.folder / f"{name}.parquet").exists()

    def table(self, name: str) -> pd.DataFrame:
        """Read one of the run's parquet files, such as `costs` or `real/confusion`."""
        return read_table(self.folder / f"{name}.parquet").to_pandas()

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of config.yaml, as it was written."""
        return read_config_file(self.folder / "config.yaml")

    @cached_property
    def study(self) -> Study:
        """The settings that the run had, whichever version made it."""
        path = self.folder / "config.yaml"
        missing = [key for key in ("run", "strategies", "data") if key not in self.config]
        if missing:
            raise DiffreplayError(f"{path} is not a run's whole config: it lacks {', '.join(missing)}.")
        return validate(Study, migration.migrated_config(self.config), str(path))

    @cached_property
    def stored_provenance(self) -> dict[str, Any]:
        """The content of provenance.json, as it was written."""
        path = self.folder / "provenance.json"
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise DiffreplayError(f"Cannot read {path}: {error}") from None
        validate(_Provenance, content, str(path))
        return content

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """The content of provenance.json, with the same keys whichever version made the run."""
        return migration.migrated_provenance(self.stored_provenance)

    @cached_property
    def classes(self) -> pd.DataFrame:
        """A row for each class, with its `label`, `name` and `task`."""
        return self.table("shared/data/classes")

    @cached_property
    def class_names(self) -> dict[int, str]:
        return dict(zip(self.classes["label"], self.classes["name"], strict=True))

    @cached_property
    def orders(self) -> dict[str, list[list[str]]]:
        """The classes of each task: under each seed if they are shuffled, or else under `EVERY_SEED`."""
        if self.provenance["orders"]:
            return self.provenance["orders"]
        return {EVERY_SEED: list(self.classes.groupby("task")["name"].agg(list))}

    @property
    def task_count(self) -> int:
        return len(next(iter(self.orders.values())))

    @cached_property
    def scores(self) -> Scores:
        is_stream = self.study.is_stream
        metrics = without_reward_scores(self._metrics, self.scored_by_another_reward_model)
        measured = list(metrics["metric"].unique())
        if is_stream:
            metrics = pd.concat([metrics, _earliest_recall(metrics)], ignore_index=True)
        elif migration.lacks_old_and_new(measured):
            metrics = pd.concat([metrics, old_and_new(metrics)], ignore_index=True)
        return Scores(metrics, self._entries, is_stream, catalogue_of(self.study, measured), self._storing_points())

    @cached_property
    def scored_by_another_reward_model(self) -> list[str]:
        """The names whose reward accuracy cannot stand beside that of the rest. `scores` leaves it out."""
        listed = self.provenance["scored_by_another_reward_model"]
        if listed is not None:
            return listed
        leak_free = [name for name, entry in self._entries.items() if entry.protocol == "no future"]
        return migration.scored_by_another_reward_model_then(self._scored_names, leak_free)

    @cached_property
    def warnings(self) -> list[str]:
        """The reasons to doubt the run. One that is kept for comparison may have only its scores, and says less."""
        warnings = list(sanity_checks.nothing_learned(self.scores))
        for text, names in self.provenance["warnings"].items():
            warnings.append(f"{', '.join(names)}: {text}")
        if self.has_table("real/classifiers") and self.has_table("shared/data/classes"):
            warnings += sanity_checks.weak_judge(self._judge_accuracy(), len(self.classes))
        warnings += sanity_checks.better_than_real(self.scores)
        warnings += sanity_checks.unequal_terms(self.scores)
        warnings += sanity_checks.unequal_memory(self.scores)
        warnings += sanity_checks.unequal_time(self.scores)
        if self.has_table("ddpo"):
            warnings += sanity_checks.collapsed_rewards(self.table("ddpo"))
        return warnings

    @cached_property
    def _metrics(self) -> pd.DataFrame:
        return self.table("metrics")

    @cached_property
    def _scored_names(self) -> list[str]:
        return list(self._metrics["strategy"].unique())

    def _judge_accuracy(self) -> float:
        return self.table("real/classifiers").query("model == 'judge' and metric == 'accuracy'")["value"].item()

    def _storing_points(self) -> list[str]:
        """List the points of sweeps at which a user's method keeps pictures."""
        keepers = self.provenance["keep_pictures"]
        points = [name for name in self._scored_names if is_swept(name)]
        return [point for point in points if any(_serves(keeper, point) for keeper in keepers)]

    def _uses_reward_model(self, name: str) -> bool:
        if name in self.provenance["use_reward_model"]:
            return True
        needed_none = name in self.provenance["refine_without_reward_model"]
        return self.study.strategy(name).uses_reward_model and not needed_none

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        entries = {}
        for name in self.study.strategies:
            keeps_pictures = name in self.provenance["keep_pictures"]
            entries[name] = entry_of(self.study, name, keeps_pictures, self._uses_reward_model(name))
        for name, settings in migration.settings_then(self.config).items():
            if name in entries:
                entries[name] = _entry_with_settings(self.study, name, settings)
        return entries


def _earliest_recall(metrics: pd.DataFrame) -> pd.DataFrame:
    """Make task 1's recall a metric of its own. Like a pooled score it has no task, so strategies are ranked by it."""
    return metrics.query("metric == 'recall' and task == 1").assign(metric=EARLIEST_RECALL, task=float("nan"))


def _serves(job_owner: str, point: str) -> bool:
    # A job is filed under the point that has just the changes which touch it, and serves all that have more.
    return unswept(job_owner) == unswept(point) and changes_in(job_owner) <= changes_in(point)


def _entry_with_settings(study: Study, built_in: str, settings: dict[str, Any]) -> Entry:
    """Describe a built-in strategy that ran with other settings than it has today."""
    variant = "as it ran"
    custom_strategies = study.custom_strategies | {variant: Strategy(base=built_in, settings=settings)}
    return entry_of(study.model_copy(update={"custom_strategies": custom_strategies}), variant, keeps_pictures=False)
