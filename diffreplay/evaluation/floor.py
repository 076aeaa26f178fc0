"""Scoring real images as if they were generated, which is the best that a strategy could reach; and the classifiers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torchmetrics.functional import classification

from diffreplay.config.metrics import Evaluation
from diffreplay.data.image_set import ImageSet, read_images
from diffreplay.evaluation.features import FeatureExtractor, ImageFeatures
from diffreplay.evaluation.metrics import Metrics
from diffreplay.evaluation.scoring import Reference, Score, distances_to_training, score_tasks


def score_floor(
    train: Sequence[Path],
    validation: Sequence[Path],
    test: Sequence[Path],
    extractor: FeatureExtractor,
    measure: Metrics,
    settings: Evaluation,
    known: Reference | None = None,
) -> tuple[Reference, ImageSet, list[Score]]:
    """Each sequence holds one file for each task. While tuning on validation images, no test image is read.

    `known` has the same classes in another order, and saves observing them again.
    """
    tuning = settings.split == "validation"
    references, floors = [], []
    for own_train, own_validation, own_test in zip(train, validation, test, strict=True):
        held_out = read_images(own_validation if tuning else own_test)
        references.append(held_out.first(dict.fromkeys(held_out.names, settings.references_per_class)))
        # Validation images come first, because the judge has seen the training images.
        others = read_images(own_train) if tuning else read_images(own_validation, own_train)
        floors.append(others.first(dict.fromkeys(others.names, settings.samples_per_class)))

    real, floor = ImageSet.join(references), ImageSet.join(floors)
    counts = {label: len(floor.indices_of(label)) for label in floor.names}
    reference = Reference(
        known.features if known else extractor.extract(real), [list(each.names) for each in floors], counts
    )

    # A floor image may itself be a training image, so the memorisation check takes held-out ones, repeated if few.
    unseen = real.take(np.concatenate([np.resize(real.indices_of(label), count) for label, count in counts.items()]))
    nearest = distances_to_training(unseen, train, extractor.hardware.device).cummin(0).values
    features = extractor.extract(floor)
    scores = [
        score
        for task, distances in enumerate(nearest, 1)
        for score in score_tasks(features.with_columns(nearest=distances), measure, reference, task)
    ]
    return reference, floor, scores


_SCORES = {
    "precision": classification.multiclass_precision,
    "recall": classification.multiclass_recall,
    "f1": classification.multiclass_f1_score,
}


def classifier_tables(real: ImageFeatures, names: Mapping[int, str]) -> tuple[pa.Table, pa.Table]:
    """Accuracy with precision, recall and F1 as means over the real classes; and the confusion matrices."""
    labels, truth = list(names), real["label"]
    # The reward model's artifact class follows the last label.
    size = max(labels) + 2
    scores, confusion = [], []
    for model in ("classifier", "judge"):
        guesses = real[model]
        values = {"accuracy": classification.multiclass_accuracy(guesses, truth, size, average="micro")}
        values |= {name: score(guesses, truth, size, average="none")[labels].mean() for name, score in _SCORES.items()}
        scores += [{"model": model, "metric": name, "value": value.item()} for name, value in values.items()]

        matrix = classification.multiclass_confusion_matrix(guesses, truth, size)
        columns = [*labels, *(guess for guess in torch.unique(guesses).tolist() if guess not in names)]
        confusion += [
            {
                "model": model,
                "label": label,
                "guess": guess,
                "label_name": names[label],
                "guess_name": names.get(guess, "artifact" if guess == size - 1 else "unused"),
                "count": int(matrix[label, guess]),
            }
            for label in labels
            for guess in columns
        ]
    return pa.Table.from_pylist(scores), pa.Table.from_pylist(confusion)
