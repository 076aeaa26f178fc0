"""Images, with what the scoring networks make of each."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from diffreplay.data.image_set import ImageSet


@dataclass(frozen=True)
class Observed(ImageSet):
    columns: Mapping[str, Tensor]
    """`label` if a class was asked for, the `judge`'s and the `classifier`'s guess, and features for each distance."""

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def with_columns(self, **more: Tensor) -> "Observed":
        return replace(self, columns={**self.columns, **more})

    def of_classes(self, labels: Collection[int]) -> "Observed":
        rows = np.flatnonzero(np.isin(self.labels, list(labels)))
        names = {label: name for label, name in self.names.items() if label in labels}
        return Observed(self.pixels[rows], self.labels[rows], names, {k: v[rows] for k, v in self.columns.items()})
