"""Start a stage: `python -m diffreplay.engine.launch STAGE ARGUMENTS...` does what its script does, but sooner.

This runs once for every job, so it imports little.
"""

import os
import sys

from diffreplay.engine.gpus import claim_gpu
from diffreplay.engine.warm import ALLOCATOR, SOCKET_VARIABLE, run_forked
from diffreplay.fingerprint import stage_script

TORCH_STAGES = (
    "train_classifier",
    "train_judge",
    "evaluate_real",
    "train_task",
    "ddpo_refine",
    "generate_replay",
    "estimate_fisher",
    "store_moments",
    "evaluate",
    "train_stream",
    "evaluate_stream",
)


def launch(stage: str, arguments: list[str]) -> None:
    command = [str(stage_script(stage)), *arguments]
    if stage in TORCH_STAGES:
        claim_gpu()
        if (address := os.environ.get(SOCKET_VARIABLE)) and (status := run_forked(address, command)) is not None:
            sys.exit(status)
    os.execve(sys.executable, [sys.executable, *command], ALLOCATOR | os.environ)


if __name__ == "__main__":
    launch(sys.argv[1], sys.argv[2:])
