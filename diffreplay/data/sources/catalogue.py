"""From a source's settings to its reader."""

import re
from pathlib import Path

from diffreplay.config.data import Source
from diffreplay.data.sources.base import ImageSource
from diffreplay.data.sources.folder import FolderSource
from diffreplay.data.sources.npz import NpzSource
from diffreplay.data.sources.standard import FORMATS, StandardSource, mlxtend_folder
from diffreplay.errors import DiffreplayError

DOWNLOADS = Path("downloads")


def downloads_of(source: Source) -> list[str]:
    """The folder that the rule `download` must fill, if any. All forms of EMNIST come in one archive."""
    name = "emnist" if source.source.startswith("emnist") else source.source
    return [str(DOWNLOADS / name)] if source.path is None and name != "mnist_5k" else []


def source_at(path: Path) -> dict[str, str]:
    """The settings for a path on the command line."""
    if not (path.is_dir() or (path.is_file() and path.suffix.lower() in (".parquet", ".npz"))):
        raise DiffreplayError(f"{path} is not a folder. Give one that has a subfolder of pictures for each class.")
    return {"source": "folder" if path.is_dir() else path.suffix.lower()[1:], "path": str(path)}


def open_source(source: Source) -> ImageSource:
    if source.source == "mnist_5k":
        return StandardSource(FORMATS["mnist_5k"], mlxtend_folder())
    root = Path(source.path or downloads_of(source)[0]).expanduser()
    if source.source in FORMATS:
        return StandardSource(FORMATS[source.source], root)
    if source.source == "folder":
        return FolderSource(root, source)
    if source.source == "npz":
        return NpzSource(root)
    # Imported here so that planning a study of any other source does not wait for pyarrow.
    from diffreplay.data.sources.parquet import ParquetSource, parquet_files

    if source.source == "hub":
        root = _from_hub(str(source.path), source.configuration)
        if not parquet_files(root):
            return FolderSource(root / (source.configuration or ""), source)
    return ParquetSource(root, source)


def _from_hub(name: str, configuration: str | None) -> Path:
    """No rule can do this, as the plan needs the classes. Once it is there, no network is needed."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise DiffreplayError(f"data.path: '{name}' is no id of the Hugging Face hub, such as ylecun/mnist.")
    folder = DOWNLOADS / "hub" / (f"{name}@{configuration}" if configuration else name)
    if not folder.exists():
        from huggingface_hub import snapshot_download

        partial = folder.with_name(f".{folder.name}.partial")
        wanted = [f"{configuration}/*", f"*/{configuration}/*"] if configuration else None
        try:
            snapshot_download(
                name, repo_type="dataset", local_dir=partial, allow_patterns=wanted, ignore_patterns="*.py"
            )
        except Exception as error:  # its HTTP client has errors of its own for an unreachable host
            raise DiffreplayError(
                f"data.path: cannot download {name}: {error}\n  Without a network, use source: parquet on a local copy."
            ) from None
        if not any(path.is_file() and ".cache" not in path.parts for path in partial.rglob("*")):
            raise DiffreplayError(f"data.configuration: {name} has no files under '{configuration}'.")
        partial.rename(folder)
    return folder
