"""Draw the manual's pictures. After `make reference`, run `python docs/picture.py results`."""

import shutil
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from diffreplay.data.grids import contact_sheet
from diffreplay.data.image_files import read_images
from diffreplay.data.image_set import to_picture
from diffreplay.report.run import Run
from diffreplay.report.significance import paired

DOCS = Path(__file__).parent


def draw_strength(run: Run) -> None:
    """Plot the gain in the judge's accuracy over generative replay, against the training that a task gets."""
    accuracies = run.scores.final("accuracy")
    (sweep,) = run.study.sweeps
    suffixes = {run.study.train.steps: ""} | {steps: f"@train.steps={steps}" for steps in sweep.values["train.steps"]}
    figure = Figure((5.5, 3), layout="constrained")
    axes = figure.subplots()
    for offset, name in ((-0.04, "cl_rl_ts"), (0.04, "filtered_replay")):
        gains = [paired(accuracies, name + suffix, f"generative_replay{suffix}") for suffix in suffixes.values()]
        margins = [gain.high - gain.mean for gain in gains]
        axes.errorbar(np.arange(len(gains)) + offset, [gain.mean for gain in gains], margins, marker="o", label=name)
    unrefined = [accuracies[f"generative_replay{suffix}"].mean() for suffix in suffixes.values()]
    ticks = [f"{steps} steps\naccuracy {accuracy:.2f}" for steps, accuracy in zip(suffixes, unrefined, strict=True)]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel="generative replay", ylabel="gain in accuracy")
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.legend()
    figure.savefig(DOCS / "strength.png", dpi=110)


def draw_clothes(folder: Path) -> None:
    """Draw all classes after the last lesson, and a strip with the first two samples of each."""
    last = read_images(folder / "model5.parquet")
    eight_of_each = last.first(dict.fromkeys(last.names, 8))
    contact_sheet(eight_of_each).save(DOCS / "clothes.jpg", quality=85)
    first_two_of_each = [last.pixels[last.indices_of(label)[:2]] for label in last.names]
    columns = [np.concatenate(list(pair), axis=1) for pair in first_two_of_each]
    to_picture(np.concatenate(columns, axis=2)).save(DOCS / "remembered.jpg", quality=85)


def main() -> None:
    results = Path(sys.argv[1])
    draw_strength(Run(results / "reference/thesis_small"))
    shutil.copyfile(results / "rewards/curves.png", DOCS / "rewards.png")
    draw_clothes(results / "clothes")


if __name__ == "__main__":
    main()
