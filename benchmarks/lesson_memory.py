"""The most memory that all of a lesson's processes hold at once.

python -m benchmarks.lesson_memory PICTURES --out MODEL ...: the arguments are those of `diffreplay learn`. Linux only.
"""

import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def main() -> None:
    lesson = psutil.Popen([sys.executable, "-c", "from diffreplay.cli import main; main()", "learn", *sys.argv[1:]])
    peaks = dict.fromkeys(("Pss", "Pss_Anon"), 0)
    while lesson.poll() is None:
        with suppress(psutil.NoSuchProcess, OSError):
            processes = [lesson, *lesson.children(recursive=True)]
            # Proportional, as the stages share the pages of the process that they are forked from.
            text = "".join(Path(f"/proc/{each.pid}/smaps_rollup").read_text() for each in processes)
            peaks = {k: max(v, sum(map(int, re.findall(rf"\b{k}: +(\d+)", text)))) for k, v in peaks.items()}
        time.sleep(0.3)
    whole, own = (1024 * kibibytes / 1e9 for kibibytes in peaks.values())
    print(f"At most {whole:.2f} GB, or {own:.2f} without the pages of mapped files, which the system can drop")
    sys.exit(lesson.returncode)


if __name__ == "__main__":
    main()
