"""Dynamic Cluster Memory (Ye and Bors 2024)."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from diffreplay.config.stream import ClusterMemory, Dcm
from diffreplay.data.image_set import Indices, Pixels

PAPER_VALUES = 32 * 32 * 3
# The paper's code compares N(sqrt(share) x, spread^2) of two images at timestep 100, and divides by its batch size.
JS_SIGNAL_SHARE, JS_SPREAD, JS_DIVISOR = 0.8951, 0.01, 64


def distances(kind: ClusterMemory, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between rows in [-1, 1], on the scale of the paper's thresholds at any image size.

    Both directions of the KL divergence between Gaussians of equal spread are a squared error, so JS is SE rescaled.
    """
    scale = PAPER_VALUES if kind == "dcm_se" else JS_SIGNAL_SHARE / (2 * JS_SPREAD**2 * JS_DIVISOR)
    return scale / first.shape[1] * cdist(first, second, "sqeuclidean")


@dataclass
class Cluster:
    prototype: np.ndarray
    members: dict[int, float]
    """Each image's place in the stream, and its distance to the prototype. The prototype is first, and stays."""


class DynamicClusters:
    def __init__(self, kind: ClusterMemory, threshold: float, settings: Dcm) -> None:
        self._kind, self._threshold, self._settings = kind, threshold, settings
        self._clusters: list[Cluster] = []
        self._between = np.zeros((1, 1))
        """Between the prototypes. Where most images start a cluster, working these out anew would be all the cost."""

    def offer(self, batch: Pixels, positions: Indices) -> float | None:
        rows = batch.reshape(len(batch), -1) / 127.5 - 1
        if not self._clusters:
            self._start(rows, positions)
            return None
        to_prototypes = distances(self._kind, rows, np.stack([cluster.prototype for cluster in self._clusters]))
        signal = float(to_prototypes.min(1).max())
        for index, position in enumerate(positions.tolist()):
            nearest = to_prototypes[index].argmin()
            if to_prototypes[index, nearest] <= self._threshold:
                self._join(self._clusters[nearest], position, to_prototypes[index, nearest])
            else:
                self._clusters.append(Cluster(rows[index].copy(), {position: 0}))
                to_prototypes = np.hstack([to_prototypes, distances(self._kind, rows, rows[index, None])])
                self._between = np.pad(self._between, (0, 1))
                self._between[-1] = self._between[:, -1] = to_prototypes[index]
                if len(self._clusters) > self._settings.max_clusters:
                    to_prototypes = np.delete(to_prototypes, self._prune(), 1)
        return signal

    def clusters(self) -> list[list[int]]:
        return [list(cluster.members) for cluster in self._clusters]

    def _start(self, rows: np.ndarray, positions: Indices) -> None:
        between = distances(self._kind, rows, rows)
        medoid = between.sum(1).argmin()
        self._clusters = [Cluster(rows[medoid].copy(), {int(positions[medoid]): 0})]
        for index in np.delete(np.arange(len(rows)), medoid):
            self._join(self._clusters[0], int(positions[index]), between[medoid, index])

    def _join(self, cluster: Cluster, position: int, distance: float) -> None:
        members = cluster.members
        members[position] = distance
        if len(members) > self._settings.cluster_size:
            pick = {"evict_nearest": min, "evict_farthest": max}.get(self._settings.when_full)
            del members[pick(list(members)[1:], key=members.__getitem__) if pick else position]

    def _prune(self) -> int:
        """Of the two nearest prototypes, drop the one that is nearer to all the others. Returns its place."""
        apart = self._between + np.diag([np.inf] * len(self._between))
        dropped = min(divmod(int(apart.argmin()), len(apart)), key=self._between.sum(1).__getitem__)
        del self._clusters[dropped]
        self._between = np.delete(np.delete(self._between, dropped, 0), dropped, 1)
        return dropped
