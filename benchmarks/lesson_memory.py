"""The most memory that all of a lesson's processes hold at once.

python -m benchmarks.lesson_memory PICTURES --out MODEL ...: the arguments are those of `diffreplay learn`. Linux only.
"""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


def total_gb(rollups: str, field: str) -> float:
    """Add up a field over the texts of several processes' /proc/PID/smaps_rollup."""
    kibibytes = sum(int(value) for value in re.findall(rf"\b{field}: +(\d+)", rollups))
    return 1024 * kibibytes / 1e9


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    peak_gb_without_files: float
    """Without the pages of mapped files, which the system can drop."""


def cost_of_lesson(*arguments: str | Path) -> Cost:
    """Run `diffreplay learn` with these arguments, and watch all its processes."""
    started = time.monotonic()
    lesson = psutil.Popen([sys.executable, "-c", "from diffreplay.cli import main; main()", "learn", *arguments])
    peak = 0.0
    peak_without_files = 0.0
    while lesson.poll() is None:
        with suppress(psutil.NoSuchProcess, OSError):
            processes = [lesson, *lesson.children(recursive=True)]
            rollups = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in processes)
            # The sizes are proportional, as the stages share the pages of the process that they are forked from.
            peak = max(peak, total_gb(rollups, "Pss"))
            peak_without_files = max(peak_without_files, total_gb(rollups, "Pss_Anon"))
        time.sleep(0.3)
    if lesson.returncode:
        raise RuntimeError(f"the lesson failed with the exit status {lesson.returncode}")
    return Cost(time.monotonic() - started, peak, peak_without_files)


def main() -> None:
    cost = cost_of_lesson(*sys.argv[1:])
    print(
        f"At most {cost.peak_gb:.2f} GB, or {cost.peak_gb_without_files:.2f} without the pages of mapped files, "
        "which the system can drop"
    )


if __name__ == "__main__":
    main()
