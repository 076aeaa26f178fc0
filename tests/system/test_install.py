"""The package as pip installs it, in a new environment outside the checkout."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from project import ROOT, SMOKE
from teaching import write_config, write_lesson

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def environment():
    # Not tmp_path, which pytest keeps: an environment with torch takes gigabytes.
    with tempfile.TemporaryDirectory(suffix=" with a space") as name:
        subprocess.run([sys.executable, "-m", "venv", name], check=True)
        yield Path(name)


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def command(request, environment):
    pip = [environment / "bin/python", "-m", "pip"]
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", environment, ROOT], check=True)
        (source,) = environment.glob("*.whl")
    subprocess.run([*pip, "install", source], check=True)
    yield environment / "bin/diffreplay"
    subprocess.run([*pip, "uninstall", "--yes", "diffreplay"], check=True)


def test_it_runs_a_study(command, in_tmp, own_warm_server):
    study = in_tmp / "my study"
    subprocess.run([command, "init", study], check=True)
    subprocess.run([command, "run", "--configfile", SMOKE], cwd=study, check=True)
    checkpoint = "results/smoke/cl_rl/seed0/task3/model.safetensors"
    subprocess.run([command, "sample", checkpoint, "--per-class", "3", "--out", "grid.png"], cwd=study, check=True)

    assert pd.read_parquet(study / "results/smoke/metrics.parquet")["strategy"].nunique() == 9
    assert "cl_rl_ts_mixed" in (study / "results/smoke/report.html").read_text()
    assert Image.open(study / "grid.png").size == (3 * 30 - 2, 10 * 30 - 2)


def test_it_gives_two_lessons(command, in_tmp, own_warm_server):
    write_lesson(in_tmp / "january", {"one": (1, 100)})
    write_lesson(in_tmp / "february", {"zero": (0, 100)})
    config = write_config(in_tmp / "quick.yaml", model={"widths": [16, 32]}, train={"steps": 120, "batch_size": 16})
    learn = [command, "learn", "--configfile", config, "--json"]

    subprocess.run([*learn, "january", "--out", "model-1"], check=True)
    answer = subprocess.check_output([*learn, "february", "--from", "model-1", "--out", "model-2"])

    classes = json.loads(answer)["classes"]
    assert classes["one"]["status"] == "kept"
    assert classes["zero"]["status"] == "learned"
