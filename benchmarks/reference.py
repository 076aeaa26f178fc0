"""Run the reference study, and put its results in results/reference: `make reference`.

It reads CIFAR-10 as parquet from cifar10/, and photographs from the folders train and test of clothing, cifar100
and flowers.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

REFERENCE = Path("results/reference")
# Each study's config files are under workflow/.
STUDIES = {
    "mnist": ("presets/mnist", "studies/tuned", "studies/first_ddpo", "studies/mnist"),
    "mnist_additions": ("presets/mnist", "studies/mnist_additions"),
    "fashion_mnist": ("presets/fashion_mnist", "studies/tuned", "studies/first_ddpo", "studies/fashion_mnist"),
    "ten_tasks": ("presets/mnist", "studies/ten_tasks"),
    "equal_time": ("presets/mnist", "studies/equal_time"),
    "equal_time_fashion": ("presets/fashion_mnist", "studies/equal_time_fashion"),
    "equal_time_ten_tasks": (
        "presets/mnist",
        "studies/ten_tasks",
        "studies/equal_time",
        "studies/equal_time_ten_tasks",
    ),
    "thesis_small": ("presets/thesis_small", "studies/thesis_strength"),
    "thesis_small_fashion": ("presets/thesis_small", "studies/thesis_fashion"),
    "cifar10": ("studies/cifar10",),
    "streams": ("presets/rivals", "studies/streams"),
}


class Benchmark(NamedTuple):
    """A part of the reference that is a script of this folder."""

    command: str
    scores: str
    """The file of scores that the command writes."""


BENCHMARKS = {
    "memories": Benchmark("memories results/streams --out results/memories.csv", "results/memories.csv"),
    "recognising": Benchmark("recognising clothing --out results/recognising.csv", "results/recognising.csv"),
    "classifying": Benchmark(
        "classifying clothing --others cifar100 flowers --out results/classifying.csv", "results/classifying.csv"
    ),
    "commands": Benchmark("commands --out results/commands.csv", "results/commands.csv"),
    "rewards": Benchmark("rewards --out results/rewards", "results/rewards/curves.csv"),
    "small_text_to_image": Benchmark("small_text_to_image --out results/small", "results/small/scores.csv"),
    "twenty_lessons": Benchmark("twenty_lessons --out results/twenty_lessons.csv", "results/twenty_lessons.csv"),
    "clothes": Benchmark("photographs clothing --out results/clothes", "results/clothes/scores5.csv"),
}


def config_files(study: str) -> list[str]:
    return [f"workflow/{name}.yaml" for name in STUDIES[study]]


def run_study(name: str, cores: str) -> None:
    # Finished jobs are kept. Gathering them again makes the run name this commit.
    options = ["--cores", cores, "--forcerun", "aggregate", "--configfile", *config_files(name)]
    subprocess.run([sys.executable, "-m", "snakemake", *options], check=True)
    (REFERENCE / name).mkdir(parents=True, exist_ok=True)
    for file in ("config.yaml", "metrics.parquet", "provenance.json"):
        shutil.copyfile(Path("results", name, file), REFERENCE / name / file)


def run_benchmark(name: str) -> None:
    benchmark = BENCHMARKS[name]
    script, *arguments = benchmark.command.split()
    subprocess.run([sys.executable, "-m", f"benchmarks.{script}", *arguments], check=True)
    shutil.copyfile(benchmark.scores, REFERENCE / f"{name}.csv")


def main() -> None:
    all_parts = [*STUDIES, *BENCHMARKS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(all_parts)}")
    parser.add_argument("--cores", default="all")
    arguments = parser.parse_args()
    for part in arguments.parts or all_parts:
        if part in STUDIES:
            run_study(part, arguments.cores)
        else:
            run_benchmark(part)


if __name__ == "__main__":
    main()
