"""How well the judge and the reward model classify held-out real images."""

from collections.abc import Mapping

import pyarrow as pa
import torch
from torchmetrics.functional import classification

from diffreplay.evaluation.observed import Observed

_SCORES = {
    "precision": classification.multiclass_precision,
    "recall": classification.multiclass_recall,
    "f1": classification.multiclass_f1_score,
}


def classifier_tables(real: Observed, names: Mapping[int, str]) -> tuple[pa.Table, pa.Table]:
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
