"""Writing a file so that it is either whole or absent, and by one process at a time."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from diffreplay.errors import DiffreplayError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and give it the name `path` once its bytes are on the disk."""
    if path.is_symlink() and path.exists() and path.stat().st_nlink == 0:
        # A file without a name cannot be replaced, and must not be given one.
        with writing(path):
            yield path
        return
    # The name is fixed, so that the next attempt overwrites whatever a killed one left.
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiffreplayError(f"Cannot write {path}: {error.strerror or error}") from None


@contextmanager
def locked(path: Path, busy: str, waits: bool = False) -> Iterator[None]:
    """A lock that ends with its process, however that dies. If another has it, `busy` is the error, or a warning."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not waits:
            raise DiffreplayError(busy) from None
        logging.getLogger(__name__).warning(busy)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def follow_umask(path: Path) -> None:
    """Give a file the mode of any new one. safetensors 0.8 writes files that only their owner may read."""
    # The umask can only be read by setting it.
    umask = os.umask(0o077)
    os.umask(umask)
    # Some mounted drives have no modes.
    with suppress(PermissionError):
        path.chmod(0o666 & ~umask)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def remove_backups(run: Path) -> None:
    """Snakemake copies a job's old files while it runs, and after a kill the copies stay."""
    run = run.absolute()
    shutil.rmtree(run.parent.parent / ".snakemake/backups" / run.parent.name / run.name, ignore_errors=True)
