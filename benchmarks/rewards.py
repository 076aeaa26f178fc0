"""How far, and how fast, each refiner raises rewards that have no gradient and are far from their best.

One model learns the ten digits, and is then refined. At even intervals, its samples from fixed seeds are scored: their
reward, in standard deviations above the unrefined model's; the judge's accuracy; and their distance in pixels from the
unrefined model's samples. The clock stops meanwhile. It writes curves.csv, curves.png and samples.png.
"""

import argparse
import copy
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import yaml
from matplotlib.figure import Figure

from benchmarks.trials import Groundwork
from diffreplay import WORKFLOW_ROOT
from diffreplay.config.base import PluginSpec
from diffreplay.config.catalogue import choices
from diffreplay.config.sampler import Sampler
from diffreplay.config.train import Train
from diffreplay.core.plugins import Plugin
from diffreplay.data.grids import contact_sheet
from diffreplay.data.image_set import ImageSet
from diffreplay.methods.refiner import RefineSettings, refine
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.pixels import to_floats
from diffreplay.models.sampling import generate
from diffreplay.report.provenance import git_commit
from diffreplay.training.resume import History, Resumable
from diffreplay.training.tasks import TaskSettings, TaskTraining

REWARDS = {
    "thickness": f"{WORKFLOW_ROOT}/examples/thick_strokes.py:thickness",
    "jpeg": f"{WORKFLOW_ROOT}/examples/small_jpeg.py:compressibility",
}
TRAINING_STEPS = 1000
SAMPLES_PER_CLASS = 20
LOOKS = 6

Row = dict[str, Any]


class Curve(Resumable):
    """Scores a model at even intervals while it is refined."""

    def __init__(self, model: Denoiser, reward: str, ground: Groundwork) -> None:
        super().__init__()
        self._model = model
        self._reward = Plugin("reward", reward, {})
        self._ground = ground
        self.samples = self._draw()
        self._first_pictures = to_floats(torch.from_numpy(self.samples.pixels))
        self._first_rewards = self._reward(self._first_pictures, None, None)
        self.rows = [self._scores(seconds=0)]

    def steps(self, history: History, /, *_: Any, **__: Any) -> Iterator[int]:
        seconds = 0.0
        looks = np.linspace(0, history.total, LOOKS + 1).round()
        for step in range(history.total):
            started = time.process_time()
            yield step
            seconds += time.process_time() - started
            if step + 1 in looks:
                self.samples = self._draw()
                self.rows.append(self._scores(seconds) | {"clip_fraction": history.row(step).get("clip_fraction")})

    def _draw(self) -> ImageSet:
        return generate(self._model, dict.fromkeys(self._model.classes, SAMPLES_PER_CLASS), Sampler(), seed=0)

    def _scores(self, seconds: float) -> Row:
        pictures = to_floats(torch.from_numpy(self.samples.pixels))
        gain = self._reward(pictures, None, None).mean() - self._first_rewards.mean()
        return {
            "seconds": seconds,
            "gain": (gain / self._first_rewards.std()).item(),
            "accuracy": self._ground.scores(self.samples)["accuracy"],
            "distance": (pictures - self._first_pictures).square().mean().sqrt().item(),
        }


def unrefined_model(ground: Groundwork, seed: int) -> Denoiser:
    settings = TaskSettings(train=Train(steps=TRAINING_STEPS), seed=seed)
    training = TaskTraining(ground.train, None, None, settings, ground.hardware)
    training.train(Resumable())
    return training.model


def refined(model: Denoiser, trial: Mapping[str, Any], reward: str, seed: int, ground: Groundwork) -> Curve:
    """Refine a copy of the model. A trial names its `refiner`, and has those settings that are not the defaults."""
    changes = dict(trial)
    refiner = changes.pop("refiner")
    spec = PluginSpec(
        use=choices("refiner")[refiner].reference if refiner in choices("refiner") else refiner, **changes
    )
    twin = copy.deepcopy(model)
    curve = Curve(twin, REWARDS[reward], ground)
    refine(twin, RefineSettings(refiner=spec, reward=PluginSpec(use=REWARDS[reward]), seed=seed), curve)
    return curve


def plot(curves: pd.DataFrame, out: Path) -> None:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    titles = {"gain": "gain in standard deviations", "accuracy": "the judge's accuracy", "distance": "distance"}
    colours = {name: f"C{number}" for number, name in enumerate(curves["trial"].unique())}
    for reward, row in zip(REWARDS, figure.subplots(len(REWARDS), len(titles)), strict=True):
        for axes, (column, title) in zip(row, titles.items(), strict=True):
            for (trial, seed), curve in curves[curves["reward"] == reward].groupby(["trial", "seed"]):
                label = trial if seed == curves["seed"].min() else None
                axes.plot(curve["seconds"], curve[column], color=colours[trial], label=label)
            axes.set(title=f"{reward}: {title}", xlabel="seconds of one core")
    figure.axes[0].legend()
    figure.savefig(out, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--trials", type=Path, help="YAML with each trial by its name; default: ddpo and awm as they are"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    defaults = {name: {"refiner": name} for name in ("ddpo", "awm")}
    trials = yaml.safe_load(arguments.trials.read_bytes()) if arguments.trials else defaults
    arguments.out.mkdir(parents=True, exist_ok=True)

    ground = Groundwork({})
    rows: list[Row] = []
    shown = {}
    for seed in arguments.seeds:
        model = unrefined_model(ground, seed)
        shown["unrefined"] = generate(model, dict.fromkeys(model.classes, 1), Sampler(), seed=0).pixels
        for name, trial in trials.items():
            for reward in REWARDS:
                curve = refined(model, trial, reward, seed, ground)
                rows += [{"trial": name, "reward": reward, "seed": seed} | row for row in curve.rows]
                shown[f"{name}, {reward}"] = curve.samples.pixels[::SAMPLES_PER_CLASS]
                print(rows[-1], flush=True)
    curves = pd.DataFrame(rows).round(4).assign(commit=git_commit())
    curves.to_csv(arguments.out / "curves.csv", index=False)
    plot(curves, arguments.out / "curves.png")
    labels = np.arange(len(shown)).repeat(len(shown["unrefined"]))
    sheet = contact_sheet(ImageSet(np.concatenate(list(shown.values())), labels, dict(enumerate(shown))))
    sheet.save(arguments.out / "samples.png")


if __name__ == "__main__":
    main()
