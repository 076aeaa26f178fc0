"""Start a stage: `python -m diffreplay.pipeline.launch [--imports-torch] STAGE ARGUMENTS...` runs its script.

This runs once for every job, so it imports little.
"""

import os
import signal
import sys

from diffreplay.fingerprint import stage_script
from diffreplay.pipeline.gpus import claim_gpu
from diffreplay.pipeline.warm import ALLOCATOR, SOCKET_VARIABLE, run_forked

IMPORTS_TORCH = "--imports-torch"


def launch(stage: str, arguments: list[str], imports_torch: bool) -> None:
    command = [str(stage_script(stage)), *arguments]
    # Whoever started it answers Ctrl-C by SIGTERM, which ends a stage without a traceback.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if imports_torch:
        claim_gpu()
    if (server := os.environ.get(SOCKET_VARIABLE)) and (status := run_forked(server, command)) is not None:
        sys.exit(status)
    os.execve(sys.executable, [sys.executable, *command], ALLOCATOR | os.environ)


if __name__ == "__main__":
    imports_torch = sys.argv[1] == IMPORTS_TORCH
    launch(sys.argv[1 + imports_torch], sys.argv[2 + imports_torch :], imports_torch)
