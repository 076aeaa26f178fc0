"""An estimate of the time that a running study has left."""

import sys
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

from diffreplay.progress import duration

J = TypeVar("J", bound=Hashable)

# Before this, the few jobs that have ended say little about the rest.
LEAST_SHARE_DONE = 0.05


def time_left(done: float, total: float, seconds: float, since: float) -> str:
    """`done` of `total` work took `seconds`, and the last job ended `since` seconds ago."""
    if done < LEAST_SHARE_DONE * total:
        return "estimating the time left"
    return f"about {duration(max(seconds * (total - done) / done - since, 1))} left"


def announce_time_left(work: Mapping[J, int], finished: Callable[[J], bool], every_seconds: float) -> None:
    def watch() -> None:
        started = changed = announced = time.monotonic()
        done: list[int] = []
        while len(done) < len(work):
            time.sleep(min(every_seconds, 1))
            now, before = time.monotonic(), len(done)
            done = [amount for job, amount in work.items() if finished(job)]
            changed = now if len(done) > before else changed
            if now - announced >= every_seconds:
                announced = now
                estimate = time_left(sum(done), sum(work.values()), changed - started, now - changed)
                print(f"[study] {len(done)} of {len(work)} jobs done, {estimate}", file=sys.stderr, flush=True)

    threading.Thread(target=watch, daemon=True).start()
