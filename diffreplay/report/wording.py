"""What the report calls each metric."""

from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    decimals: int
    meaning: str
    is_share: bool = False
    unit: float = 1


METRICS = {
    "fd": Metric("fd\xa0↓", 1, "Fréchet distance to held-out real images, on the judge's features."),
    "fid": Metric("fid\xa0↓", 1, "The same distance on Inception's features."),
    "fd_dino": Metric("fd_dino\xa0↓", 1, "The same distance on the features of DINOv2-small."),
    "accuracy": Metric(
        "accuracy\xa0↑",
        3,
        "Share of samples in which the judge sees the class asked for; for a classifier, of images that it gets right.",
        True,
    ),
    "rare_accuracy": Metric("rare accuracy\xa0↑", 3, "The same on the rare classes alone.", True),
    "reward_accuracy": Metric("reward accuracy", 3, "The same by the reward model, which DDPO learns to please.", True),
    "reward_gap": Metric("reward gap", 3, "Reward accuracy less accuracy. Above 0, the reward model is being fooled."),
    "precision": Metric("precision\xa0↑", 2, "Share of samples that lie among real images: fidelity.", True),
    "recall": Metric("recall\xa0↑", 2, "Share of real images that lie among samples: variety.", True),
    "rare_recall": Metric("rare recall\xa0↑", 2, "The same for the real images of the rare classes.", True),
    "effective_classes": Metric(
        "classes drawn\xa0↑", 1, "The exponential of the entropy of the judge's guesses. Even shares give their number."
    ),
    "forgetting_accuracy": Metric("forgetting\xa0↓", 3, "An earlier task's best accuracy less its last, averaged."),
    "backward_transfer_accuracy": Metric("backward transfer\xa0↑", 3, "Its last accuracy less its first, averaged."),
    "train_distance": Metric(
        "distance to training", 3, "Pixel distance to the nearest training image. Far below real's suggests copying."
    ),
    "components": Metric("components", 0, "Pairs of a VAE and a classifier."),
    "stored_images": Metric("images stored", 0, "In the memory at that point."),
    "train_seconds": Metric("minutes", 1, "All the work that led to the last model, scoring aside.", unit=60),
    "memory_bytes": Metric(
        "KB kept", 0, "Carried beyond one model: real images, summaries, Fisher terms, further networks.", unit=1000
    ),
}
