"""Time and peak memory of each stage at ten times the images, the samples and the tasks: python -m benchmarks.scale"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from diffreplay.data.image_set import ImageSet, write_images

# Classes, images a class, and samples a class.
SIZES = {"base": (4, 500, 40), "images x10": (4, 5000, 40), "samples x10": (4, 500, 400), "tasks x10": (40, 500, 40)}


def measure(folder: Path, classes: int, images: int, samples: int) -> pd.DataFrame:
    pixels = np.random.default_rng(0).integers(256, size=(classes * images, 1, 28, 28), dtype=np.uint8)
    names = {label: str(label) for label in range(classes)}
    write_images(folder / "data.parquet", ImageSet(pixels, np.arange(len(pixels)) % classes, names))
    config: dict[str, Any] = {
        "strategies": ["cl_rl_ts"],
        "data": {"source": "parquet", "path": "data.parquet", "image_size": 28, "channels": 1},
        "model": {"widths": [8, 16], "norm_groups": 4},
        "sampler": {"steps": 4},
        "train": {"steps": 20},
        "judge": {"steps": 20},
        "classifier": {"epochs": 1},
        "replay": {"generated_per_class": samples},
        "ddpo": {"epochs": 1, "batches_per_epoch": samples // 20},
        "evaluation": {"samples_per_class": samples},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    command = [str(Path(sys.executable).with_name("diffreplay")), "run", "--until", "aggregate"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    costs = pd.read_parquet(folder / "results/default/costs.parquet")
    return costs.groupby("stage")[["seconds", "peak_memory_mb"]].max()


def main() -> None:
    columns = {}
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            worst = measure(Path(folder), *size)
        columns[name] = worst.apply(lambda row: f"{row['seconds']:.1f} s, {row['peak_memory_mb']:.0f} MB", axis=1)
    print("The slowest and the largest job of each stage", pd.DataFrame(columns).to_string(), sep="\n")


if __name__ == "__main__":
    main()
