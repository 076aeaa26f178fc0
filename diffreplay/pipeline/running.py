"""Running a study from Python."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from diffreplay.config.loading import load_study
from diffreplay.errors import DiffreplayError
from diffreplay.fingerprint import WORKFLOW_ROOT
from diffreplay.pipeline.plan.all_jobs import Plan

if TYPE_CHECKING:
    import pandas as pd

# Tells the Snakefile that its config is whole, so that a config.yaml in the folder has no say.
WHOLE_CONFIG_VARIABLE = "DIFFREPLAY_WHOLE_CONFIG"
SNAKEMAKE = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(WORKFLOW_ROOT / "Snakefile")]


@dataclass(frozen=True)
class Results:
    """A finished run."""

    folder: Path

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        """metrics.parquet: strategy, seed, after_task, task, metric, value and images."""
        import pandas as pd

        return pd.read_parquet(self.folder / "metrics.parquet")

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def warnings(self) -> list[str]:
        """Those at the top of the report."""
        from diffreplay.report.run import Run

        return Run(self.folder).warnings


def run(config: Mapping[str, Any] | str | Path, *, cores: int | None = None, options: Sequence[str] = ()) -> Results:
    """Run a study in the current folder, on all cores by default. `options` go to Snakemake.

    `config` is laid over the defaults alone, not over the folder's config.yaml. Finished work is not done again.
    """
    study = load_study(_plain(config) if isinstance(config, Mapping) else _read(Path(config).expanduser()))
    plan = Plan(study)
    for job in plan.jobs.values():
        job.fingerprint()
    # In the study's folder, where a cluster's jobs can read it too.
    (folder := Path(".snakemake/diffreplay")).mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=folder, encoding="ascii") as file:
        json.dump(study.model_dump(mode="json"), file)
        file.flush()
        command = [*SNAKEMAKE, "--cores", str(cores or "all"), "--configfile", file.name, "--quiet", "rules", "host"]
        _follow([*command, *options])
    return Results(Path(plan.folder).resolve())


def config_is_whole() -> bool:
    return WHOLE_CONFIG_VARIABLE in os.environ


def _follow(command: list[str]) -> None:
    """Its output goes through Python's, where a notebook shows it."""
    environment, lines = os.environ | {WHOLE_CONFIG_VARIABLE: "1"}, []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace", env=environment
    ) as process:
        try:
            for line in process.stdout or ():
                print(line, end="", file=sys.stderr)
                lines.append(line)
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        causes = dict.fromkeys(re.findall(r"^\[.*?\] Error: (.*)", "".join(lines), re.MULTILINE))
        raise DiffreplayError("\n".join(causes) or "The study failed:\n" + "".join(lines[-20:]))


def _read(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise DiffreplayError(f"Cannot read the config {path}: {error}") from None


def _plain(value: Any) -> Any:
    """Paths, ranges and numpy's values, as a config file would give them."""
    match value:
        case Mapping():
            return {key: _plain(each) for key, each in value.items()}
        case list() | tuple() | range():
            return [_plain(each) for each in value]
        case os.PathLike():
            return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
