"""Reading a config file."""

from pathlib import Path
from typing import Any

import yaml

from diffreplay.errors import DiffreplayError


class _Loader(yaml.SafeLoader):
    """PyYAML, and so Snakemake, would keep the last of a repeated key, and drop all that the first one holds."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, lines = super().compose_mapping_node(anchor), dict[str, int]()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"):
            if key.value in lines:
                raise yaml.YAMLError(
                    f"'{key.value}' is given twice, in lines {lines[key.value]} and {key.start_mark.line + 1}. "
                    "Put all that it holds under one."
                )
            lines[key.value] = key.start_mark.line + 1
        return node


def read_config_file(path: str | Path) -> dict[str, Any]:
    try:
        keys = yaml.load(Path(path).expanduser().read_bytes(), _Loader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise DiffreplayError(f"Cannot read the config {path}: {error}") from None
    if not isinstance(keys, dict):
        raise DiffreplayError(f"The config {path} must hold 'key: value' lines.")
    return keys
