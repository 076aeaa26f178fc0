"""What a study says and does when a job fails, and when it is told to stop."""

import atexit
import logging
import signal
import sys
import threading
from contextlib import suppress
from types import FrameType

import psutil
from snakemake.logging import logger

# A stage has given the cause of its failure itself, and keeping its old files is no news.
_NOISE = ("CalledProcessError", "Cannot restore ", "Restored previous version", "not present when the DAG was created")


def stop_cleanly() -> threading.Event:
    """Snakemake's own answer to SIGTERM is to let its jobs run to their end, and to Ctrl-C a trace for each."""
    logger.addFilter(lambda record: not any(text in str(record.msg) for text in _NOISE))
    stopped = threading.Event()

    def stop(number: int, frame: FrameType | None) -> None:
        logging.disable(logging.CRITICAL)
        for process in psutil.Process().children(recursive=True):
            # A shell that died first would let Snakemake end before the stage has saved.
            with suppress(psutil.Error):
                if process.name() != "bash":
                    process.terminate()
        if not stopped.is_set():
            stopped.set()
            atexit.register(
                print, "Stopped. Training is saved, and the same command goes on from here.", file=sys.stderr
            )
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    return stopped
