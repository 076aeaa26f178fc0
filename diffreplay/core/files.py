"""Writing a file or a folder so that it is either whole or absent, and by one process at a time."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from diffreplay.core.errors import DiffreplayError

# `atomic_folder` works in a staging folder. That holds the new content, and lists what is being moved out of it.
_CONTENT = "content"
_MOVING = "moving.json"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and give it the name `path` once its bytes are on the disk."""
    if _links_to_a_nameless_file(path):
        # A file without a name cannot be replaced, and must not be given one.
        with writing(path):
            yield path
        return
    # The name is fixed, so that the next attempt overwrites whatever a killed one left.
    partial = path.with_name(_partial_name(path))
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
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder, and give its content to `path`, which must be absent or empty, once that is whole."""
    require_empty_folder(path)
    folder = path.resolve()
    staging = _staging_folder(folder)
    busy = f"Another process is writing {path}. Wait for it, or name another folder."
    with writing(path), locked(staging / "lock", busy):
        try:
            _discard_unfinished(staging, folder)
            (staging / _CONTENT).mkdir()
            yield staging / _CONTENT
            require_empty_folder(path)
            _deliver(staging, folder)
        finally:
            _discard_unfinished(staging, folder)
            shutil.rmtree(staging, ignore_errors=True)


def require_empty_folder(path: Path, advice: str = "Name a new or empty folder.") -> None:
    """Refuse a path that holds anything but what a killed `atomic_folder` left there."""
    folder = path.resolve()
    if not folder.exists():
        return
    staging = _staging_folder(folder)
    # A new file system has lost+found from the start.
    harmless = {staging.name, *_being_moved(staging), "lost+found"}
    if not folder.is_dir() or any(entry.name not in harmless for entry in folder.iterdir()):
        raise DiffreplayError(f"{path} already holds something. {advice}")


def _links_to_a_nameless_file(path: Path) -> bool:
    return path.is_symlink() and path.exists() and path.stat().st_nlink == 0


def _staging_folder(folder: Path) -> Path:
    """Choose where `folder` is made: beside it, unless that is on another file system or may not be written."""
    has_read_only_parent = folder.is_dir() and not os.access(folder.parent, os.W_OK)
    if os.path.ismount(folder) or has_read_only_parent:
        return folder / _partial_name(folder)
    return folder.parent / _partial_name(folder)


def _deliver(staging: Path, folder: Path) -> None:
    """Move the finished content from the staging folder to its destination."""
    content = staging / _CONTENT
    if not folder.exists():
        content.rename(folder)
        return
    # A folder that exists keeps its owner and its mode, and a mount point cannot be replaced at all.
    names = sorted(entry.name for entry in content.iterdir())
    write_text(staging / _MOVING, json.dumps(names))
    for name in names:
        shutil.move(content / name, folder / name)
    (staging / _MOVING).unlink()


def _discard_unfinished(staging: Path, folder: Path) -> None:
    """Delete what an attempt has made so far, including what it has moved to the destination already."""
    moved = _being_moved(staging)
    for entry in list(folder.glob("*")):
        if entry.name not in moved:
            continue
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    (staging / _MOVING).unlink(missing_ok=True)
    shutil.rmtree(staging / _CONTENT, ignore_errors=True)


def _being_moved(staging: Path) -> list[str]:
    listing = staging / _MOVING
    return json.loads(listing.read_bytes()) if listing.exists() else []


def _partial_name(path: Path) -> str:
    return f".{path.name}.partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError within the block into a DiffreplayError that names the path."""
    try:
        yield
    except OSError as error:
        raise DiffreplayError(f"Cannot write {path}: {error.strerror or error}") from None


@contextmanager
def locked(path: Path, busy: str, waits: bool = False) -> Iterator[None]:
    """Hold a lock that ends with this process, however that dies.

    If another process has it, `busy` is the message: a warning if this one `waits`, and otherwise an error.
    """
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
    """Write a file in UTF-8, whole or not at all."""
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file, whole or not at all."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def remove_backups(run: Path) -> None:
    """Delete the copies of a run's old files that Snakemake makes while a job runs. After a kill they would stay."""
    run = run.absolute()
    results = run.parent
    backups = results.parent / ".snakemake/backups"
    shutil.rmtree(backups / results.name / run.name, ignore_errors=True)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file that never changes a second name. On one disk, that takes no room."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)
