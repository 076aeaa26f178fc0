"""What can go wrong on a GPU or a cluster, as far as a CPU and stand-ins can show it."""

import asyncio
import json
import os
import subprocess
import sys
from functools import partial
from unittest import mock

import pytest
import snakemake_executor_plugin_slurm as plugin
import torch
from project import Project

from benchmarks import gpu_check
from diffreplay.config.compute import Compute
from diffreplay.core.errors import DiffreplayError
from diffreplay.models import hardware
from diffreplay.pipeline.run.forkserver import SOCKET_VARIABLE, warm_server
from diffreplay.pipeline.snakemake.fixes import end_waits_on_dead_jobs
from diffreplay.training.resume import History, Resumable


def test_channels_last_weights_resume_to_the_same_bits(tmp_path):
    def trained(resumable, until):
        torch.manual_seed(0)
        layer = torch.nn.Conv2d(4, 4, 3).to(memory_format=torch.channels_last)
        optimizer = torch.optim.AdamW(layer.parameters(), 0.1, fused=True)
        history = History("step", 6, ["loss"], "cpu", "")
        for step in resumable.steps(history, layer, optimizer):
            if step == until:
                break
            torch.manual_seed(step)
            optimizer.zero_grad()
            layer(torch.randn(2, 4, 5, 5)).square().mean().backward()
            optimizer.step()
        return layer.weight

    trained(Resumable(tmp_path / "state", save_every_seconds=0), until=3)
    resumed = Resumable(tmp_path / "state")
    assert torch.equal(trained(resumed, None), trained(Resumable(), None))
    assert resumed.resumed_at == 3


@pytest.mark.skipif(sys.platform != "linux", reason="the warm start is for Linux")
def test_no_stage_is_forked_where_a_copy_cannot_use_the_gpu(tmp_path, monkeypatch, own_warm_server):
    (tmp_path / "torch.py").write_text("class cuda:\n    is_available = lambda: True\n")
    (tmp_path / "stage.py").write_text("print('forked')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with warm_server() as environment:
        name = environment[SOCKET_VARIABLE]
        code = f"from diffreplay.pipeline.run.forkserver import *; print(run_forked({name!r}, ['stage.py']))"
        done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "None\n" and not done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the warm start is for Linux")
def test_a_forked_stage_has_its_jobs_environment(tmp_path):
    (tmp_path / "stage.py").write_text("import os, sys, tempfile; print('torch' in sys.modules, tempfile.gettempdir())")
    code = (
        f"from diffreplay.pipeline.run.forkserver import *; run_forked({os.environ[SOCKET_VARIABLE]!r}, ['stage.py'])"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
        == f"True {tmp_path}\n"
    )


@pytest.mark.parametrize(
    ("is_available", "cause"), [(True, "no kernel image is available"), (False, "The NVIDIA driver is too old")]
)
def test_a_card_that_torch_cannot_use_is_refused_or_passed_over_aloud(
    is_available, cause, monkeypatch, caplog, tmp_path
):
    def ones(*_, **__):
        raise RuntimeError(cause)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "NVIDIA_DEVICE", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
    monkeypatch.setattr(torch, "ones", ones)
    assert hardware.select_hardware(Compute()).device.type != "cuda" and cause in caplog.text
    with pytest.raises(DiffreplayError, match=cause):
        hardware.select_hardware(Compute(device="cuda"))


@pytest.mark.parametrize("device", ["auto", "cuda"])
@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory. Tried to allocate"), RuntimeError("CUDA error: out of memory")],
)
def test_a_full_card_is_an_error_that_blames_no_driver(device, error, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=error))
    with pytest.raises(DiffreplayError, match=r"out of memory.*jobs_per_gpu") as refusal:
        hardware.select_hardware(Compute(device=device))
    assert "driver" not in str(refusal.value)


def test_without_a_compiler_the_network_is_not_compiled(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    assert not hardware.Hardware(torch.device("cuda"), compile="auto").compiles(10**6) and "C compiler" in caplog.text
    with pytest.raises(DiffreplayError, match=r"compute\.compile: .* C compiler"):
        hardware.Hardware(torch.device("cuda"), compile="always").compiles(1)


@pytest.mark.system
def test_the_gpu_check_goes_on_after_a_failure_and_says_when_there_is_no_gpu(tmp_path, monkeypatch):
    checks = {
        "slow": (lambda _, seconds: gpu_check._run(["-c", "import time; time.sleep(600)"], seconds), 0.1),
        "broken": (lambda _, seconds: gpu_check._run(["-c", "1 / 0"], seconds), 60),
        "resume": (partial(gpu_check.kill_and_resume, device="cpu", steps=12), 300),
    }
    assert not gpu_check.run_checks(checks, tmp_path / "out.json", {})
    slow, broken, resume = json.loads((tmp_path / "out.json").read_bytes())["checks"].values()
    assert "timed out" in slow["error"] and "ZeroDivision" in broken["error"] and resume["figures"]["resumed_at"] > 0
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu_check"])
    with pytest.raises(SystemExit, match="no CUDA GPU"):
        gpu_check.main()


def test_a_stage_turns_tf32_off_though_the_environment_turns_it_on():
    state = "print(b.cudnn.allow_tf32, b.cuda.matmul.allow_tf32, os.environ['NVIDIA_TF32_OVERRIDE'])"
    code = f"from diffreplay.models.hardware import *; b = torch.backends; {state}; claim_process(Compute()); {state}"
    environment = os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1", "NVIDIA_TF32_OVERRIDE": "1"}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert said == "True True 1\nFalse False 0\n"


@pytest.fixture
def poll(tmp_path, monkeypatch):
    """Lets the plugin check some jobs once. Slurm's command runs a script, and only job 1 has left a record."""
    monkeypatch.setattr(plugin, "query_job_status", plugin.query_job_status)
    monkeypatch.setattr(plugin.Executor, "check_active_jobs", plugin.Executor.check_active_jobs)
    monkeypatch.setattr(plugin, "get_min_job_age", lambda: 300)
    monkeypatch.setattr(plugin, "is_query_tool_available", lambda _: True)
    monkeypatch.setenv("PATH", str(tmp_path))
    end_waits_on_dead_jobs(lambda outputs: outputs == ["1.json"])

    def check(command, script, ids):
        (tmp_path / command).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / command).chmod(0o755)
        executor = mock.MagicMock(run_uuid="run", next_seconds_between_status_checks=5, _status_query_calls=0)
        executor.configure_mock(_status_query_min_seconds=None, _status_query_max_seconds=0)
        executor.get_status_command.return_value = command
        executor.workflow.executor_settings.configure_mock(status_attempts=2, init_seconds_before_status_checks=5)
        jobs = [mock.MagicMock(external_jobid=each, job=mock.Mock(output=[f"{each}.json"])) for each in ids]

        async def waiting():
            return [job.external_jobid async for job in plugin.Executor.check_active_jobs(executor, jobs)]

        return {
            "waiting": asyncio.run(waiting()),
            "done": [call.args[0].external_jobid for call in executor.report_job_success.call_args_list],
            "failed": [call.args[0].external_jobid for call in executor.report_job_error.call_args_list],
        }

    return check


def test_the_plugin_takes_a_preempted_or_cancelled_job_for_failed(poll):
    sacct = r"printf '1|CANCELLED by 1000\n2|PREEMPTED\n3|RUNNING\n4|REQUEUED\n'"
    assert poll("sacct", sacct, "12345") == {"waiting": ["3", "4", "5"], "done": [], "failed": ["1", "2"]}


def test_a_job_that_has_left_squeue_is_judged_by_its_record(poll):
    squeue = r"printf '3|RUNNING\n4_[1-2]|PENDING\n'"
    assert poll("squeue", squeue, ["1", "2", "3", "4_2"]) == {"waiting": ["3", "4_2"], "done": ["1"], "failed": ["2"]}


def test_squeue_is_asked_where_sacct_does_not_work(poll):
    poll("squeue", "echo '2|RUNNING'", "2")
    assert poll("sacct", "exit 1", "12") == {"waiting": ["2"], "done": ["1"], "failed": []}


def test_jobs_are_still_waited_for_while_slurm_does_not_answer(poll):
    assert poll("squeue", "exit 1", "12") == {"waiting": ["1", "2"], "done": [], "failed": []}


def test_the_thesis_preset_asks_for_a_gpu_and_a_cpu_study_for_none(tmp_path):
    project = Project(tmp_path, strategies=["finetune"])
    assert "gpu=" not in project.snakemake("--dry-run")
    command = [project.command()[0], "--dry-run", "--configfile", "workflow/presets/thesis.yaml", "test.yaml"]
    plan = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    assert all("gpu=1" in job for job in plan.split("\n\n") if "rule train_task" in job) and "rule train_task" in plan
