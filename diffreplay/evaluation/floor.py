"""Scoring real images as if they were generated, which shows the best that any strategy could reach."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from diffreplay.config.running import Evaluation
from diffreplay.data.image_set import ImageSet, read_images
from diffreplay.evaluation.measuring import Measurer
from diffreplay.evaluation.observing import Observer
from diffreplay.evaluation.reference import Reference
from diffreplay.evaluation.scoring import Score, distances_to_training, score_tasks


def score_floor(
    train: Sequence[Path],
    validation: Sequence[Path],
    test: Sequence[Path],
    observer: Observer,
    measure: Measurer,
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
        known.observations if known else observer.observe(real), [list(each.names) for each in floors], counts
    )

    # A floor image may itself be a training image, so the memorisation check takes held-out ones, repeated if few.
    unseen = real.take(np.concatenate([np.resize(real.indices_of(label), count) for label, count in counts.items()]))
    nearest = distances_to_training(unseen, train, observer.hardware.device).cummin(0).values
    observed = observer.observe(floor)
    scores = [
        score
        for task, distances in enumerate(nearest, 1)
        for score in score_tasks(observed.with_columns(nearest=distances), measure, reference, task)
    ]
    return reference, floor, scores
