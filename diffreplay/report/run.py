"""A finished run. Each of its files is read when it is first needed."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from diffreplay.config.loading import load_study
from diffreplay.config.metrics import with_custom
from diffreplay.config.study import Study
from diffreplay.data.tables import read_table
from diffreplay.errors import DiffreplayError
from diffreplay.report.scores import Scores


@dataclass(frozen=True)
class Run:
    folder: Path

    def __post_init__(self) -> None:
        names = ("metrics.parquet", "config.yaml", "provenance.json")
        if missing := [name for name in names if not (self.folder / name).is_file()]:
            raise DiffreplayError(f"{self.folder} is not the folder of a finished run: it lacks {', '.join(missing)}")

    def table(self, name: str) -> pd.DataFrame:
        return read_table(self.folder / f"{name}.parquet").to_pandas()

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._parsed("config.yaml", yaml.safe_load)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return self._parsed("provenance.json", json.loads)

    @cached_property
    def study(self) -> Study:
        return load_study(self.config)

    @cached_property
    def classes(self) -> pd.DataFrame:
        return self.table("shared/data/classes")

    @cached_property
    def scores(self) -> Scores:
        protocols = {name: self._protocol(name) for name in self.study.strategies}
        return Scores(
            self.table("metrics"), protocols, self.study.is_stream, with_custom(self.study.evaluation.custom_metrics)
        )

    @property
    def warnings(self) -> list[str]:
        return [f"{', '.join(names)}: {text}" for text, names in self.provenance.get("warnings", {}).items()]

    def _protocol(self, name: str) -> str | None:
        if not self.study.strategy(name).uses_reward_model:
            return None
        return "no future" if self.study.as_seen_by(name).protocol.leak_free else "all classes"

    def _parsed(self, name: str, parse: Callable[[bytes], Any]) -> Any:
        try:
            return parse((self.folder / name).read_bytes())
        except (ValueError, yaml.YAMLError) as error:
            raise DiffreplayError(f"Cannot read {self.folder / name}: {error}") from None
