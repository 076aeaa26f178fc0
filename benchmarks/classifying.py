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
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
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


def compare(folder: Path, home: Path, is_timed: bool) -> dict[str, float]:
    taught = copy_lesson(folder, home / "lesson")
    files = sorted((folder / "test").glob("*/*"))
    truth = np.array([file.parent.name for file in files])
    plain = PlainLoop()
    plain.fit(taught)
    classifier = api.Classifier(api.learn(home / "lesson", home / "model", classify_only=True).folder)
    plain_answers, plain_seconds = timed(lambda: plain.classes_of(files))
    chances, seconds = timed(lambda: classifier.probabilities(files))
    figures = {
        f"accuracy on {folder.name}": (chances.idxmax(axis=1) == truth).mean(),
        f"the plain loop's accuracy on {folder.name}": (plain_answers == truth).mean(),
    }
    if not is_timed:
        return figures

    in_fp32 = api.Classifier(home / "model", precision="fp32")
    _, seconds_in_fp32 = timed(lambda: in_fp32.probabilities(files))
    return figures | {
        "the plain loop's pictures a second": len(files) / plain_seconds,
        "times its speed": plain_seconds / seconds,
        "times its speed without bf16": plain_seconds / seconds_in_fp32,
        "time for one picture, over the bare encoder's in fp32": latency_ratio(classifier, files),
        "the same without bf16": latency_ratio(in_fp32, files),
        "largest difference in a chance from the ONNX file": onnx_difference(classifier, chances, files, home),
        **swaps_found(classifier, taught, home),
    }


def latency_ratio(classifier: api.Classifier, files: Sequence[Path]) -> float:
    whole = []
    bare = []
    for file in files[:: len(files) // TIMED_ALONE]:
        pixels = classifier.view.read(entry_of(1, file))[None].copy()
        whole.append(timed(lambda: classifier.probabilities(file))[1])  # noqa: B023 (it is called at once)
        bare.append(timed(lambda: classifier.features(pixels))[1])  # noqa: B023
    return statistics.mean(whole) / statistics.mean(bare)


def onnx_difference(classifier: api.Classifier, chances: pd.DataFrame, files: Sequence[Path], home: Path) -> float:
    export_classifier(home / "model", home / "model.onnx")
    session = onnxruntime.InferenceSession(home / "model.onnx")
    pictures = [classifier.view.read(entry_of(1, file)).transpose(1, 2, 0) for file in files]
    theirs = [session.run(None, {"picture": picture})[0] for picture in pictures]
    return float(np.abs(chances.to_numpy() - theirs).max())


def swaps_found(classifier: api.Classifier, taught: Sequence[Path], home: Path) -> dict[str, float]:
    random = np.random.default_rng(0)
    swapped = random.permutation(len(taught))[: round(SWAPPED_SHARE * len(taught))]
    for number in swapped:
        others = [name for name in classifier.classes if name != taught[number].parent.name]
        taught[number].rename(home / "lesson" / random.choice(others) / f"swapped-{taught[number].name}")
    (task,) = form_tasks(Data(source="folder", path=str(home / "lesson"), classes_per_task=1000), {})
    doubts = add_classes(Summaries(), task, classifier.features).doubts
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
    figures: dict[str, float] = {}
    for folder in [arguments.folder, *arguments.others]:
        with tempfile.TemporaryDirectory() as home:
            figures |= compare(folder, Path(home), is_timed=folder == arguments.folder)
    pd.DataFrame([figures]).round(3).assign(commit=git_commit()).to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
