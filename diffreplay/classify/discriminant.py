"""Linear discriminant analysis from summaries that add up in any order, as in streaming LDA (Hayes and Kanan 2020)."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import optimize, special

from diffreplay.checkpoints import CLASS_SUMMARIES, reading, save_checkpoint

Array = NDArray[np.floating]

# All of a class's axes would span its pictures' features.
PICTURES_PER_AXIS, MOST_AXES = 4, 64
# Of a class's own pictures. Those of later days vary more, so this leaves room below one in twenty.
UNFAMILIAR_SHARE = 0.04
FOLDS, SIMULATED_PER_CLASS = 5, 200


class Summary(NamedTuple):
    """Of the pictures that one lesson brought of one class. It depends on no others."""

    name: str
    pictures: int
    least_cosine: float
    """A picture is like these if its cosine with their mean is no lower."""
    mean: Array
    axes: Array
    """[axes, features]: the leading ones, each as long as the standard deviation along it."""
    rest: Array
    """Each feature's variance beside those."""

    @staticmethod
    def of(name: str, features: Array) -> "Summary":
        count, mean = len(features), features.mean(0)
        _, lengths, directions = np.linalg.svd((features - mean) / count**0.5, full_matrices=False)
        axes = (lengths[:, None] * directions)[: min(count // PICTURES_PER_AXIS, MOST_AXES)]
        rest = (features.var(0) - np.square(axes).sum(0)).clip(0)
        to_the_others = (_unit(features) * _unit(count * mean - features)).sum(1)
        return Summary(name, count, float(np.quantile(to_the_others, UNFAMILIAR_SHARE)), mean, axes, rest)

    def simulated(self, count: int, random: np.random.Generator) -> Array:
        along = random.standard_normal((count, len(self.axes))) @ self.axes
        return self.mean + along + random.standard_normal((count, len(self.mean))) * self.rest**0.5


def save_summaries(path: Path, summaries: Sequence[Summary]) -> None:
    arrays = Summary._fields[3:]
    tensors = {f"{key}.{i}": torch.tensor(getattr(each, key)) for i, each in enumerate(summaries) for key in arrays}
    save_checkpoint(path, CLASS_SUMMARIES, tensors, {"summaries": [each[:3] for each in summaries]})


def load_summaries(path: Path) -> list[Summary]:
    with reading(path, CLASS_SUMMARIES) as (tensors, description):
        return [
            Summary(*facts, **{key: tensors[f"{key}.{place}"].numpy() for key in Summary._fields[3:]})
            for place, facts in enumerate(description["summaries"])
        ]


class Discriminant:
    """One Gaussian for each class, with a covariance that all share. Every class counts alike."""

    def __init__(self, summaries: Iterable[Summary]) -> None:
        # Sums round by their order, which must not be that of the lessons.
        self._summaries = sorted(summaries, key=lambda each: (each.name, each.mean.tobytes()))
        self.names = list(dict.fromkeys(each.name for each in self._summaries))
        self._labels = np.array([self.names.index(each.name) for each in self._summaries])
        counts = np.array([each.pictures for each in self._summaries], float)
        self._means = np.stack([each.mean for each in self._summaries]).astype(float)
        centres = np.stack([np.average(self._means, 0, counts * (self._labels == k)) for k in range(len(self.names))])
        features, scatter = centres.shape[1], np.zeros((centres.shape[1],) * 2)
        for each, offset in zip(self._summaries, self._means - centres[self._labels], strict=True):
            scatter += each.pictures * (each.axes.T @ each.axes + np.diag(each.rest) + np.outer(offset, offset))
        # As if each feature had brought one more picture, of no correlation. That keeps few pictures from misleading.
        shrunk = (scatter + np.eye(features) * max(scatter.trace() / counts.sum(), 1e-12)) / (counts.sum() + features)
        self._weights = np.linalg.solve(shrunk, centres.T)
        self._biases = -(centres.T * self._weights).sum(0) / 2

    def logits(self, features: Array) -> Array:
        return features @ self._weights + self._biases

    def is_familiar(self, features: Array) -> NDArray[np.bool_]:
        least = np.array([each.least_cosine for each in self._summaries])
        return (_unit(features) @ _unit(self._means).T - least).max(1) >= 0

    def temperature(self) -> float:
        """What to divide the logits by (Guo et al. 2017). No picture is kept, so it is fitted on simulated ones."""
        random = np.random.default_rng(0)
        logits = self.logits(np.concatenate([each.simulated(SIMULATED_PER_CLASS, random) for each in self._summaries]))
        rows, labels = np.arange(len(logits)), self._labels.repeat(SIMULATED_PER_CLASS)

        def loss(logarithm: float) -> float:
            return -special.log_softmax(logits / np.exp(logarithm), 1)[rows, labels].mean()

        return float(np.exp(optimize.minimize_scalar(loss, bounds=(0, 6), method="bounded").x))


def cross_validated(earlier: Sequence[Summary], new: dict[str, Array]) -> pd.DataFrame:
    """The shares of each new class's pictures that go to each class, while those pictures are left out of the fit."""
    pairs = []
    for fold in range(FOLDS):
        held = {name: np.arange(len(features)) % FOLDS == fold for name, features in new.items()}
        fitted = Discriminant([*earlier, *(Summary.of(name, each[~held[name]]) for name, each in new.items())])
        for name, features in new.items():
            pairs += [(name, fitted.names[guess]) for guess in fitted.logits(features[held[name]]).argmax(1)]
    names, guesses = zip(*pairs, strict=True)
    return pd.crosstab(pd.Series(names), pd.Series(guesses), normalize="index")


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
