"""What a study says and does when a job fails, and when it is told to stop."""

import atexit
import logging
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import psutil
from snakemake.logging import logger

_STOPPED = "Stopped. Training is saved, and the same command goes on from here."
# A stage has given the cause of its failure itself, and keeping its old files is no news.
_NOISE = ("CalledProcessError", "Cannot restore ", "Restored previous version", "not present when the DAG was created")


def stop_cleanly(workflow: Any) -> threading.Event:
    """Snakemake's own answer to SIGTERM is to let its jobs run to their end, and to Ctrl-C a trace for each."""
    logger.addFilter(lambda record: not any(text in str(record.msg) for text in _NOISE))
    stopped = threading.Event()

    def stop(number: int, frame: FrameType | None) -> None:
        if not stopped.is_set():
            stopped.set()
            logging.disable(logging.CRITICAL)
            atexit.register(print, _STOPPED, file=sys.stderr)
            # In a thread, as the interrupted code may hold the scheduler's lock.
            threading.Thread(target=_end_jobs, args=[workflow], daemon=True).start()
        if workflow.non_local_exec:
            # Only this makes Snakemake cancel a cluster's jobs.
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    return stopped


def _end_jobs(workflow: Any) -> None:
    workflow.scheduler.exit_gracefully()
    told = set[psutil.Process]()
    # Again and again, since a job may have been just starting.
    while True:
        for process in set(psutil.Process().children(recursive=True)) - told:
            with suppress(psutil.Error):
                # Not a shell, whose death would let Snakemake end before the stage has saved; nor scancel.
                if "python" in Path(process.exe()).name.lower():
                    process.terminate()
                    told.add(process)
        time.sleep(0.2)
