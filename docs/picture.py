"""Draw the manual's pictures, given a run of the MNIST study: python docs/picture.py results/mnist"""

import io
import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from diffreplay.report.charts import style_of
from diffreplay.report.run import Run

DOCS = Path(__file__).parent
STRATEGIES = ("finetune", "generative_replay", "cl_rl_ts", "faithful_replay", "real")


def draw_samples(run: Run) -> None:
    examples = run.table("examples").query("after_task == after_task.max() and kind == 'samples'")
    grids = examples.set_index("strategy")["png"]
    figure = Figure((8.5, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(ncols=len(STRATEGIES)), STRATEGIES, strict=True):
        axes.imshow(Image.open(io.BytesIO(grids[name])), cmap="gray")
        axes.set_title(name)
        axes.set_axis_off()
    figure.savefig(drawn := io.BytesIO(), dpi=130)
    Image.open(drawn).convert("L").save(DOCS / "samples.png", optimize=True)


def draw_first_task(run: Run) -> None:
    """A line for each strategy's mean, and a dot for each seed."""
    figure = Figure((8.5, 2.8), layout="constrained")
    for axes, metric in zip(figure.subplots(ncols=2), ("fd", "recall"), strict=True):
        scores = run.scores.per_task(metric).query("task == 1 and strategy != 'real'")
        for name, rows in scores.groupby("strategy"):
            colour = style_of(str(name)).colour
            axes.plot(rows.groupby("after_task")["value"].mean(), "o-", color=colour, markersize=5, label=name)
            axes.scatter(rows["after_task"], rows["value"], 6, colour, alpha=0.5)
        axes.set(xlabel="after task", ylabel=f"{metric} of task 1", xticks=scores["after_task"].unique(), ylim=0)
    axes.legend()
    figure.savefig(DOCS / "first_task.png", dpi=110)


draw_samples(Run(Path(sys.argv[1])))
draw_first_task(Run(DOCS.parent / "results/reference/ten_tasks"))
