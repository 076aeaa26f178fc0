"""The tables and plots of a stream's memories: the studies of Ye and Bors's appendix."""

import pandas as pd
from matplotlib.figure import Figure

from diffreplay.config.sweeps import MARK
from diffreplay.report.cells import Cell, Column, Table, by_strategy, summary
from diffreplay.report.plotting import add_legend, plot, styles_of
from diffreplay.report.run import Run

TRACES = {"stored": "images stored", "clusters": "clusters", "signal": "expansion signal", "seconds": "seconds spent"}


class Memories:
    def __init__(self, run: Run) -> None:
        traces, self._trials = run.table("memories"), run.table("trials")
        self._traces = traces[(traces["kind"] != "none") & ~traces["memory"].str.contains(MARK)]
        self._first_seed = self._traces[self._traces["seed"] == run.study.all_seeds[0]]
        self.names: list[str] = list(self._first_seed["memory"].unique())
        self.clustered: list[str] = list(self._first_seed.dropna(subset="signal")["memory"].unique())
        self._styles = styles_of(self.names)

    def overview(self) -> Table:
        traces = self._traces.rename(columns={"memory": "strategy"}).groupby(["strategy", "seed"])
        columns = {
            "images at the end": Column(traces["stored"].last(), 0),
            "images at most": Column(traces["stored"].max(), 0),
            "clusters at the end": Column(traces["clusters"].last(), 0),
            "seconds": Column(traces["seconds"].last(), 2),
            "images that arrived": Column(traces["images"].last(), 0),
        }
        return by_strategy(self._traces["memory"].unique(), columns)

    def along_the_stream(self, column: str, names: list[str]) -> Figure:
        with plot() as (figure, axes):
            for name in names:
                trace = self._first_seed[self._first_seed["memory"] == name]
                axes.plot(trace["images"], trace[column], markevery=0.2, markersize=4, **self._styles[name])
            for images in _changes(trace):
                axes.axvline(images, color="#999999", linewidth=0.8, zorder=1)
            axes.grid(False, axis="x")
            axes.set(xlabel="images so far", title=TRACES[column])
        add_legend(figure)
        return figure

    def trials(self) -> list[Table]:
        """For each of DCM's two distances, its memory at each lambda, and then at each pi."""
        if self._trials.empty:
            return []
        trials = self._trials[~self._trials["study"].str.contains(MARK)]
        return [
            _trial_table(f"{memory}{study.removeprefix('study')}", varied, rows)
            for (study, varied, memory), rows in trials.groupby(["study", "varied", "memory"], sort=False)
        ]


def _trial_table(memory: str, varied: str, trials: pd.DataFrame) -> Table:
    symbol = "λ" if varied == "threshold" else "π"
    decimals = {"clusters": 0, "stored": 0, "seconds": 2, "mismatch": 4}
    rows = {}
    for value, seeds in trials.groupby(varied):
        picked = Cell("picked" * bool(seeds["picked"].any()))
        rows[f"{symbol} = {value}"] = [*(summary(seeds[name], places) for name, places in decimals.items()), picked]
    return Table(f"{memory} by {symbol}", [*decimals, ""], rows)


def _changes(trace: pd.DataFrame) -> pd.Series:
    """How many images had arrived when each later task first made up most of a batch."""
    return trace["images"][trace["task"].round().cummax().diff() > 0]
