"""What the samples are worth as training data (Ravuri and Vinyals 2019)."""

import torch

from diffreplay.config.learning import Judge
from diffreplay.evaluation.judge_training import train_small_judge
from diffreplay.evaluation.observed import Observed
from diffreplay.learners.pixels import to_signed
from diffreplay.training.resuming import Resumable

BATCH_SIZE = 32


def accuracy(samples: Observed, real: Observed, steps: int) -> float:
    """Of a new CNN that learns from the samples alone, on the real images. Every class counts alike."""
    with torch.enable_grad():
        settings = Judge(steps=steps, batch_size=BATCH_SIZE)
        network = train_small_judge(samples, settings, samples.device, Resumable(), torch.channels_last)
    with torch.no_grad():
        parts = torch.from_numpy(real.pixels).split(BATCH_SIZE)
        guesses = torch.cat([network(to_signed(part.to(samples.device))).argmax(1).cpu() for part in parts])
    hits = (guesses == real["label"]).double()
    return torch.stack([hits[real["label"] == label].mean() for label in real["label"].unique()]).mean().item()
