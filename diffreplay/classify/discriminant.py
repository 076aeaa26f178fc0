"""Linear discriminant analysis from summaries that add up in any order, as in streaming LDA (Hayes and Kanan 2020)."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from diffreplay.classify.summaries import Array, Summary, unit_length


class Discriminant:
    """One Gaussian for each class, with a covariance that all share. Every class counts alike."""

    def __init__(self, summaries: Iterable[Summary]) -> None:
        # Sums round by their order, which must not be that of the lessons.
        self._summaries = sorted(summaries, key=lambda summary: (summary.name, summary.mean.tobytes()))
        self.names = list(dict.fromkeys(summary.name for summary in self._summaries))
        self._means = np.stack([summary.mean for summary in self._summaries]).astype(float)
        labels = np.array([self.names.index(summary.name) for summary in self._summaries])
        counts = np.array([summary.pictures for summary in self._summaries], float)
        class_sizes = np.bincount(labels, counts)
        self.centres = np.stack(
            [
                np.average(self._means, axis=0, weights=np.where(labels == label, counts, 0))
                for label in range(len(self.names))
            ]
        )
        """Each class's mean, in the order of `names`."""

        scatter = self._scatter(self.centres[labels])
        precision = np.linalg.inv(_shrunk_covariance(scatter, class_sizes.sum()))
        self.weights = precision @ self.centres.T
        # A mean of few pictures has noise of its own, which makes every picture seem further from it.
        degrees_of_freedom = max(class_sizes.sum() - len(class_sizes), 1)
        noise = (precision * scatter).sum() / degrees_of_freedom / class_sizes
        squared_centre_lengths = (self.centres.T * self.weights).sum(0)
        self.biases = (noise - squared_centre_lengths) / 2

    def logits(self, features: Array) -> Array:
        return features @ self.weights + self.biases

    def is_familiar(self, features: Array) -> NDArray[np.bool_]:
        """Say of each picture whether it is as near to some summary's mean as that summary's own pictures were."""
        cosines = unit_length(features) @ unit_length(self._means).T
        least_cosines = np.array([summary.least_cosine for summary in self._summaries])
        return np.any(cosines >= least_cosines, axis=1)

    def _scatter(self, centres: Array) -> Array:
        """Sum all pictures' squared deviations from their classes' means. `centres` has one for each summary."""
        features = centres.shape[1]
        scatter = np.zeros((features, features))
        for summary, offset in zip(self._summaries, self._means - centres, strict=True):
            scatter += summary.pictures * (summary.covariance + np.outer(offset, offset))
        return scatter


def _shrunk_covariance(scatter: Array, pictures: float) -> Array:
    """Estimate the covariance as if each feature had brought one more picture, of no correlation.

    That keeps few pictures from misleading.
    """
    features = len(scatter)
    total_variance = max(scatter.trace() / pictures, 1e-12)
    return (scatter + total_variance * np.eye(features)) / (pictures + features)
