"""A digest of data files, cheap enough to take whenever a study is planned."""

import os
from pathlib import Path

from diffreplay.files import writing
from diffreplay.fingerprint import digest, file_digest


def files_digest(files: list[tuple[str, Path]], cache: Path, max_file_bytes: int | None) -> str:
    """Depends on the files' bytes, order and roles, so copying or renaming them reruns nothing.

    The bytes are read again only when a name, size or time has changed.
    """
    stamps = [_stamp(path) for _, path in files]
    remembered = cache / digest([files, stamps, max_file_bytes])
    if remembered.is_file() and (known := remembered.read_text()):
        return known
    # check_data refuses a file that is too large or unreadable, and should get to say so quickly.
    contents = [
        file_digest(path) if stamp and stamp[0] <= (max_file_bytes or stamp[0]) else stamp
        for (_, path), stamp in zip(files, stamps, strict=True)
    ]
    result = digest([[role for role, _ in files], contents])
    with writing(cache):
        cache.mkdir(parents=True, exist_ok=True)
        remembered.write_text(result)
    return result


def _stamp(path: Path) -> tuple[int, int, int] | None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
