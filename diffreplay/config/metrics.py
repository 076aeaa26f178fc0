"""Every metric: the function that scores it, what that needs, which way is better, and what the report calls it."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator

from diffreplay.config.base import Settings, Use

NEIGHBOURS = 3
FEWEST_TO_SCORE = NEIGHBOURS + 1

Better = Literal["higher", "lower"]


class Measure(Settings):
    """What scoring is told of a metric. Its wording is not here, so a change of words scores nothing again."""

    function: Use
    needs: tuple[str, ...] = ()
    """Columns of `Observed`. Where one is not observed, as `label` on a stream, the metric is not defined."""
    fewest: int = FEWEST_TO_SCORE
    """Nor is it for fewer images. A replay set may hold one of a class, which has no covariance and no neighbours."""


class Metric(NamedTuple):
    words: str
    better: Better | None
    decimals: int | None
    """None is for values of unknown size, which get four significant digits."""
    meaning: str
    measure: Measure | None = None
    """None if it is worked out from other results."""
    scale: Literal["linear", "share", "log"] = "linear"
    unit: float = 1
    has_curve: bool = True

    @property
    def title(self) -> str:
        return self.words + {"higher": "\xa0↑", "lower": "\xa0↓", None: ""}[self.better]


def _by(function: str, *needs: str, fewest: int = FEWEST_TO_SCORE, **options: str) -> Measure:
    use = Use.model_validate({"use": f"diffreplay.evaluation.metrics.{function}", **options})
    return Measure(function=use, needs=needs, fewest=fewest)


def _frechet(name: str, meaning: str) -> Metric:
    return Metric(name, "lower", 1, meaning, _by("frechet:distance", name, features=name), "log")


def _share(words: str, decimals: int, meaning: str, measure: Measure | None = None) -> Metric:
    return Metric(words, "higher", decimals, meaning, measure, "share")


METRICS = {
    "fd": _frechet("fd", "Fréchet distance to held-out real images, on the judge's features."),
    "fid": _frechet("fid", "The same distance on Inception's features."),
    "fd_dino": _frechet("fd_dino", "The same distance on the features of DINOv2-small."),
    "accuracy": _share(
        "accuracy",
        3,
        "Share of samples in which the judge sees the class asked for; for a classifier, of images that it gets right.",
        _by("accuracy:accuracy", "label", fewest=1, guesser="judge"),
    ),
    "rare_accuracy": _share("rare accuracy", 3, "The same on the rare classes alone."),
    "reward_accuracy": _share(
        "reward accuracy",
        3,
        "The same by the reward model, which DDPO learns to please.",
        _by("accuracy:accuracy", "label", fewest=1, guesser="classifier"),
    ),
    "reward_gap": Metric(
        "reward gap",
        None,
        3,
        "Reward accuracy less accuracy. Above 0, the reward model is being fooled.",
        _by("accuracy:reward_gap", "label", fewest=1),
        has_curve=False,
    ),
    "precision": _share("precision", 2, "Share of samples among real images: fidelity.", _by("neighbours:precision")),
    "recall": _share("recall", 2, "Share of real images among samples: variety.", _by("neighbours:recall")),
    "rare_recall": _share("rare recall", 2, "The same for the real images of the rare classes."),
    "effective_classes": Metric(
        "classes drawn", "higher", 1, "The exponential of the entropy of the judge's guesses: their number, if even."
    ),
    "forgetting_accuracy": Metric(
        "forgetting", "lower", 3, "An earlier task's best accuracy less its last, averaged.", has_curve=False
    ),
    "backward_transfer_accuracy": Metric(
        "backward transfer", "higher", 3, "Its last accuracy less its first, averaged.", has_curve=False
    ),
    "train_distance": Metric(
        "distance to training",
        None,
        3,
        "Pixel distance to the nearest training image. Far below real's suggests copying.",
        _by("neighbours:train_distance", "nearest", fewest=1),
    ),
    "components": Metric("components", None, 0, "Pairs of a VAE and a classifier.", has_curve=False),
    "stored_images": Metric("images stored", None, 0, "In the memory at that point.", has_curve=False),
    "train_seconds": Metric(
        "minutes", None, 1, "All the work that led to the last model, scoring aside.", unit=60, has_curve=False
    ),
    "memory_bytes": Metric(
        "KB kept",
        None,
        0,
        "Carried beyond one model: real images, the state of methods, added parameters, further networks.",
        unit=1000,
        has_curve=False,
    ),
}
BUILT_IN_MEASURES = {name: metric.measure for name, metric in METRICS.items() if metric.measure}
_DERIVED = ("replay_", "forgetting_", "backward_transfer_", "class_", "rare_")


class CustomMetric(Use):
    better: Better
    """higher or lower."""

    @property
    def measure(self) -> Measure:
        return Measure(function=Use(use=self.use, **self.options))


def with_custom(custom: Mapping[str, CustomMetric]) -> dict[str, Metric]:
    return METRICS | {
        name: Metric(name, each.better, None, f"Your own: {each.use}.", each.measure) for name, each in custom.items()
    }


def _metric_name(name: str) -> str:
    if name.lower() in (*METRICS, *(each.words for each in METRICS.values())) or name.startswith(_DERIVED):
        raise ValueError(f"that name is taken, as are all that start with {', '.join(_DERIVED)}; choose another")
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise ValueError("it names a file, so use at most 60 letters, digits and _ - .")
    return name


MetricName = Annotated[str, AfterValidator(_metric_name)]
