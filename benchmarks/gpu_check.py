"""`make gpu-check`: the GPU tests, a resume, the benchmarks, the thesis preset and Stable Diffusion, as JSON."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.workload import Workload
from diffreplay import WORKFLOW_ROOT
from diffreplay.config.base import merged
from diffreplay.config.reading import read_config_file
from diffreplay.core.files import write_text
from diffreplay.core.fingerprint import stage_script
from diffreplay.data.image_files import write_images
from diffreplay.models.hardware import Hardware

Check = Callable[[Path, float], Any]
"""A function of an empty folder and of the seconds that it may take. It returns its figures, or raises."""

_FILES_WITH_GPU_TESTS = ("tests/unit/training/test_tuned_path.py", "tests/unit/models/test_text_to_image.py")
# This is run in a process of its own, so that it can be stopped when its time is up.
_PRINT_FINAL_SCORES = """
from diffreplay.api import run

metrics = run({config!r}).metrics
final = metrics.query("strategy != 'real' and after_task == 2 and task.isna()")
print(final.set_index("metric")["value"].to_json())
"""


def gpu_tests(folder: Path, seconds: float) -> str:
    """Run the tests that need CUDA, and return pytest's summary."""
    output = _run(
        ["-m", "pytest", "--quiet", "--show-capture=no", "--tb=short", *_FILES_WITH_GPU_TESTS, "-k", "cuda"], seconds
    )
    return output.splitlines()[-1]


def kill_and_resume(folder: Path, seconds: float, device: str = "cuda", steps: int = 400) -> dict[str, float]:
    """Kill a training stage as soon as it has saved its state, and see that it goes on from there."""
    deadline = time.monotonic() + seconds
    write_images(folder / "images.parquet", Workload.of("default", Hardware()).images())
    settings = json.dumps({"train": {"steps": steps}, "compute": {"device": device}})
    command: list[str | Path] = [stage_script("train_task"), "--settings", settings]
    command += ["--images", folder / "images.parquet"]
    command += ["--model", folder / "model.safetensors"]
    command += ["--history", folder / "history.parquet"]
    with subprocess.Popen([sys.executable, *command, "--execution", "{save_every_seconds: 0}"]) as first:
        while not (folder / "model.resume").exists() and first.poll() is None and time.monotonic() < deadline:
            time.sleep(0.01)
        first.kill()
    _run(command, deadline - time.monotonic())
    record = json.loads((folder / "model.json").read_bytes())
    if not record["resumed_at"]:
        raise RuntimeError("it started afresh")
    return {name: record[name] for name in ("resumed_at", "seconds", "device", "precision")}


def benchmark(folder: Path, seconds: float) -> Any:
    """Run the speed benchmark on the default network."""
    _run(["-m", "benchmarks.speed", "--networks", "default", "--rounds", "2", "--out", folder / "bench.json"], seconds)
    return json.loads((folder / "bench.json").read_bytes())


def thesis_preset(folder: Path, seconds: float) -> dict[str, float]:
    """Run the preset briefly on the digits that need no download, with one strategy that goes through every stage."""
    short = {
        "strategies": ["cl_rl_ts"],
        "data": {"source": "mnist_5k", "tasks": [[0, 1], [2, 3]]},
        "train": {"steps": 100},
        "replay": {"generated_per_class": 100},
        "ddpo": {"epochs": 2},
        "judge": {"steps": 300},
        "evaluation": {"samples_per_class": 100, "extra_metrics": []},
    }
    config = merged(read_config_file(WORKFLOW_ROOT / "workflow/presets/thesis.yaml"), short)
    output = _run(["-c", _PRINT_FINAL_SCORES.format(config=config)], seconds, folder)
    return json.loads(output.splitlines()[-1])


def text_to_image(folder: Path, seconds: float, steps: int = 60) -> dict[str, Any]:
    """Give Stable Diffusion 1.5 two lessons, and see that the stock pipeline draws the first class as we do.

    If the published weights cannot be had, random ones of the same size stand in for them.
    """
    output = _run(["-m", "benchmarks.full_size_lessons", "--steps", str(steps), "--out", folder], seconds)
    return json.loads(output.splitlines()[-1])


def dreambooth(folder: Path, seconds: float, options: Sequence[str] = ()) -> Any:
    """Time a lesson's training beside diffusers' DreamBooth loop."""
    paths: list[str | Path] = ["--base", folder / "base", "--out", folder / "figures.json"]
    _run(["-m", "benchmarks.dreambooth", *paths, *options], seconds)
    return json.loads((folder / "figures.json").read_bytes())


# Each has its limit in seconds. That of text_to_image leaves time for a download.
CHECKS: dict[str, tuple[Check, float]] = {
    "tests": (gpu_tests, 130),
    "resume": (kill_and_resume, 60),
    "benchmark": (benchmark, 170),
    "thesis": (thesis_preset, 400),
    "dreambooth": (dreambooth, 120),
    "dreambooth_with_cuda_graphs": (partial(dreambooth, options=["--cuda-graphs"]), 120),
    "text_to_image": (text_to_image, 900),
}


def run_checks(checks: Mapping[str, tuple[Check, float]], out: Path, facts: Mapping[str, object]) -> bool:
    """Run the checks, write their results and the `facts` to `out`, and say whether all passed.

    A failure does not stop the rest, and time that a check leaves goes to the next.
    """
    results = {}
    deadline = time.monotonic()
    for name, (check, seconds) in checks.items():
        started = time.monotonic()
        deadline += seconds
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = {"passed": True, "figures": check(Path(folder), deadline - started)}
            except RuntimeError as error:
                outcome = {"passed": False, "error": str(error)}
        results[name] = outcome | {"seconds": time.monotonic() - started}
        print(f"{name}: {'passed' if outcome['passed'] else outcome['error']}", flush=True)
        write_text(out, json.dumps({**facts, "checks": results}, indent=2))
    return all(result["passed"] for result in results.values())


def _run(arguments: list[str | Path], seconds: float, folder: Path = WORKFLOW_ROOT) -> str:
    """Run Python and return its output. When the time is up, all processes that it started are killed."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, start_new_session=True, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except BaseException as stop:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(stop, subprocess.TimeoutExpired):
                raise RuntimeError(f"it timed out, after: {process.communicate()[1][-2000:]}") from None
            raise
    if process.returncode:
        raise RuntimeError(f"{output[-2000:]}{errors[-2000:]}")
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/gpu_check.json"))
    parser.add_argument("checks", nargs="*", help=f"default: {' '.join(CHECKS)}")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA GPU here, so nothing was checked.")
    facts = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__}
    if not run_checks({name: CHECKS[name] for name in arguments.checks or CHECKS}, arguments.out, facts):
        sys.exit(1)


if __name__ == "__main__":
    main()
