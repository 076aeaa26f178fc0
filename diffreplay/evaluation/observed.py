"""Images, with what the scoring networks make of each."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from diffreplay.data.image_set import ImageSet
from diffreplay.data.pixel_store import rows_of


@dataclass(frozen=True)
class Observed(ImageSet):
    columns: Mapping[str, Tensor]
    """`label` if a class was asked for, the `judge`'s and the `classifier`'s guess, and features for each distance."""
    is_guessed: bool = False
    """Whether `labels` are the judge's guesses, as no class was asked for."""
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (a device is immutable)
    """Where a metric may do heavy work."""

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def with_columns(self, **more: Tensor) -> "Observed":
        return replace(self, columns={**self.columns, **more})

    def of_classes(self, labels: Collection[int]) -> "Observed":
        rows = np.flatnonzero(np.isin(self.labels, list(labels)))
        names = {label: name for label, name in self.names.items() if label in labels}
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, pixels=rows_of(self.pixels, rows), labels=self.labels[rows], names=names, columns=columns)
