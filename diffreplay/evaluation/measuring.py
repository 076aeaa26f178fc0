"""Calling metrics, the built-in ones and a user's alike."""

from collections.abc import Mapping

from diffreplay.config.metrics import Measure, Scope
from diffreplay.evaluation.observed import Observed
from diffreplay.plugins import Plugin


class Measurer:
    def __init__(self, measures: Mapping[str, Measure]) -> None:
        self._measures = measures
        self._functions = {
            name: Plugin("metric", each.function.use, each.function.options) for name, each in measures.items()
        }

    def without_costly(self) -> "Measurer":
        """Those that are given for each task, and for no class."""
        kept = {name: each for name, each in self._measures.items() if "task" in each.scopes}
        return Measurer({name: each.model_copy(update={"scopes": ("task", "pooled")}) for name, each in kept.items()})

    def __call__(self, samples: Observed, real: Observed, scope: Scope = "pooled") -> dict[str, float]:
        """Every metric that is defined for these samples, which are of a class, of a task, or of all pooled."""
        return {
            name: self._value(self._functions[name], samples, real)
            for name, measure in self._measures.items()
            if scope in measure.scopes
            and len(samples) >= measure.fewest
            and all(column in samples.columns for column in measure.needs)
        }

    @staticmethod
    def _value(function: Plugin, samples: Observed, real: Observed) -> float:
        # Copies, so that one metric cannot change what the next one sees.
        value = function(*(each.of_classes(set(each.labels.tolist())) for each in (samples, real)))
        function.numbers(value, ())
        return float(value)
