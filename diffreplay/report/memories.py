"""The tables and plots of a stream's memories and growing learners: the studies of Ye and Bors's appendix."""

from pathlib import Path

import pandas as pd
from natsort import natsorted

from diffreplay.report.cells import Cell, Column, Table, by_strategy, summary
from diffreplay.report.charts import Chart, lines, plain
from diffreplay.report.names import is_swept
from diffreplay.report.run import Run

# The columns of memories.parquet that can be plotted, and the titles of their plots.
_PLOT_TITLES = {
    "stored": "images stored",
    "clusters": "clusters",
    "signal": "expansion signal",
    "seconds": "seconds spent",
}
# Of a long stream, a plot shows every n-th batch, so that a line has about this many points at most.
MOST_POINTS = 150
_TRIAL_DECIMALS = {"clusters": 0, "stored": 0, "seconds": 2, "mismatch": 4}
_HINTS = {
    "clusters": "How many it has at the end.",
    "stored": "Images in it at the end. Fewer is cheaper.",
    "seconds": "To pass the stream through it. Fewer is cheaper.",
    "mismatch": "The energy distance between the memory and up to 200 validation images. Lower is better.",
    "choice": "Where the config leaves λ null, the one of least mismatch is used.",
}


class Memories:
    """The memories that a stream's strategies used, and the learners that grew."""

    def __init__(self, run: Run) -> None:
        traces = run.table("memories")
        self._trials = run.table("trials")
        self._held = run.table("held") if run.has_table("held") else pd.DataFrame()
        self._growth = run.table("growth") if run.has_table("growth") else pd.DataFrame()

        used = _memory_of_each_strategy(run)
        self.by_strategy = {strategy: memory for strategy, memory in used.items() if memory != "none"}
        """The name of each strategy's memory, if it has one."""
        self.names = list(dict.fromkeys(self.by_strategy.values()))

        self._traces = traces[traces["memory"].isin(used.values())]
        first_seeds = self._traces.groupby("memory")["seed"].transform("first")
        self._first_seed_traces = self._traces[self._traces["seed"] == first_seeds]
        self._task_starts = {seed: _task_starts(rows) for seed, rows in self._traces.groupby("seed")}

        self.clustered: list[str] = list(self._first_seed_traces.dropna(subset="signal")["memory"].unique())
        """The memories that are DCM's."""
        grown = set(self._growth.get("strategy", ()))
        self.growing = [name for name in run.scores.names if name in grown]
        """The strategies whose learners add components."""

    def users_of(self, memory: str) -> list[str]:
        return [strategy for strategy, used in self.by_strategy.items() if used == memory]

    def growth_chart(self, strategy: str) -> Chart:
        """Plot a learner's number of components along the stream, for its first seed."""
        steps = self._growth[self._growth["strategy"] == strategy]
        seed = steps["seed"].iloc[0]
        steps = steps[steps["seed"] == seed]
        rows = pd.DataFrame(
            {"strategy": strategy, "line": strategy, "x": steps["images"], "value": steps["components"]}
        )
        return self._along_the_stream(rows, f"components added to {strategy}", seed)

    def trace_chart(self, column: str, memories: list[str]) -> Chart:
        """Plot a column of memories.parquet along the stream, for the first seed of each of these memories."""
        traces = self._first_seed_traces
        traces = traces[traces["memory"].isin(memories)].dropna(subset=column)
        stride = 1 + len(traces) // (MOST_POINTS * len(memories))
        shown = traces[traces.groupby("memory").cumcount() % stride == 0]
        # Each strategy has its memory's line, so that it keeps its own look and is hidden as elsewhere.
        users = pd.DataFrame(self.by_strategy.items(), columns=["strategy", "memory"])
        rows = shown.merge(users, on="memory").assign(line=lambda rows: rows["strategy"])
        rows = rows.assign(x=rows["images"], value=rows[column])
        return self._along_the_stream(rows, _PLOT_TITLES[column], traces["seed"].iloc[0])

    def _along_the_stream(self, rows: pd.DataFrame, title: str, seed: int) -> Chart:
        return lines(rows, {"title": "images so far"}, plain(title), marks=self._task_starts[seed], dots=False)

    def overview(self) -> Table:
        """Make the table of each memory's size and time."""
        traces = self._traces.rename(columns={"memory": "strategy"}).groupby(["strategy", "seed"])
        columns = {
            "images at the end": Column(traces["stored"].last(), 0, _HINTS["stored"]),
            "images at most": Column(traces["stored"].max(), 0, "At its fullest. Fewer is cheaper."),
            "clusters at the end": Column(traces["clusters"].last(), 0, _HINTS["clusters"]),
            "seconds": Column(traces["seconds"].last(), 2, _HINTS["seconds"]),
            "images that arrived": Column(traces["images"].last(), 0, "The length of the stream."),
        }
        return by_strategy(self.names, columns, row_kind="memory")

    def by_class(self) -> Table:
        """Make the table of how many images of each class each memory holds in the end, for its first seed."""
        in_use = self._held[self._held["memory"].isin(self.names)]
        counts = in_use.pivot(index="class", columns="memory", values="images").fillna(0)
        rows = {name: [Cell(f"{count:.0f}", count) for count in own] for name, own in counts.iterrows()}
        hints = dict.fromkeys(counts.columns, "Images of the class that it holds in the end.")
        return Table("", list(counts.columns), {str(name): rows[name] for name in natsorted(rows)}, hints, "class")

    @property
    def has_counts_by_class(self) -> bool:
        return not self._held.empty

    def trial_tables(self) -> list[Table]:
        """Make two tables for each of DCM's distances: its memory at each lambda, and then at each pi."""
        if self._trials.empty:
            return []
        unswept_trials = self._trials[~self._trials["study"].map(is_swept)]
        tables = []
        for (study, varied, memory), trials in unswept_trials.groupby(["study", "varied", "memory"], sort=False):
            tables.append(_trial_table(memory + study.removeprefix("study"), varied, trials))
        return tables


def _memory_of_each_strategy(run: Run) -> dict[str, str]:
    filling_jobs = run.table("costs").query("stage == 'fill_memory'")
    # A memory that only sets another's budget is filled before that one.
    last_jobs = filling_jobs.groupby("strategy")["job"].last()
    return {name: Path(last_jobs[name]).name for name in run.scores.names}


def _task_starts(traces: pd.DataFrame) -> list[int]:
    """Find how many images had arrived when each later task first made up most of a batch."""
    # All memories of a seed see the same stream, so any one will do.
    trace = traces[traces["memory"] == traces["memory"].iloc[0]]
    latest_task = trace["task"].round().cummax()
    return list(trace["images"][latest_task.diff() > 0])


def _trial_table(memory: str, varied: str, trials: pd.DataFrame) -> Table:
    symbol = "λ" if varied == "threshold" else "π"
    rows = {}
    for value, seeds in trials.groupby(varied):
        cells = [summary(seeds[column], decimals) for column, decimals in _TRIAL_DECIMALS.items()]
        choice = "least mismatch" if seeds["picked"].any() else ""
        rows[f"{symbol} = {value}"] = [*cells, Cell(choice)]
    return Table(f"{memory} by {symbol}", [*_TRIAL_DECIMALS, "choice"], rows, _HINTS, "trial")
