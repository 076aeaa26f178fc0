"""Every metric: the function that scores it, what that needs, which way is better, and what the report calls it."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field, NonNegativeInt, field_validator

from diffreplay.config.base import PerClass, PluginSpec, Settings, distinct

# Precision and recall measure the distance to this nearest neighbour.
NEIGHBOURS = 3
FEWEST_TO_SCORE = NEIGHBOURS + 1
DOWNSTREAM_STEPS = 200
# The start of the name of a metric that a method reports itself.
REPORTED = "method."
# Below this many samples, the bias of fd can outweigh the difference between two models.
FEW_IMAGES = 500
BY_THE_REWARD_MODEL = ("reward_accuracy", "reward_gap")
# These metrics are also given for the old tasks, for the newest, and as forgetting.
SPLIT_BY_AGE = ("fd", "kd", "accuracy", "recall")
# These metrics are also given as a mean over all tasks, and as forgetting.
CLASSIFYING = ("incremental_accuracy", "frozen_accuracy")

Better = Literal["higher", "lower"]
Scope = Literal["class", "task", "pooled"]
_ARROWS = {"higher": "\N{NO-BREAK SPACE}↑", "lower": "\N{NO-BREAK SPACE}↓", None: ""}


class Measure(Settings):
    """What scoring is told of a metric. Its wording is not here, so a change of words scores nothing again."""

    function: PluginSpec
    needs: tuple[str, ...] = ()
    """The columns of `ImageFeatures` that it reads. Where one is absent, as `label` on a stream, it is not defined."""
    fewest: int = FEWEST_TO_SCORE
    """The fewest images for which it is defined. A replay set may hold one of a class, which has no covariance."""
    scopes: tuple[Scope, ...] = ("task", "pooled")
    """The sets of images that it is given for. A class's value is named class_<label>_<metric>."""


class Metric(NamedTuple):
    """A metric as the report shows it."""

    words: str
    """Its name in tables and plots."""
    better: Better | None
    decimals: int | None
    """How many decimals are shown. Values of unknown size have None, and get three significant digits."""
    meaning: str
    measure: Measure | None = None
    """How it is scored, unless it is worked out from other results."""
    scale: Literal["linear", "share", "log"] = "linear"
    unit: float = 1
    """Its values are shown divided by this."""
    has_curve: bool = True
    """Whether it is plotted against the tasks."""

    @property
    def title(self) -> str:
        return self.words + _ARROWS[self.better]

    @property
    def explanation(self) -> str:
        return f"{self.meaning} {self.better.title()} is better." if self.better else self.meaning


def _function(name: str, **arguments: str | int) -> PluginSpec:
    return PluginSpec.model_validate({"use": f"diffreplay.evaluation.metrics:{name}", **arguments})


def _measure(
    function: str, needs: tuple[str, ...] = (), fewest: int = FEWEST_TO_SCORE, by_class: bool = False, **arguments: str
) -> Measure:
    scopes: tuple[Scope, ...] = ("class", "task", "pooled") if by_class else ("task", "pooled")
    return Measure(function=_function(function, **arguments), needs=needs, fewest=fewest, scopes=scopes)


def downstream(steps: int) -> Measure:
    """Return the measure of downstream_accuracy, with a classifier that learns for so many steps."""
    return Measure(function=_function("downstream_accuracy", steps=steps), needs=("label",), scopes=("pooled",))


def _frechet(features: str, meaning: str, by_class: bool = False) -> Metric:
    measure = _measure("fd", needs=(features,), by_class=by_class, features=features)
    return Metric(features, "lower", decimals=1, meaning=meaning, measure=measure, scale="log")


def _share(words: str, meaning: str, measure: Measure | None = None, decimals: int = 3) -> Metric:
    return Metric(words, "higher", decimals, meaning, measure, scale="share")


def _cost(words: str, meaning: str, decimals: int = 0, unit: float = 1) -> Metric:
    return Metric(words, None, decimals, meaning, unit=unit, has_curve=False)


_MEASURED = {
    "fd": _frechet(
        "fd", "Fréchet distance to held-out real images, on the judge's features. Few images inflate it.", by_class=True
    ),
    "kd": Metric(
        "kd",
        better="lower",
        decimals=None,
        meaning="Kernel distance on the same features. It is unbiased, so real images score about 0 however few they "
        "are.",
        measure=_measure("kd", by_class=True),
    ),
    "fid": _frechet("fid", "Fréchet distance on Inception's features."),
    "fd_dino": _frechet("fd_dino", "Fréchet distance on the features of DINOv2-small."),
    "fd_encoder": _frechet(
        "fd_encoder",
        "Fréchet distance on the features that refinement matches. If it falls and fd does not, they are fooled.",
    ),
    "accuracy": _share(
        "accuracy",
        "Share of samples in which the judge sees the class asked for; for a classifier, of images that it gets right.",
        _measure("accuracy", needs=("label",), fewest=1, by_class=True, guesser="judge"),
    ),
    "downstream_accuracy": _share(
        "downstream accuracy",
        "Accuracy on real images, as a mean over classes, of a new classifier that has learned from the samples alone.",
        downstream(DOWNSTREAM_STEPS),
    ),
    "incremental_accuracy": _share(
        "incremental accuracy",
        "Share of real held-out images so far that a classifier gets right, after learning task by task with replay.",
    ),
    "frozen_accuracy": _share(
        "frozen accuracy", "The same for a classifier on frozen pretrained features, which needs no replay."
    ),
    "rare_accuracy": _share("rare accuracy", "Accuracy on the rare classes alone."),
    "reward_accuracy": _share(
        "reward accuracy",
        "Accuracy as seen by the shared reward model, which has learned all classes and scores every strategy.",
        _measure("accuracy", needs=("label",), fewest=1, guesser="classifier"),
    ),
    "reward_gap": Metric(
        "reward gap",
        better=None,
        decimals=3,
        meaning="Reward accuracy less accuracy. If refinement raises it, the samples please reward models more than "
        "the judge.",
        measure=_measure("reward_gap", needs=("label",), fewest=1),
        has_curve=False,
    ),
    "precision": _share(
        "precision",
        "Share of samples that lie among real images. Blur can raise it, so read it with recall.",
        _measure("precision"),
        decimals=2,
    ),
    "recall": _share(
        "recall", "Share of real images that lie among samples: variety.", _measure("recall", by_class=True), decimals=2
    ),
    "rare_recall": _share("rare recall", "Recall of the real images of the rare classes.", decimals=2),
    "effective_classes": Metric(
        "classes drawn",
        better="higher",
        decimals=1,
        meaning="The exponential of the entropy of the judge's guesses: their number, if even.",
    ),
    "train_distance": Metric(
        "distance to training",
        better=None,
        decimals=3,
        meaning="Pixel distance to the nearest training image. Far below real's suggests copying.",
        measure=_measure("train_distance", needs=("nearest",), fewest=1),
    ),
    "components": _cost("components", "The experts of a mixture that grows."),
    "parameters": _cost("parameters, thousands", "Of all its networks, frozen ones too.", unit=1000),
    "stored_images": _cost("images stored", "In the memory at that point."),
    "train_seconds": _cost(
        "minutes",
        "The processor's or GPU's time for all the work that led to the last model, scoring aside. Fewer is cheaper.",
        decimals=1,
        unit=60,
    ),
    "memory_bytes": _cost(
        "KB kept",
        "Carried into this task beside one model: real images, methods' state, added parameters, further networks.",
        unit=1000,
    ),
}


def _summary(name: str, words: str, meaning: str) -> Metric:
    """Describe one figure for a whole run, which is worked out from a measured metric's values."""
    return _MEASURED[name]._replace(words=words, meaning=meaning, measure=None, has_curve=False)


def _forgetting(name: str) -> Metric:
    words = _MEASURED[name].words
    meaning = f"How much worse an earlier task's {words} is than at its best, as a mean over them."
    return _summary(name, f"forgetting in {words}", meaning)._replace(better="lower", scale="linear")


def _derived_metrics() -> dict[str, Metric]:
    derived = {}
    for name in SPLIT_BY_AGE:
        derived[f"old_{name}"] = _summary(name, f"old {name}", f"The mean {name} of the tasks before the last.")
        derived[f"new_{name}"] = _summary(name, f"newest {name}", f"The {name} of the last task alone.")
        derived[f"forgetting_{name}"] = _forgetting(name)
    derived["backward_transfer_accuracy"] = Metric(
        "backward transfer",
        better="higher",
        decimals=3,
        meaning="An earlier task's last accuracy less its first, averaged.",
        has_curve=False,
    )
    for name in CLASSIFYING:
        words = f"average {_MEASURED[name].words}"
        derived[f"average_{name}"] = _summary(name, words, "The mean of its values after each task.")
        derived[f"forgetting_{name}"] = _forgetting(name)
    return derived


METRICS = _MEASURED | _derived_metrics()
BUILT_IN_MEASURES = {name: metric.measure for name, metric in METRICS.items() if metric.measure}


class CustomMetric(PluginSpec):
    """A user's function that scores samples."""

    better: Better
    """higher or lower."""

    @property
    def measure(self) -> Measure:
        return Measure(function=PluginSpec(use=self.use, **self.options))


def with_custom(custom: Mapping[str, CustomMetric], reported: Iterable[str] = ()) -> dict[str, Metric]:
    """Return the built-in metrics, those that methods have `reported` by these names, and the user's own."""
    metrics = dict(METRICS)
    for name in reported:
        metrics[name] = Metric(name, None, decimals=None, meaning="The last that a method reported.", has_curve=False)
    for name, metric in custom.items():
        meaning = f"Your own: {metric.use}."
        metrics[name] = Metric(name, metric.better, decimals=None, meaning=meaning, measure=metric.measure)
    return metrics


def _check_custom_name(name: str) -> None:
    taken = "|".join([*METRICS, *(metric.words for metric in METRICS.values())])
    if re.fullmatch(rf"(replay_|forgetting_|backward_transfer_|class_\d+_)?({taken})", name, re.IGNORECASE):
        raise ValueError(f"'{name}': that name is taken; choose another")
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise ValueError(f"'{name}': it names a file, so use at most 60 letters, digits and _ - .")


class Evaluation(Settings):
    samples_per_class: PerClass = Field(default=100, ge=FEWEST_TO_SCORE)
    """Images scored for each class; fewer for a class that has fewer real images to form the floor."""
    references_per_class: int = Field(default=1000, ge=FEWEST_TO_SCORE)
    """At most this many held-out real images of each class are compared with them."""
    split: Literal["test", "validation"] = "test"
    """The split of real images that the samples are compared with. Tune on validation; report test."""
    every_task: bool = True
    """If false, only the last model is scored, so forgetting and replay sets are not. Streams do not read it."""
    draw: NonNegativeInt = 0
    """Another number scores other samples of the same models. Sweep it to see how much of a score is chance."""
    downstream_steps: NonNegativeInt = Field(default=DOWNSTREAM_STEPS, le=10_000_000)
    """Optimiser steps of the classifier behind downstream_accuracy. 0 leaves that metric out."""
    extra_metrics: Annotated[tuple[Literal["fid", "fd_dino", "fd_encoder"], ...], AfterValidator(distinct)] = ()
    """Any of fid (Inception) and fd_dino (DINOv2-small), which are slow without a GPU, and fd_encoder."""
    custom_metrics: dict[str, CustomMetric] = {}
    """Your own, such as {ink: {use: 'mine.py:ink', better: lower}}. See docs/extending.md."""
    inception_weights: str | None = None
    """A local file of torch-fidelity's Inception weights. By default they are downloaded."""
    dino_weights: str | None = None
    """A local folder that holds facebook/dinov2-small. By default it is downloaded."""

    @field_validator("custom_metrics")
    @classmethod
    def _names_are_free(cls, metrics: dict[str, CustomMetric]) -> dict[str, CustomMetric]:
        for name in metrics:
            _check_custom_name(name)
        return metrics
