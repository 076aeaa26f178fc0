"""The most memory that all of a lesson's processes hold at once.

python -m benchmarks.lesson_memory PICTURES --out MODEL ...: the arguments are those of `diffreplay learn`. Linux only.
"""

import sys
import time
from contextlib import suppress

import psutil


def main() -> None:
    lesson = psutil.Popen([sys.executable, "-c", "from diffreplay.cli import main; main()", "learn", *sys.argv[1:]])
    peak = 0
    while lesson.poll() is None:
        with suppress(psutil.NoSuchProcess):
            # Proportional, as the stages share the pages of the process that they are forked from.
            peak = max(peak, sum(each.memory_full_info().pss for each in [lesson, *lesson.children(recursive=True)]))
        time.sleep(0.3)
    print(f"At most {peak / 1e9:.2f} GB")
    sys.exit(lesson.returncode)


if __name__ == "__main__":
    main()
