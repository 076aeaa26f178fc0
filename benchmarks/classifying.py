"""The classifier's speed and accuracy beside a plain transformers loop over DINOv2 with logistic regression.

python -m benchmarks.classifying FOLDER --others FOLDER ...: each has train/ and test/, with a subfolder for each class.
Speed, and how well swapped labels are found, are measured on the first. Both sides learn from the same pictures.
"""

import argparse
import logging
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

from diffreplay import api
from diffreplay.classify.inputs import entry_of
from diffreplay.classify.keeping import add_classes
from diffreplay.classify.summaries import Summaries
from diffreplay.config.data import Data
from diffreplay.data.downloads import REPOSITORIES
from diffreplay.data.tasks import form_tasks
from diffreplay.export.classifier import export_classifier
from diffreplay.report.provenance import git_commit

TAUGHT = 40
SWAPPED_SHARE = 0.05
TIMED_ALONE = 30
SIDES = (224, 154)

Figures = dict[str, float]


class PlainLoop:
    """What an engineer would write in twenty lines."""

    def __init__(self) -> None:
        self._processor: Any = AutoImageProcessor.from_pretrained(REPOSITORIES["dinov2"])
        self._network = AutoModel.from_pretrained(REPOSITORIES["dinov2"]).eval()
        self._regression = LogisticRegression(C=0.03, max_iter=1000)

    def fit(self, files: Sequence[Path]) -> None:
        self._regression.fit([self._features(file) for file in files], [file.parent.name for file in files])

    def classes_of(self, files: Sequence[Path]) -> list[str]:
        return [self._regression.predict([self._features(file)])[0] for file in files]

    @torch.inference_mode()
    def _features(self, file: Path) -> np.ndarray:
        picture = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
        return self._network(**self._processor(picture, return_tensors="pt")).pooler_output[0].numpy()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def copy_lesson(folder: Path, target: Path) -> list[Path]:
    for source in sorted((folder / "train").iterdir()):
        (target / source.name).mkdir(parents=True)
        for file in sorted(source.iterdir())[:TAUGHT]:
            shutil.copyfile(file, target / source.name / file.name)
    return sorted(target.glob("*/*"))


def compare(folder: Path, home: Path, is_timed: bool) -> dict[str, Figures]:
    """Give the figures of the plain loop, and of our classifier at each size."""
    taught = copy_lesson(folder, home / "lesson")
    files = sorted((folder / "test").glob("*/*"))
    truth = np.array([file.parent.name for file in files])
    plain = PlainLoop()
    plain.fit(taught)
    answers, seconds = timed(partial(plain.classes_of, files))
    figures = {"the plain loop": {folder.name: (answers == truth).mean()}}
    if is_timed:
        figures["the plain loop"]["pictures a second"] = len(files) / seconds

    for side in SIDES:
        config = {"judge": {"classifier_side": side}}
        model = api.learn(home / "lesson", home / f"model{side}", classify_only=True, config=config).folder
        classifier = api.Classifier(model)
        chances, seconds = timed(partial(classifier.probabilities, files))
        own = {folder.name: (chances.idxmax(axis=1) == truth).mean()}
        if is_timed:
            own["pictures a second"] = len(files) / seconds
            own["one picture's time over the bare encoder's"] = latency_ratio(classifier, files)
            own["largest difference in a chance from the ONNX file"] = onnx_difference(model, chances, files)
            own |= swaps_found(model, shutil.copytree(home / "lesson", home / f"swapped{side}"))
        figures[f"ours at {side} pixels"] = own
    return figures


def latency_ratio(classifier: api.Classifier, files: Sequence[Path]) -> float:
    whole = []
    bare = []
    for file in files[:: len(files) // TIMED_ALONE]:
        pixels = classifier.view.read(entry_of(1, file))[None].copy()
        whole.append(timed(partial(classifier.probabilities, file))[1])
        bare.append(timed(partial(classifier.features, pixels))[1])
    return statistics.mean(whole) / statistics.mean(bare)


def onnx_difference(model: Path, chances: pd.DataFrame, files: Sequence[Path]) -> float:
    """Compare the chances with those from the lines in the export's README."""
    readme = export_classifier(model, model.with_suffix(".onnx"))
    _, _, from_the_code = readme.partition("```python")
    code, _, _ = from_the_code.partition("```")
    defined: dict[str, Any] = {}
    with chdir(model.parent):
        exec(code, defined)
    theirs = pd.DataFrame([defined["chances"](file) for file in files])
    return float((chances - theirs).abs().max(axis=None))


def swaps_found(model: Path, lesson: Path) -> Figures:
    """Move some of a lesson's pictures to other classes, and see which of them are then listed."""
    classifier = api.Classifier(model)
    taught = sorted(lesson.glob("*/*"))
    random = np.random.default_rng(0)
    swapped = random.permutation(len(taught))[: round(SWAPPED_SHARE * len(taught))]
    for number in swapped:
        others = [name for name in classifier.classes if name != taught[number].parent.name]
        taught[number].rename(lesson / random.choice(others) / f"swapped-{taught[number].name}")
    (task,) = form_tasks(Data(source="folder", path=str(lesson), classes_per_task=1000), {})
    doubts = add_classes(Summaries(side=classifier.view.square.side), task, classifier.features).doubts
    found = sum(bool(re.match(r"\S*swapped-", line)) for line in doubts)
    return {
        "share of swapped labels that are listed": found / len(swapped),
        "share of the list that are swapped": found / len(doubts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--others", type=Path, nargs="*", default=[])
    parser.add_argument("--out", type=Path, default="results/classifying.csv")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    tables = []
    for folder in [arguments.folder, *arguments.others]:
        with tempfile.TemporaryDirectory() as home:
            figures = compare(folder, Path(home), is_timed=folder == arguments.folder)
        tables.append(pd.DataFrame.from_dict(figures, orient="index"))
    table = pd.concat(tables, axis=1).round(3).rename_axis("classifier")
    table.assign(commit=git_commit()).to_csv(arguments.out)


if __name__ == "__main__":
    main()
