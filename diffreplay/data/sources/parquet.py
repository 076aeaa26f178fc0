"""Parquet files in the Hugging Face image layout."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from diffreplay.data.sources.base import SPLIT_WORDS, Entry, SplitName, is_clutter, natural_order
from diffreplay.errors import DiffreplayError, suggest


class ParquetSource:
    def __init__(self, root: Path, image_column: str, label_column: str) -> None:
        self.root, self.image_column, self.label_column = root, image_column, label_column
        below = [
            path
            for path in root.rglob("*")
            if path.suffix.lower() == ".parquet" and not any(map(is_clutter, path.relative_to(root).parts))
        ]
        self._paths = [root] if root.is_file() else sorted(below, key=natural_order)
        if not self._paths:
            raise DiffreplayError(f"data.path: {root} is neither a parquet file nor a folder that holds one.")
        self._labels = {path: self._read_labels(path) for path in self._paths}
        self.own_indices = all(isinstance(label, int) for labels in self._labels.values() for label in labels)

    def classes(self) -> dict[int, str]:
        if self.own_indices:
            return {int(label): key for label, key in sorted(self._keys.items())}
        return dict(enumerate(sorted(set(self._keys.values()), key=natural_order)))

    def files(self, keys: Collection[str]) -> list[tuple[str, Path]]:
        holding = [path for path in self._paths if any(self._keys[label] in keys for label in self._labels[path])]
        return [(self._split_of(path), path) for path in holding]

    def entries(self, keys: Collection[str]) -> Iterator[Entry]:
        for _, path in self.files(keys):
            split = self._split_of(path)
            batches = pq.ParquetFile(path).iter_batches(256, columns=[self.image_column, self.label_column])
            for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                if (key := self._keys.get(row[self.label_column])) is not None and key in keys:
                    image = row[self.image_column]
                    content = image["bytes"] if isinstance(image, dict) else image
                    yield Entry(f"{path}, row {number}", key, split, content or b"")

    @cached_property
    def _keys(self) -> dict[int | str, str]:
        keys: dict[int | str, str] = {}
        for path in self._paths:
            info = json.loads((pq.read_schema(path).metadata or {}).get(b"huggingface", "{}")).get("info", {})
            names = dict(enumerate(info.get("features", {}).get(self.label_column, {}).get("names", [])))
            for label in self._labels[path]:
                key = unicodedata.normalize("NFC", str(names.get(label, label) if isinstance(label, int) else label))
                if keys.setdefault(label, key) != key:
                    raise DiffreplayError(f"{path} calls label {label} '{key}'; another file calls it '{keys[label]}'.")
        return keys

    def _read_labels(self, path: Path) -> set[int | str]:
        try:
            file = pq.ParquetFile(path)
            schema = file.schema_arrow
            for setting, column in (("image_column", self.image_column), ("label_column", self.label_column)):
                if column not in schema.names:
                    hint = suggest(column, schema.names)
                    raise DiffreplayError(f"data.{setting}: {path} has no column '{column}'. {hint}")
            labels = file.read([self.label_column])[0].unique().to_pylist()
        except (OSError, pa.ArrowException) as error:
            raise DiffreplayError(f"Cannot read {path} as parquet: {error}") from None
        kind = schema.field(self.image_column).type
        if pa.types.is_struct(kind) and "bytes" in kind.names:
            kind = kind.field("bytes").type
        if not (pa.types.is_binary(kind) or pa.types.is_large_binary(kind)):
            raise DiffreplayError(f"data.image_column: '{self.image_column}' in {path} holds {kind}, not image bytes.")
        if any(type(label) not in (int, str) for label in labels if label is not None):
            raise DiffreplayError(f"data.label_column: '{self.label_column}' in {path} must hold integers or text.")
        # Hugging Face marks a row without a class as -1.
        return {label for label in labels if isinstance(label, str) or (label is not None and label >= 0)}

    def _split_of(self, path: Path) -> SplitName:
        words = re.findall("[a-z]+", str(path.relative_to(self.root)).lower())
        return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), "train")
