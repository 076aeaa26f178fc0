"""Training one model on all classes by some recipe, and scoring it on validation images beside its CPU time."""

import argparse
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from diffreplay.config.base import merged
from diffreplay.config.metrics import BUILT_IN_MEASURES
from diffreplay.config.study import load_study
from diffreplay.data.image_files import read_images
from diffreplay.data.image_set import ImageSet
from diffreplay.evaluation.features import FeatureExtractor
from diffreplay.evaluation.metrics import Metrics
from diffreplay.models.hardware import claim_process
from diffreplay.models.sampling import generate
from diffreplay.pipeline.run.running import read_config, run_study
from diffreplay.training.resume import Resumable
from diffreplay.training.tasks import TaskSettings, TaskTraining

FIGURES = ("fd", "recall", "accuracy")
_LINE = "{recipe:32} seed {seed}  {seconds:4.0f} s  fd {fd:5.1f}  recall {recall:.2f}  accuracy {accuracy:.3f}"
# These settings make a study that costs little but its data and its judge.
_GROUNDWORK = {
    "strategies": ["joint"],
    "train": {"steps": 1},
    "sampler": {"steps": 2},
    "joint": {"every_task": False},
    "classifier": {"epochs": 1},
    "evaluation": {"split": "validation", "downstream_steps": 0, "samples_per_class": 10},
}


class Groundwork:
    """The training images of a config's data, and its judge, which scores samples against validation images."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        study = load_study(config)
        run = f"bench_{study.run}"
        run_study(merged(config, _GROUNDWORK | {"run": run}), cores=1)
        shared = Path("results", run, "shared")

        self.hardware = claim_process(study.compute)
        networks = {name: shared / f"{name}.safetensors" for name in ("judge", "classifier", "pretrained")}
        files = argparse.Namespace(encoder=None, inception=None, dino=None, **networks)
        self._extractor = FeatureExtractor(files, self.hardware)
        self.train = _read_split(shared, "train")
        self._reference = self._extractor.extract(_read_split(shared, "validation"))

    @torch.no_grad()
    def scores(self, samples: ImageSet) -> dict[str, float]:
        metrics = Metrics({name: BUILT_IN_MEASURES[name] for name in FIGURES})
        return metrics(self._extractor.extract(samples), self._reference)


class Trials:
    """A table of trials, which is kept in the file `out`. A recipe and seed that it holds are not trained again."""

    def __init__(self, config_files: Sequence[Path], out: Path) -> None:
        self._config = read_config(config_files)
        self._out = out
        self._rows = pd.read_csv(out).to_dict("records") if out.exists() else []

        self._ground = Groundwork(self._config)

    def mean_of(self, name: str, changes: Mapping[str, Any], seeds: Sequence[int]) -> dict[str, float]:
        """Return a recipe's seconds and scores, averaged over these seeds. `changes` are its settings."""
        finished_seeds = {row["seed"] for row in self._rows if row["recipe"] == name}
        for seed in sorted(set(seeds) - finished_seeds):
            row = {"recipe": name, "seed": seed, **self._trial(changes, seed)}
            print(_LINE.format(**row), flush=True)
            self._rows.append(row)
            pd.DataFrame(self._rows).round(4).to_csv(self._out, index=False)
        rows = pd.DataFrame(row for row in self._rows if row["recipe"] == name and row["seed"] in seeds)
        return rows[["seconds", *FIGURES]].mean().to_dict()

    def _trial(self, changes: Mapping[str, Any], seed: int) -> dict[str, float]:
        study = load_study(merged(self._config, changes))
        started = time.process_time()
        settings = TaskSettings(model=study.model, train=study.train, seed=seed)
        training = TaskTraining(self._ground.train, None, None, settings, self._ground.hardware)
        training.train(Resumable())
        counts = dict.fromkeys(training.model.classes, study.evaluation.samples_per_class)
        samples = generate(training.model, counts, study.sampler, seed)
        return {"seconds": time.process_time() - started, **self._ground.scores(samples)}


def _read_split(shared: Path, split: str) -> ImageSet:
    """Read one split of all tasks."""
    return read_images(*sorted(shared.glob(f"data/task*/{split}.parquet")))


def parser_of(description: str | None, out: str, seed: int) -> argparse.ArgumentParser:
    """Return a parser of the options that all scripts of trials share, with these defaults."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--configfile", type=Path, nargs="+", default=[], help="the data, the judge and the scoring")
    parser.add_argument("--seeds", type=int, nargs="+", default=[seed])
    parser.add_argument("--out", type=Path, default=Path(out), help="trials that it holds already are not repeated")
    return parser
