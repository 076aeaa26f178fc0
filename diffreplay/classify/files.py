"""Finding the picture files that `classify` was given."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from diffreplay.core.errors import DiffreplayError, warn
from diffreplay.data.sources.file_kinds import Files
from diffreplay.data.sources.folder import class_name
from diffreplay.data.sources.walking import walk

NamedFile = tuple[Path, list[str]]
"""A file, with the names of the folders around it, from the one that was named inwards."""


def picture_files(given: Iterable[str | Path]) -> list[NamedFile]:
    """List each file once. Folders are searched, and a path that does not exist is refused."""
    folders_around: dict[Path, list[str]] = {}
    for name in given:
        path = Path(name).expanduser()
        if path.is_dir():
            folders_around.update(_files_in(path))
        elif path.exists() or path.is_symlink():
            folders_around[path] = []
        else:
            raise DiffreplayError(f"{path} does not exist.")
    if not folders_around:
        raise DiffreplayError("There are no pictures in what was named.")
    return list(folders_around.items())


def files_in_lines(lines: Iterable[bytes]) -> Iterator[NamedFile]:
    """Yield the file of each line as it comes. A missing one gets a row that says so, since the stream goes on."""
    for line in lines:
        name = line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
        if name.strip():
            path = Path(name)
            yield from _files_in(path) if path.is_dir() else [(path, [])]


def _files_in(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    found = Files.of(walk(folder))
    for note in found.left_out:
        warn(*note)
    for file in found.pictures:
        subfolders = [Path(name) for name in file.relative_to(folder).parent.parts]
        yield file, [class_name(around) for around in [folder.resolve(), *subfolders]]
