"""Spreading the jobs of one machine over its GPUs. Snakemake can count GPUs, but does not say which to use."""

import fcntl
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

SEATS_VARIABLE = "DIFFREPLAY_GPU_SEATS"
LOCKS = Path(".snakemake/diffreplay/gpus")


def visible_gpus() -> list[str]:
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in chosen.split(",") if gpu.strip() not in ("", "-1")]
    if shutil.which("nvidia-smi") is None:
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listing.stdout.split() if listing.returncode == 0 else []


def offer_seats(gpus: list[str], jobs_per_gpu: int) -> None:
    """Every GPU's first seat comes before any GPU's second."""
    os.environ[SEATS_VARIABLE] = json.dumps(gpus * jobs_per_gpu)


def claim_gpu() -> None:
    """Wait for a free seat, and hold it until this process, or the program that replaces it, ends."""
    seats = json.loads(os.environ.get(SEATS_VARIABLE, "[]"))
    while seats:
        LOCKS.mkdir(parents=True, exist_ok=True)
        for seat, gpu in enumerate(seats):
            descriptor = os.open(LOCKS / str(seat), os.O_CREAT | os.O_RDWR)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                continue
            os.set_inheritable(descriptor, True)
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
            return
        time.sleep(0.5)
