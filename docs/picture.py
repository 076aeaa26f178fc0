"""Draw the README's picture from a run of the MNIST study: python docs/picture.py results/mnist"""

import io
import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from diffreplay.report.run import Run

STRATEGIES = ("finetune", "generative_replay", "distillation", "faithful_replay", "real")

examples = Run(Path(sys.argv[1])).table("examples").query("after_task == after_task.max() and kind == 'samples'")
grids = examples.set_index("strategy")["png"]
figure = Figure((8.5, 3.4), layout="constrained")
for axes, name in zip(figure.subplots(ncols=len(STRATEGIES)), STRATEGIES, strict=True):
    axes.imshow(Image.open(io.BytesIO(grids[name])), cmap="gray")
    axes.set_title(name)
    axes.set_axis_off()
figure.savefig(drawn := io.BytesIO(), dpi=130)
Image.open(drawn).convert("L").save(Path(__file__).with_name("samples.png"), optimize=True)
