"""From a source's settings to its reader."""

from pathlib import Path

from diffreplay.config.data import Source
from diffreplay.data.sources.base import ImageSource
from diffreplay.data.sources.folder import FolderSource
from diffreplay.data.sources.standard import FORMATS, StandardSource, mlxtend_folder

DOWNLOADS = Path("downloads")


def needs_download(source: Source) -> bool:
    return source.path is None and source.source != "mnist_5k"


def open_source(source: Source) -> ImageSource:
    if source.source == "mnist_5k":
        return StandardSource(FORMATS["mnist_5k"], mlxtend_folder())
    root = DOWNLOADS / source.source if source.path is None else Path(source.path).expanduser()
    if source.source == "folder":
        return FolderSource(root)
    if source.source == "parquet":
        # Imported here so that planning a study of any other source does not wait for pyarrow.
        from diffreplay.data.sources.parquet import ParquetSource

        return ParquetSource(root, source.image_column, source.label_column)
    return StandardSource(FORMATS[source.source], root)
