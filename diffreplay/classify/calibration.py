"""What held-out pictures say of a classifier: which classes it confuses, and how sure it may be."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from diffreplay.classify.discriminant import Discriminant
from diffreplay.classify.summaries import Array, Summaries, Summary, Threshold

FOLDS = 5
TEMPERATURES = np.geomspace(1, 10_000, 200)
# Real features have more outliers than Gaussian ones, and most wrong answers are among those.
ALLOWANCE_FOR_OUTLIERS = 1.15
LEAST_SHARE_OF_THE_MARGIN = 0.02
MOST_SIMULATED = 200
WANTED_ACCURACIES = (0.95, 0.99)


class HeldOut(NamedTuple):
    """The result of cross-validation. Each array has a row for each picture, from the fit that left it out."""

    names: list[str]
    labels: NDArray[np.intp]
    """Each picture's true class, as an index into `names`."""
    rows: NDArray[np.intp]
    """Its place among the pictures of its class."""
    logits: Array
    logits_of_centres: Array
    """What that fit gave the mean of the picture's class."""

    @property
    def confusion(self) -> pd.DataFrame:
        """The share of each class's pictures that goes to each class."""
        names = np.array(self.names, dtype=object)
        return pd.crosstab(names[self.labels], names[self.logits.argmax(1)], normalize="index")

    @property
    def temperature(self) -> float | None:
        """What to divide logits by, so that they give true chances (Guo et al. 2017). One class has none.

        There are two estimates, and each is too timid where the other is right. A count of mistakes cannot tell a
        good classifier from a perfect one, and margins mislead where the classes overlap.
        """
        if len(self.names) < 2:
            return None
        return max(min(self._temperature_by_mistakes(), self._temperature_by_margins()), 1.0)

    def thresholds(self, temperature: float) -> tuple[Threshold, ...]:
        """Find the lowest confidence that gives each of `WANTED_ACCURACIES`. Few pictures may show none."""
        if len(self.names) < 2:
            return ()
        confidences = softmax(self.logits / temperature, axis=1).max(1)
        surest_first = np.argsort(-confidences, kind="stable")
        passing = np.arange(1, len(confidences) + 1)
        hits = (self.logits.argmax(1) == self.labels)[surest_first].cumsum()
        # The next picture may be the one that is wrong, so half a mistake more is assumed.
        accuracies = (hits + 0.5) / (passing + 1)
        thresholds = []
        for wanted in WANTED_ACCURACIES:
            enough = np.flatnonzero(accuracies >= wanted)
            if len(enough):
                lowest = np.floor(1000 * confidences[surest_first[enough[-1]]]) / 1000
                thresholds.append(Threshold(wanted, float(lowest), float((confidences >= lowest).mean())))
        return tuple(thresholds)

    def _temperature_by_mistakes(self) -> float:
        """Find the temperature at which the mean confidence is the accuracy. Half a mistake more is assumed."""
        hits = (self.logits.argmax(1) == self.labels).sum()
        accuracy = (hits + 0.5) / (len(self.labels) + 1)
        gaps = [abs(self._mean_confidence(temperature) - accuracy) for temperature in TEMPERATURES]
        return float(TEMPERATURES[np.argmin(gaps)])

    def _mean_confidence(self, temperature: float) -> float:
        return softmax(self.logits / temperature, axis=1).max(1).mean()

    def _temperature_by_margins(self) -> float:
        """Find the temperature at which a picture's margin over its class's nearest rival is a true log-odds.

        That holds of a Gaussian margin if its variance is twice its mean.
        """
        rows = np.arange(len(self.labels))
        centre_margins = self.logits_of_centres[rows, self.labels, None] - self.logits_of_centres
        centre_margins[rows, self.labels] = np.inf
        rivals = centre_margins.argmin(1)
        fitted_margins = centre_margins[rows, rivals].clip(1e-6)
        margins = self.logits[rows, self.labels] - self.logits[rows, rivals]

        # Held-out pictures reach only a share of the margin that the fit gives their class's mean.
        share = max(margins.sum() / fitted_margins.sum(), LEAST_SHARE_OF_THE_MARGIN)
        mean_margins = share * fitted_margins
        variance_per_mean = np.mean((margins - mean_margins) ** 2 / mean_margins)
        return float(ALLOWANCE_FOR_OUTLIERS * variance_per_mean / 2)


def cross_validate(earlier: Sequence[Summary], new: Mapping[str, Array]) -> HeldOut:
    """Classify each fold of a lesson's pictures by a fit to the rest. `new` has the features of each of its classes."""
    labels = []
    rows = []
    logits = []
    logits_of_centres = []
    for fold in range(FOLDS):
        fold_rows = slice(fold, None, FOLDS)
        of_the_rest = [Summary.of(name, np.delete(features, fold_rows, axis=0)) for name, features in new.items()]
        fitted = Discriminant([*earlier, *of_the_rest])
        for name, features in new.items():
            held_out = features[fold_rows]
            held_out_labels = np.full(len(held_out), fitted.names.index(name))
            labels.append(held_out_labels)
            rows.append(np.arange(len(features))[fold_rows])
            logits.append(fitted.logits(held_out))
            logits_of_centres.append(fitted.logits(fitted.centres[held_out_labels]))
    return HeldOut(fitted.names, *map(np.concatenate, (labels, rows, logits, logits_of_centres)))


def recalibrated(summaries: Summaries) -> Summaries:
    """Calibrate anew after a merge. What the lessons measured has counted a confusion of its kinds as a mistake."""
    unmeasured = [replace(summary, temperature=None) for summary in summaries.by_lesson]
    temperature = temperature_of(unmeasured)
    by_lesson = tuple(replace(summary, temperature=temperature) for summary in unmeasured)
    return replace(summaries, by_lesson=by_lesson, thresholds=())


def temperature_of(summaries: Sequence[Summary]) -> float:
    """Return the geometric mean of what their lessons measured. Where none did, simulated pictures are held out."""
    measured = sorted(summary.temperature for summary in summaries if summary.temperature)
    if measured:
        return float(np.exp(np.log(measured).mean()))

    random = np.random.default_rng(0)
    simulated: dict[str, list[Array]] = {}
    for summary in summaries:
        count = min(max(summary.pictures, FOLDS), MOST_SIMULATED)
        simulated.setdefault(summary.name, []).append(summary.simulated(count, random))
    features = {name: np.concatenate(draws) for name, draws in simulated.items()}
    return cross_validate([], features).temperature or 1.0
