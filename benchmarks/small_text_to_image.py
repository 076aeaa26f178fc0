"""Teach a small text-to-image base the digits 7, 8 and 9 in three lessons, by three strategies.

The base is trained here, on the other digits. A support vector machine on the pixels of real digits, which no lesson
has seen, names the samples. It writes scores.csv and samples.png, and can be resumed.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.svm import SVC

from benchmarks.small_base import KNOWN_DIGITS, NAMES, all_digits, write_small_base
from diffreplay import api
from diffreplay.data.grids import contact_sheet
from diffreplay.data.image_set import ImageSet, Pixels
from diffreplay.models.pixels import to_bytes
from diffreplay.report.provenance import git_commit

STRATEGIES = ("finetune", "distillation", "experts")
NEW_NAMES = NAMES[KNOWN_DIGITS:]
TAUGHT = 100
SAMPLES = 50
SHOWN = 10
# So small a base has less to build on than Stable Diffusion has, so its LoRA is larger and learns faster.
CONFIG = {
    "model": {"lora_rank": 16},
    "train": {"steps": 400, "batch_size": 16, "learning_rate": 0.004, "schedule": "linear"},
    "sampler": {"steps": 15, "guidance": 2},
    "replay": {"generated_per_class": 100, "guidance": 1},
    "judge": {"network": "small"},
    "compute": {"threads": 1},
}


def write_lessons(pixels: Pixels, labels: np.ndarray, out: Path) -> None:
    for name in NEW_NAMES:
        folder = out / "pictures" / name / name
        folder.mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(pixels[labels == NAMES.index(name)][:TAUGHT]):
            Image.fromarray(picture.transpose(1, 2, 0)).save(folder / f"{number}.png")


def lessons_by(strategy: str, out: Path) -> Iterator[api.Lesson]:
    start = None
    for name in NEW_NAMES:
        pictures = out / "pictures" / name
        model = out / strategy / name
        start = api.learn(
            pictures, model, start=start, pretrained=out / "base", strategy=strategy, config=CONFIG
        ).folder
        yield api.Lesson(start)


def fitted_judge(pixels: Pixels, labels: np.ndarray) -> SVC:
    untaught = np.concatenate([np.flatnonzero(labels == label)[TAUGHT:] for label in range(len(NAMES))])
    return SVC().fit(_as_rows(pixels[untaught]), labels[untaught])


def _as_rows(pixels: Pixels) -> np.ndarray:
    return pixels.mean(1).reshape(len(pixels), -1) / 255


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--base-steps", type=int, default=3000)
    arguments = parser.parse_args()
    out = arguments.out
    torch.set_num_threads(1)
    if not (out / "base").exists():
        write_small_base(out / "base", arguments.base_steps)
    digits, all_labels = all_digits()
    pixels = to_bytes(digits).numpy()
    write_lessons(pixels, all_labels.numpy(), out)
    judge = fitted_judge(pixels, all_labels.numpy())

    rows = []
    shown = {}
    for strategy in STRATEGIES:
        for number, lesson in enumerate(lessons_by(strategy, out), 1):
            for name, facts in lesson.classes.items():
                samples = api.load(lesson.folder).sample(SAMPLES, classes=[name], seed=1).pixels
                accuracy = (judge.predict(_as_rows(samples)) == NAMES.index(name)).mean()
                scores = {"accuracy": accuracy, "drift": facts["drift"], "status": facts["status"]}
                rows.append({"strategy": strategy, "lesson": number, "class": name, **scores})
                shown[f"{strategy}: {name}"] = samples[:SHOWN]
    pd.DataFrame(rows).round(4).assign(commit=git_commit()).to_csv(out / "scores.csv", index=False)
    last_samples = ImageSet(
        np.concatenate(list(shown.values())), np.arange(len(shown)).repeat(SHOWN), dict(enumerate(shown))
    )
    contact_sheet(last_samples).save(out / "samples.png")


if __name__ == "__main__":
    main()
