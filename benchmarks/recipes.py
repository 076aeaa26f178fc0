"""Train one model on all classes by each recipe, and score it on validation images beside its CPU time.

python -m benchmarks.recipes RECIPES.yaml FOLDER_OF_A_FINISHED_RUN

The run must have the small judge. The file maps names to settings, which are laid over the run's, which lends its data
and its judge. Results are appended to --out, and a recipe and seed that are there already are not trained again.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
import torch

from diffreplay.config.base import merged
from diffreplay.config.files import read_config_file
from diffreplay.config.loading import load_study
from diffreplay.config.metrics import BUILT_IN_MEASURES
from diffreplay.data.image_set import ImageSet, read_images
from diffreplay.evaluation.measuring import Measurer
from diffreplay.evaluation.observing import Observer
from diffreplay.hardware import claim_process
from diffreplay.learners.diffusion.sampling import generate
from diffreplay.stages import TrainTask
from diffreplay.training.resuming import Resumable
from diffreplay.training.tasks import train_task

LINE = "{recipe:24} order {order}  {seconds:4.0f} s  fd {fd:5.1f}  recall {recall:.2f}  accuracy {accuracy:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipes", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100])
    parser.add_argument("--out", type=Path, default=Path("results/bench_recipes.csv"))
    arguments = parser.parse_args()
    config, shared = read_config_file(arguments.run / "config.yaml"), arguments.run / "shared"
    hardware = claim_process(load_study(config).compute)
    scorers = {name: shared / f"{name}.safetensors" for name in ("judge", "classifier")}
    observer = Observer(argparse.Namespace(inception=None, dino=None, pretrained=None, **scorers), hardware)
    measure = Measurer({name: BUILT_IN_MEASURES[name] for name in ("fd", "recall", "accuracy")})

    def images_of(split: str) -> ImageSet:
        return read_images(*sorted(shared.glob(f"data/task*/{split}.parquet")))

    train, reference = images_of("train"), observer.observe(images_of("validation"))
    rows = pd.read_csv(arguments.out).to_dict("records") if arguments.out.exists() else []
    for name, changes in read_config_file(arguments.recipes).items():
        study = load_study(merged(config, changes))
        for seed in sorted(set(arguments.seeds) - {row["seed"] for row in rows if row["recipe"] == name}):
            started, settings = time.process_time(), TrainTask(model=study.model, train=study.train, seed=seed)
            model, _ = train_task(train, None, None, settings, hardware, Resumable())
            training = time.process_time() - started
            for order in (1, 2):
                started, sampler = time.process_time(), study.sampler.model_copy(update={"order": order})
                samples = generate(
                    model, dict.fromkeys(model.classes, study.evaluation.samples_per_class), sampler, seed
                )
                seconds = training + time.process_time() - started
                with torch.no_grad():
                    scores = measure(observer.observe(samples), reference)
                rows.append({"recipe": name, "seed": seed, "order": order, "seconds": seconds, **scores})
                print(LINE.format(**rows[-1]), flush=True)
            pd.DataFrame(rows).round(4).to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
