"""What code a result came from."""

import platform
import subprocess
from importlib.metadata import version

from diffreplay.fingerprint import WORKFLOW_ROOT

_LIBRARIES = (
    "diffreplay",
    "torch",
    "torchvision",
    "diffusers",
    "torchmetrics",
    "numpy",
    "pillow",
    "pyarrow",
    "snakemake",
)


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def git_commit() -> str | None:
    """Ends in '-dirty' if there are uncommitted changes. An installed package has none."""
    if not (WORKFLOW_ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, cwd=WORKFLOW_ROOT, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
