"""Draw the manual's pictures. After `make reference`, run `python docs/picture.py results`."""

import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from diffreplay.data.grids import contact_sheet
from diffreplay.data.image_files import read_images
from diffreplay.data.image_set import to_picture
from diffreplay.report.run import Run

DOCS = Path(__file__).parent
STRATEGIES = ("finetune", "generative_replay", "cl_rl_ts", "matched_replay", "real")


def draw_samples(run: Run) -> None:
    """Draw the last samples of some strategies side by side."""
    examples = run.table("examples").query("after_task == after_task.max() and kind == 'samples'")
    grids = examples.set_index("strategy")["png"]
    figure = Figure((8.5, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(ncols=len(STRATEGIES)), STRATEGIES, strict=True):
        axes.imshow(Image.open(io.BytesIO(grids[name])), cmap="gray")
        axes.set_title(name)
        axes.set_axis_off()
    in_colour = io.BytesIO()
    figure.savefig(in_colour, dpi=130)
    Image.open(in_colour).convert("L").save(DOCS / "samples.png", optimize=True)


def draw_clothes(folder: Path) -> None:
    """Draw all classes after the last lesson, and a strip with the first two samples of each."""
    last = read_images(folder / "model5.parquet")
    eight_of_each = last.first(dict.fromkeys(last.names, 8))
    contact_sheet(eight_of_each).save(DOCS / "clothes.jpg", quality=85)
    first_two_of_each = [last.pixels[last.indices_of(label)[:2]] for label in last.names]
    columns = [np.concatenate(list(pair), axis=1) for pair in first_two_of_each]
    to_picture(np.concatenate(columns, axis=2)).save(DOCS / "remembered.jpg", quality=85)


def main() -> None:
    results = Path(sys.argv[1])
    draw_samples(Run(results / "mnist"))
    draw_clothes(results / "clothes")


if __name__ == "__main__":
    main()
