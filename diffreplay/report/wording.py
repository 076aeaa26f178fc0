"""What the report calls each metric, and how it writes numbers."""

import math
from typing import NamedTuple

import pandas as pd


class Metric(NamedTuple):
    title: str
    decimals: int
    meaning: str
    is_share: bool = False


METRICS = {
    "fd": Metric("fd\xa0↓", 1, "Fréchet distance to held-out real images, on the judge's features."),
    "fid": Metric("fid\xa0↓", 1, "The same distance on Inception's features."),
    "fd_dino": Metric("fd_dino\xa0↓", 1, "The same distance on the features of DINOv2-small."),
    "accuracy": Metric("accuracy\xa0↑", 3, "Share of samples in which the judge sees the class asked for.", True),
    "reward_accuracy": Metric("reward accuracy", 3, "The same by the reward model, which DDPO learns to please.", True),
    "reward_gap": Metric("reward gap", 3, "Reward accuracy less accuracy. Above 0, the reward model is being fooled."),
    "precision": Metric("precision\xa0↑", 2, "Share of samples that lie among real images: fidelity.", True),
    "recall": Metric("recall\xa0↑", 2, "Share of real images that lie among samples: variety.", True),
    "forgetting_accuracy": Metric("forgetting\xa0↓", 3, "An earlier task's best accuracy less its last, averaged."),
    "backward_transfer_accuracy": Metric("backward transfer\xa0↑", 3, "Its last accuracy less its first, averaged."),
    "train_distance": Metric(
        "distance to training", 3, "Pixel distance to the nearest training image. Far below real's suggests copying."
    ),
}


def mean_and_spread(values: pd.Series, decimals: int) -> str:
    """Over seeds: the mean, and the standard deviation if there are several."""
    mean, spread = values.mean(), values.std()
    if math.isnan(mean):
        return "—"
    return f"{mean:z.{decimals}f}" + ("" if math.isnan(spread) else f" ± {spread:.{decimals}f}")
