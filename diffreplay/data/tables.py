"""Parquet files that carry a format version."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from diffreplay.errors import DiffreplayError
from diffreplay.files import atomic

FORMAT_VERSION = 1
_KEY = b"diffreplay_format_version"


def write_table(path: Path, table: pa.Table) -> None:
    metadata = (table.schema.metadata or {}) | {_KEY: str(FORMAT_VERSION)}
    with atomic(path) as partial:
        pq.write_table(table.replace_schema_metadata(metadata), partial, compression="zstd")


def read_table(path: Path) -> pa.Table:
    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowInvalid) as error:
        raise DiffreplayError(f"Cannot read {path} as parquet: {error}") from None
    version = (table.schema.metadata or {}).get(_KEY)
    if version is None:
        raise DiffreplayError(f"diffreplay did not write {path}. Other parquet files go through data.source: parquet.")
    if int(version) > FORMAT_VERSION:
        raise DiffreplayError(f"{path} has format version {int(version)}; upgrade diffreplay.")
    return table
