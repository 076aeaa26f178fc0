"""A source under the names of `data.class_names`."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from diffreplay.data.sources.base import Entry, ImageSource, noted


class Renamed:
    def __init__(self, source: ImageSource, names: Mapping[str, str]) -> None:
        self._source, self.own_indices, self.numbers_are_names = source, source.own_indices, source.numbers_are_names
        given = {unicodedata.normalize("NFC", old): unicodedata.normalize("NFC", new) for old, new in names.items()}
        self._names = {key: given.get(key, key) for key in source.classes().values()}
        # Not an error, as one config may serve the pictures of many months.
        unused = [repr(key) for key in given if key not in self._names]
        self.left_out = [*source.left_out, *noted("No class of the data: {} in data.class_names.", unused, "key")]

    def classes(self) -> dict[int, str]:
        firsts: dict[str, int] = {}
        for index, key in self._source.classes().items():
            firsts.setdefault(self._names[key], index)
        return {index: name for name, index in firsts.items()}

    def files(self, keys: Collection[str]) -> list[tuple[str, Path]]:
        return self._source.files(self._own(keys))

    def entries(self, keys: Collection[str]) -> Iterator[Entry]:
        return (entry._replace(key=self._names[entry.key]) for entry in self._source.entries(self._own(keys)))

    def _own(self, keys: Collection[str]) -> set[str]:
        return {key for key, name in self._names.items() if name in keys}
