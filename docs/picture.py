"""Draw the manual's pictures, after `make reference`: python docs/picture.py results"""

import io
import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from diffreplay.data.grids import class_grid, contact_sheet
from diffreplay.data.image_set import read_images, to_picture
from diffreplay.report.run import Run

DOCS = Path(__file__).parent
STRATEGIES = ("finetune", "generative_replay", "cl_rl_ts", "matched_replay", "real")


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


def draw_clothes(folder: Path) -> None:
    first, last = (read_images(folder / f"model{lesson}.parquet") for lesson in (1, 5))
    contact_sheet(last.first(dict.fromkeys(last.names, 8))).save(DOCS / "clothes.jpg", quality=85)
    then, now = (to_picture(class_grid(each, 6)) for each in (first, last))
    both = Image.new("RGB", (2 * then.width + 24, then.height), "white")
    both.paste(then)
    both.paste(now, (both.width - now.width, 0))
    both.save(DOCS / "remembered.jpg", quality=85)


draw_samples(Run(Path(sys.argv[1], "mnist")))
draw_clothes(Path(sys.argv[1], "clothes"))
