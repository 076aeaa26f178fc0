"""The figures of each step of a training loop."""

from collections.abc import Sequence

import pyarrow as pa
import torch
from torch import Tensor

from diffreplay.errors import DiffreplayError


class History:
    """Kept on the device, so that recording a step does not wait for it to finish."""

    def __init__(self, unit: str, total: int, columns: Sequence[str], device: torch.device, advice: str) -> None:
        self.unit, self.total, self.columns, self._advice = unit, total, columns, advice
        self.values = torch.zeros(total, len(columns), device=device)

    def record(self, step: int, **figures: Tensor) -> None:
        self.values[step] = torch.stack([figures[column].detach().float() for column in self.columns])

    def row(self, step: int) -> dict[str, float]:
        return dict(zip(self.columns, self.values[step].tolist(), strict=True))

    def require_finite(self) -> None:
        for step, column in (~self.values.isfinite()).nonzero()[:1].tolist():
            raise DiffreplayError(
                f"The {self.columns[column].replace('_', ' ')} became {self.values[step, column].item()} "
                f"at {self.unit} {step + 1} of {self.total}: training has diverged. {self._advice}"
            )

    def table(self) -> pa.Table:
        columns = dict(zip(self.columns, self.values.T.numpy(force=True), strict=True))
        return pa.table({self.unit: range(1, self.total + 1), **columns})
