"""Reading ahead in a thread, so that pictures are decoded while the network runs."""

import queue
import threading
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


class _End(NamedTuple):
    error: BaseException | None = None


def in_batches_as_ready(items: Iterator[Item], most: int) -> Iterator[list[Item]]:
    """Yield the items in order, in batches of those that are ready. So a slow source never holds an item back."""
    ready: queue.Queue[Item | _End] = queue.Queue(most)
    is_abandoned = threading.Event()

    def read_ahead() -> None:
        try:
            for item in items:
                ready.put(item)
                if is_abandoned.is_set():
                    return
            ready.put(_End())
        except BaseException as error:  # it is raised again in the thread that asked
            ready.put(_End(error))

    threading.Thread(target=read_ahead, daemon=True).start()
    try:
        while True:
            taken = [ready.get(), *_waiting_in(ready)]
            batch = [item for item in taken if not isinstance(item, _End)]
            if batch:
                yield batch
            last = taken[-1]
            if isinstance(last, _End):
                if last.error:
                    raise last.error
                return
    finally:
        is_abandoned.set()
        # That makes room for the one item that the reader may still be trying to put.
        _waiting_in(ready)


def _waiting_in(ready: queue.Queue[Item]) -> list[Item]:
    return [ready.get() for _ in range(ready.qsize())]
