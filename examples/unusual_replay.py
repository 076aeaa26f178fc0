"""Replay that selects among generated images: of twice as many, those that are least like one another."""

import numpy as np

from diffreplay.api import Method


def most_varied(pixels, count):
    """Farthest-point sampling: each pick is the image that lies farthest from all picks so far."""
    points = pixels.reshape(len(pixels), -1) / 255
    picks, distances = [0], np.full(len(points), np.inf)
    while len(picks) < count:
        distances = np.minimum(distances, np.linalg.norm(points - points[picks[-1]], axis=1))
        picks.append(int(distances.argmax()))
    return picks


class UnusualReplay(Method):
    def __init__(self, candidates=2):
        self.candidates = candidates

    def make_replay(self, task):
        drawn = task.sample(self.candidates * task.per_class)
        classes = [np.flatnonzero(drawn.labels == label) for label in drawn.names]
        kept = drawn.take(np.concatenate([own[most_varied(drawn.pixels[own], task.per_class)] for own in classes]))
        task.report("gain_in_spread", kept.pixels.std(0).mean() / drawn.pixels.std(0).mean())
        return kept
