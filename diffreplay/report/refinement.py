"""The section "Refinement": what each reward gained and cost, and the plots of each epoch."""

import pandas as pd

from diffreplay.report.charts import WHOLE_NUMBERS, Chart, lines, plain
from diffreplay.report.run import Run
from diffreplay.report.verdict import printed_mean

# More lines than this could not be told apart.
MOST_POINTS = 20
# The columns of ddpo.parquet that all strategies are plotted together in, and the titles of those plots.
_COMMON_PLOTS = {
    "anchor_kl": "KL from the start",
    "kl": "KL within an epoch",
    "clip_fraction": "share clipped",
    "loss": "loss",
}
# A task's epochs fill this much of the stretch from its number to the next.
_WIDTH_OF_A_TASK = 0.9
# The reward `classifier` is a probability, and from this mean on it has next to nothing left to give.
SATURATED = 0.95
# A reward has risen if it gains so many of its own standard deviations.
LEAST_GAIN = 0.25
# The pictures have paid if their distance from real ones has grown by this share, or their accuracy has lost so much.
LEAST_GROWTH_IN_DISTANCE = 0.1
LEAST_LOSS_OF_ACCURACY = 0.03


class Refinement:
    """The strategies of a run that refine their models, the points of their sweeps, and the epochs of both."""

    def __init__(self, run: Run) -> None:
        self._scores = run.scores
        self._study = run.study
        epochs = run.table("ddpo")
        refined = set(epochs["strategy"])
        self.strategies = [name for name in run.scores.ranked if name in refined]
        refined_points = [name for name in run.scores.points if name in refined]
        self.points = run.scores.best_first(run.scores.distance, refined_points)
        self.plotted_points = self.points[:MOST_POINTS]
        self._epochs = epochs[epochs["strategy"].isin([*self.strategies, *self.plotted_points])]

    def has_reward(self, reward: str) -> bool:
        return any(self._study.strategy(name).reward == reward for name in self.strategies)

    @property
    def is_clipped(self) -> bool:
        return bool(self._epochs["clip_fraction"].notna().any())

    def charts(self) -> dict[str, Chart]:
        """Make each plot that has anything to show, under the name of its file."""
        charts = {}
        strategies = self._epochs["strategy"].map(self._scores.strategy_of)
        for strategy, epochs in self._epochs.groupby(strategies):
            if epochs["reward"].notna().any():
                charts[f"ddpo_reward_{strategy}"] = self._chart(epochs, "reward", f"reward of {strategy}")
        for column, title in _COMMON_PLOTS.items():
            if self._epochs[column].abs().max() > 0:
                charts[f"ddpo_{column}"] = self._chart(self._epochs, column, title)
        return charts

    def findings(self, strategy: str) -> str:
        """Say how far a strategy's reward rose, and what the pictures paid for that."""
        epochs = self._epochs[self._epochs["strategy"] == strategy].dropna(subset="reward")
        if epochs.empty:
            return "Its refiner records no reward."
        last_epochs = epochs.groupby(["seed", "task"])["epoch"].transform("max")
        fifth = (last_epochs // 5).clip(lower=1)
        # A quick refiner has made most of its gain within a few epochs, so only the first shows where it began.
        first = epochs[epochs["epoch"] == 1]
        start = first["reward"].mean()
        end = epochs["reward"][epochs["epoch"] > last_epochs - fifth].mean()
        change = f"Its reward went from {start:.3g} to {end:.3g}, as a mean over tasks and seeds."
        if self._study.strategy(strategy).reward == "classifier" and start >= SATURATED:
            return f"{change} That was already at its best, so refinement had nothing to gain."
        if not end - start > LEAST_GAIN * first["reward_std"].fillna(0).mean():
            return f"{change} It hardly rose, beside its spread."
        return f"{change} {self._price(strategy)}"

    def _price(self, strategy: str) -> str:
        unrefined = {"refinement", "refiner", "reward", "anchored", "base", "settings"}
        parts = self._study.strategy(strategy).model_dump(exclude=unrefined)
        for name in self._scores.ranked:
            other = self._study.strategy(name)
            if other.refinement == "none" and other.model_dump(exclude=unrefined) == parts:
                return self._beside(strategy, name)
        return "To see what the pictures paid for the gain, add the same strategy without refinement to the study."

    def _beside(self, strategy: str, unrefined: str) -> str:
        scores = self._scores
        distances = scores.means(scores.distance)
        accuracies = scores.means("accuracy")
        is_further = distances[strategy] > (1 + LEAST_GROWTH_IN_DISTANCE) * distances[unrefined]
        is_less_accurate = accuracies[strategy] < accuracies[unrefined] - LEAST_LOSS_OF_ACCURACY
        finding = "The pictures paid for the gain" if is_further or is_less_accurate else "The scores show no price"
        figures = []
        for metric in (scores.distance, "accuracy"):
            own, theirs = (printed_mean(scores, metric, name) for name in (strategy, unrefined))
            figures.append(f"its {metric} is {own} against {theirs}")
        return f"{finding}: beside {unrefined}, {' and '.join(figures)}."

    def _chart(self, epochs: pd.DataFrame, column: str, title: str) -> Chart:
        rows = epochs.assign(line=epochs["strategy"], part=epochs["task"], value=epochs[column]).dropna(subset="value")
        # A sweep's point shows while its strategy is picked.
        rows["strategy"] = rows["line"].map(self._scores.strategy_of)
        epoch_count = rows.groupby("line")["epoch"].transform("max")
        rows["x"] = rows["task"] + _WIDTH_OF_A_TASK * (rows["epoch"] - 1) / epoch_count
        return lines(
            rows, {"title": "task, and the epochs of its refinement", "axis": WHOLE_NUMBERS}, plain(title), dots=False
        )
