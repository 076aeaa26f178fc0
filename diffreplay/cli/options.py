"""Options that several subcommands have."""

import argparse
from pathlib import Path
from typing import Any, TypeAlias

from diffreplay.core.errors import DiffreplayError

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

# The keywords of an option that takes several values, and may be given again for more.
SEVERAL_VALUES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def add_configfile(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--configfile", dest="config", metavar="FILE", help=help, **SEVERAL_VALUES)


def require_existing(path: Path) -> None:
    """Refuse a mistyped path at once, before torch is imported."""
    if not path.exists():
        raise DiffreplayError(f"{path} does not exist.")


def add_pretrained(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pretrained", metavar="ID_OR_FOLDER", help="a published model, such as Stable Diffusion")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or mps")


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace a file that this command did not write")
