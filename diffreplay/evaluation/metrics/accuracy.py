"""Whether samples show the class that was asked for."""

from torchmetrics.functional.classification import multiclass_accuracy

from diffreplay.evaluation.observed import Observed


def accuracy(samples: Observed, real: Observed, guesser: str) -> float:
    guesses, labels = samples[guesser], samples["label"]
    classes = max(int(guesses.max()), int(labels.max()), 1) + 1
    return multiclass_accuracy(guesses, labels, classes, average="micro").item()


def reward_gap(samples: Observed, real: Observed) -> float:
    return accuracy(samples, real, "classifier") - accuracy(samples, real, "judge")
