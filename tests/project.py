"""A private copy of the project, driven through the real Snakemake."""

import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import yaml

from diffreplay.config.base import merged
from diffreplay.config.reference import commented_yaml
from diffreplay.config.study import Study

ROOT = Path(__file__).parents[1]
SMOKE = "workflow/presets/smoke.yaml"


class Project:
    def __init__(self, folder, **config):
        # Colour images would otherwise get a judge from the hub.
        self.folder, self.config = folder, merged({"judge": {"network": "small"}}, config)
        for name in ("diffreplay", "pipeline_steps", "profiles", "slurm", "workflow"):
            shutil.copytree(ROOT / name, folder / name)
        for name in ("Snakefile", "environment.yml"):
            shutil.copy(ROOT / name, folder)
        # Not a copy, since whoever runs the tests may have edited theirs.
        (folder / "config.yaml").write_text(commented_yaml(Study()))

    def command(self, *arguments, **changes):
        (self.folder / "test.yaml").write_text(yaml.safe_dump(merged(self.config, changes), sort_keys=False))
        snakemake = str(Path(sys.executable).with_name("snakemake"))
        return [snakemake, "--cores", "2", "--configfile", SMOKE, "test.yaml", *arguments]

    def run(self, *arguments, succeeds=True, **changes):
        command = self.command(*arguments, **changes)
        done = subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
        return done.stdout

    def start(self, *arguments, **changes):
        with (self.folder / "output.txt").open("a") as output:
            command = self.command(*arguments, **changes)
            return subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output, start_new_session=True)

    def planned(self, *arguments, **changes):
        """The rule of each job that would run, by the job's name."""
        plan = self.run("--dry-run", *arguments, **changes)
        return {job: rule for rule, job in re.findall(r"rule (\w+):\n(?: .*\n)*? +log: .*/logs/(.*)\.log", plan)}

    def result(self, path, run="smoke"):
        return self.folder / "results" / run / path

    def metrics(self, run="smoke"):
        return pd.read_parquet(self.result("metrics.parquet", run))

    def scores(self, run="smoke"):
        """The metrics that do not depend on the clock."""
        return self.metrics(run).query("metric != 'train_seconds'").reset_index(drop=True)

    @contextmanager
    def edited(self, name, addition="\nEDITED = True\n"):
        path = self.folder / name
        before = path.read_bytes()
        path.write_bytes(before + addition.encode())
        try:
            yield
        finally:
            path.write_bytes(before)


def wait_for(condition, process=None, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert process is None or process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result
