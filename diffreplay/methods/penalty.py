"""A user's function as a term in the training loss."""

from collections.abc import Mapping

from torch import Tensor

from diffreplay.learner import TrainingStep
from diffreplay.plugins import Plugin
from diffreplay.training.method import Method


class Penalty(Method):
    def __init__(self, function: Mapping[str, str]) -> None:
        self._function = Plugin("loss term", function["use"])

    def loss(self, step: TrainingStep) -> Tensor:
        return self._function.numbers(self._function(step), ())
