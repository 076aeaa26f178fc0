"""Lessons that harm their old classes and lessons that do not, on which the rule of a lesson's verdict is set.

python -m benchmarks.verdicts PICTURES: a folder with a subfolder for each class, of which it takes six in each seed.
It writes each case's metrics to cases.csv, and its samples to a picture, from which the case is labelled.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from diffreplay import api
from diffreplay.data.grids import class_grid
from diffreplay.data.image_set import to_picture

PICTURES_PER_CLASS, SHOWN = 120, 12


def cases_of(classes: list[Path], folder: Path, seed: int, config: dict[str, Any]) -> pd.DataFrame:
    """Two lessons by the default strategy; then a third by it, by finetune, and a brief finetune."""
    for place, source in enumerate(classes):
        (target := folder / f"month{place // 2 + 1}" / source.name).mkdir(parents=True, exist_ok=True)
        for file in sorted(source.iterdir())[:PICTURES_PER_CLASS]:
            shutil.copy(file, target)
    steps, tables = config["train"]["steps"], []
    plan = {
        "first": (1, None, "faithful_replay", steps),
        "barely": (1, None, "faithful_replay", 20),
        "second": (2, "first", "faithful_replay", steps),
        "finetuned": (3, "second", "finetune", steps),
        "nudged": (3, "second", "finetune", steps // 8),
        "third": (3, "second", "faithful_replay", steps),
    }
    for name, (month, start, strategy, length) in plan.items():
        own = config | {"seeds": [seed], "train": {"steps": length}}
        lesson = api.learn(
            folder / f"month{month}", folder / name, start=start and folder / start, strategy=strategy, config=own
        )
        to_picture(class_grid(api.load(lesson.folder, precision="auto").sample(SHOWN), SHOWN)).save(
            folder / f"{name}.png"
        )
        last = lesson.scores[lesson.scores["lesson"] == lesson.scores["lesson"].max()]
        table = last.pivot(index="class", columns="metric", values="value").loc[last["class"].unique()]
        tables.append(table.reset_index().assign(case=name, seed=seed))
    return pd.concat(tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/verdicts"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=400)
    arguments = parser.parse_args()
    # This network shares all its weights between the classes, so that finetune does harm.
    config = {
        "model": {"widths": [24, 48]},
        "train": {"steps": arguments.steps},
        "sampler": {"steps": 8},
        "replay": {"generated_per_class": 100},
        "compute": {"threads": 1},
    }
    classes = sorted(path for path in arguments.pictures.iterdir() if path.is_dir())
    for seed in arguments.seeds:
        chosen = [classes[place] for place in np.random.default_rng(seed).permutation(len(classes))[:6]]
        cases_of(chosen, folder := arguments.out / f"seed{seed}", seed, config).to_csv(
            folder / "cases.csv", index=False
        )


if __name__ == "__main__":
    main()
