# %% Run a small study: python examples/notebook.py [STEPS]
import sys

import matplotlib.pyplot as plt

from diffreplay.api import run

results = run(
    {
        "run": "notebook",
        "strategies": ["finetune", "experience_replay"],
        "data": {"tasks": [[0], [1], [2]]},
        "model": {"widths": [16, 32]},
        "train": {"steps": int(sys.argv[1]) if sys.argv[1:] else 200},
        "judge": {"steps": 100},
        "evaluation": {"samples_per_class": 20, "downstream_steps": 0},
    }
)

# %% What became of the first task?
first = results.metrics.query("metric == 'fd' and task == 1")
curves = first.pivot_table(index="after_task", columns="strategy", values="value")
curves.plot(marker="o", logy=True, xticks=curves.index, ylabel="fd of task 1")
plt.savefig("first_task.png")
print(curves)
