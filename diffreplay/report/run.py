"""The tables of a finished run."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from diffreplay.config.study import Study
from diffreplay.data.tables import read_table


@dataclass(frozen=True)
class Run:
    config: dict[str, Any]
    provenance: dict[str, Any]
    metrics: pd.DataFrame
    costs: pd.DataFrame
    ddpo: pd.DataFrame
    examples: pd.DataFrame
    classes: pd.DataFrame
    classifiers: pd.DataFrame
    confusion: pd.DataFrame

    @staticmethod
    def load(metrics: Path) -> "Run":
        folder = metrics.parent
        others = ("costs", "ddpo", "examples", "shared/data/classes", "real/classifiers", "real/confusion")
        return Run(
            config=yaml.safe_load((folder / "config.yaml").read_bytes()),
            provenance=json.loads((folder / "provenance.json").read_bytes()),
            metrics=read_table(metrics).to_pandas(),
            **{Path(name).name: read_table(folder / f"{name}.parquet").to_pandas() for name in others},
        )

    @cached_property
    def study(self) -> Study:
        return Study.model_validate(self.config)

    @property
    def strategies(self) -> list[str]:
        return self.config["strategies"]

    @property
    def last_task(self) -> int:
        return int(self.metrics["after_task"].max())

    def pooled(self, metric: str) -> pd.DataFrame:
        return self.metrics[(self.metrics["metric"] == metric) & self.metrics["task"].isna()]

    def per_task(self, metric: str) -> pd.DataFrame:
        return self.metrics[(self.metrics["metric"] == metric) & self.metrics["task"].notna()]

    def final(self, metric: str) -> pd.Series:
        """The pooled value after the last task, by strategy and seed."""
        rows = self.pooled(metric)
        return rows[rows["after_task"] == self.last_task].set_index(["strategy", "seed"])["value"]

    def minutes(self, stages: tuple[str, ...]) -> pd.Series:
        """By strategy and seed."""
        own = self.costs[self.costs["strategy"] != "shared"].astype({"seed": int})
        seconds = own["seconds"].where(own["stage"].isin(stages), 0)
        return seconds.groupby([own["strategy"], own["seed"]]).sum() / 60
