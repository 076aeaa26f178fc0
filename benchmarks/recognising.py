"""`diffreplay classify` after lessons of two classes each, beside logistic regression on all pictures at once.

python -m benchmarks.recognising FOLDER: it has train/ and test/, with a subfolder for each class.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from diffreplay import api
from diffreplay.classify.calibration import cross_validate, temperature_of
from diffreplay.classify.discriminant import Discriminant
from diffreplay.classify.summaries import Array, Summaries, Summary
from diffreplay.classify.viewing import View
from diffreplay.config.data import Source
from diffreplay.data.decoding import decode
from diffreplay.data.sources.base import Entry
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.report.provenance import git_commit

SMALL_LESSONS = (5, 12, 120)
DRAWS = 20

Features = dict[str, Array]
"""The features of each class's pictures, by the class's name."""


def lessons_of_two(train: Path, home: Path) -> list[Path]:
    """Copy the classes in pairs into folders of lessons, and return those."""
    for index, source in enumerate(sorted(train.iterdir())):
        shutil.copytree(source, home / f"lesson{index // 2}" / source.name, copy_function=shutil.copyfile)
    return sorted(home.glob("lesson*"))


def teach(lessons: list[Path], out: Path) -> list[Path]:
    """Give the lessons one after another, and return the model after each."""
    models: list[Path] = []
    for number, lesson in enumerate(lessons):
        start = models[-1] if models else None
        model = out / str(number)
        api.learn(lesson, model, start=start, classify_only=True)
        models.append(model)
    return models


def features_by_class(folder: Path, model: Path) -> Features:
    network = FixedFeatures(model / "features.safetensors", torch.device("cpu"))
    view = View.of(network, Summaries(), Source())

    def features_of(file: Path) -> Array:
        entry = Entry("", "", "train", file)
        pixels = decode(entry, view.shape_of(entry))
        return network(pixels[None].copy()).numpy()

    features = {}
    for class_folder in sorted(folder.iterdir()):
        files = sorted(class_folder.iterdir())
        features[class_folder.name] = np.concatenate([features_of(file) for file in files])
    return features


def stacked(features: Features) -> tuple[Array, np.ndarray]:
    """Return all features as one array, and the name of each row's class."""
    counts = [len(rows) for rows in features.values()]
    return np.concatenate(list(features.values())), np.repeat(list(features), counts)


def overconfidence(train: Features, test: Features, per_class: int) -> np.ndarray:
    """Return the mean confidence less the accuracy, after each of several lessons of so many pictures a class."""
    test_features, truth = stacked(test)
    random = np.random.default_rng(0)
    gaps = []
    for _ in range(DRAWS):
        lesson = {name: random.permutation(rows)[:per_class] for name, rows in train.items()}
        temperature = cross_validate([], lesson).temperature
        summaries = [replace(Summary.of(name, rows), temperature=temperature) for name, rows in lesson.items()]
        classifier = Discriminant(summaries)
        chances = softmax(classifier.logits(test_features) / temperature_of(summaries), axis=1)
        answers = np.array(classifier.names)[chances.argmax(1)]
        gaps.append(chances.max(1).mean() - np.mean(answers == truth))
    return np.array(gaps)


def figures_of(folder: Path, home: Path) -> dict[str, float]:
    lessons = lessons_of_two(folder / "train", home)
    *_, before_last, last = teach(lessons, home / "forwards")
    answers = api.classify(last, folder / "test")
    table = answers.table
    is_right = table["class"] == answers.truth
    tenths = pd.qcut(table["confidence"].rank(method="first"), 10)

    last_in_reverse = teach(lessons[::-1], home / "backwards")[-1]
    reverse = api.classify(last_in_reverse, folder / "test").table
    is_familiar = api.classify(before_last, folder / "test").table["familiar"]
    is_taught = answers.truth.isin(api.Lesson(before_last).classes)
    train = features_by_class(folder / "train", last)
    test = features_by_class(folder / "test", last)
    regression = LogisticRegression(C=0.03, max_iter=1000).fit(*stacked(train))

    figures = {
        "accuracy": is_right.mean(),
        "accuracy of logistic regression on all pictures at once": regression.score(*stacked(test)),
        "classes that are the same with the lessons in reverse": table["class"].eq(reverse["class"]).mean(),
        "mean confidence": table["confidence"].mean(),
        "calibration error": (is_right - table["confidence"]).groupby(tenths).mean().abs().mean(),
        "after four lessons: unfamiliar, of the taught": 1 - is_familiar[is_taught].mean(),
        "after four lessons: unfamiliar, of the two untaught classes": 1 - is_familiar[~is_taught].mean(),
    }
    for per_class in SMALL_LESSONS:
        gaps = np.abs(overconfidence(train, test, per_class))
        figures[f"gap between mean confidence and accuracy, from {per_class} pictures a class"] = gaps.mean()
        figures[f"the largest of {DRAWS} such gaps, from {per_class}"] = gaps.max()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default="results/recognising.csv")
    arguments = parser.parse_args()
    commit = git_commit()
    with tempfile.TemporaryDirectory() as home:
        figures = figures_of(arguments.folder, Path(home))
    pd.DataFrame([figures]).round(3).assign(commit=commit).to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
