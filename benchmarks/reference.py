"""Run the reference study, and put its results in results/reference: `make reference`.

It reads CIFAR-10 as parquet from cifar10/, and photographs from clothing/train and clothing/test.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

REFERENCE = Path("results/reference")
STUDIES = {
    "mnist": ("presets/mnist", "studies/tuned", "studies/mnist"),
    "fashion_mnist": ("presets/fashion_mnist", "studies/tuned", "studies/fashion_mnist"),
    "ten_tasks": ("presets/mnist", "studies/ten_tasks"),
    "cifar10": ("studies/cifar10",),
    "streams": ("presets/rivals", "studies/streams"),
}
BENCHMARKS = {
    "memories": "memories results/streams --out results/memories.csv",
    "recognising": "recognising clothing --out results/recognising.csv",
    "classifying": "classifying clothing/test --out results/classifying.csv",
    "clothes": "photographs clothing --steps 4000 --out results/clothes",
}


def config_files(study: str) -> list[str]:
    return [f"workflow/{name}.yaml" for name in STUDIES[study]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(STUDIES | BENCHMARKS)}")
    parser.add_argument("--cores", default="all")
    arguments = parser.parse_args()
    for part in arguments.parts or STUDIES | BENCHMARKS:
        if part in STUDIES:
            # Finished jobs are kept. Gathering them again makes the run name this commit.
            options = ["--cores", arguments.cores, "--forcerun", "aggregate", "--configfile", *config_files(part)]
            subprocess.run([sys.executable, "-m", "snakemake", *options], check=True)
            (REFERENCE / part).mkdir(parents=True, exist_ok=True)
            for name in ("config.yaml", "metrics.parquet", "provenance.json"):
                shutil.copyfile(Path("results", part, name), REFERENCE / part / name)
        else:
            subprocess.run([sys.executable, "-m", *f"benchmarks.{BENCHMARKS[part]}".split()], check=True)
            scores = "results/clothes/scores5.csv" if part == "clothes" else f"results/{part}.csv"
            shutil.copyfile(scores, REFERENCE / f"{part}.csv")


if __name__ == "__main__":
    main()
