"""Fetching published networks from the Hugging Face hub, and saying why the hub refused."""

import json
import textwrap
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

REPOSITORIES = {"dinov2": "facebook/dinov2-small", "resnet18": "timm/resnet18.a1_in1k"}
TRANSFORMERS_FILES = ("config.json", "model.safetensors")
DIFFUSERS_WEIGHTS = "diffusion_pytorch_model.safetensors"
# These hold the same weights, ever less exactly. Other variants, such as non_ema, hold other weights.
_VARIANTS = (None, "fp32", "fp16", "bf16")
_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".ckpt", ".pt", ".pth")

NetworkFolder = Callable[[Path], Path]
"""A function that finds the wanted network's folder within a model's. Its ValueError says what the model is instead."""


class HubError(OSError):
    """The Hugging Face hub did not give what it was asked for. The message is one line that says why."""


def in_one_line(error: BaseException) -> str:
    """Shorten a library's message to one line. Its first line alone often names no cause."""
    return textwrap.shorten(str(error), 400, placeholder=" ...")


def explain_hub_error(error: BaseException, repository: str) -> str:
    """Say in one line why the hub did not give this model or data set, and what to do about it."""
    from huggingface_hub import errors

    # This one only says that the cache had nothing to make up for the real failure.
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if isinstance(error, errors.GatedRepoError):
        return (
            f"{repository} is gated. Accept its terms on its page of the Hugging Face hub, and set HF_TOKEN to a "
            "token of that account."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"the Hugging Face hub knows no {repository}. Check the spelling. If it is private, set HF_TOKEN to a "
            "token that may read it."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return f"{repository} has no such revision on the Hugging Face hub."
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"HF_HUB_OFFLINE is set, and {repository} is not in the cache."
    if status in (401, 403):
        return f"the Hugging Face hub refuses access. Set HF_TOKEN to a valid token that may read {repository}."
    if status == 429:
        return "the Hugging Face hub has had too many requests. Try again later, or set HF_TOKEN for a higher limit."
    return f"the request to the Hugging Face hub failed: {in_one_line(error)}"


def folder_of(network: str, given: str | None) -> Path:
    """Return the folder with the TRANSFORMERS_FILES of one of REPOSITORIES: the `given` one, or the hub's cache."""
    if given:
        return Path(given).expanduser()
    from huggingface_hub import hf_hub_download

    repository = REPOSITORIES[network]
    cached = cached_snapshot(repository, None)
    try:
        with asking_the_hub(repository):
            files = [hf_hub_download(repository, name) for name in TRANSFORMERS_FILES]
    except HubError:
        if cached and all((cached / name).is_file() for name in TRANSFORMERS_FILES):
            return cached
        raise
    return Path(files[0]).parent


def folder_and_revision(name: str, network_folder: NetworkFolder) -> tuple[Path, str | None]:
    """Find a diffusers model, which is named by its folder or its hub id, and return its commit if it has one.

    If the hub fails, a cached copy will do.
    """
    folder = Path(name).expanduser()
    if folder.exists():
        return folder, None
    repository, _, revision = name.partition("@")
    cached = cached_snapshot(repository, revision or None)
    try:
        folder = _download_network(repository, revision or None, network_folder)
    except HubError as error:
        if not (cached and _holds_network(cached, network_folder)):
            raise HubError(f"it is no folder, and {error}") from error
        folder = cached
    except ValueError as error:
        raise OSError(error) from error
    return folder, folder.name


def weights_variant(files: Collection[str], weights: str = DIFFUSERS_WEIGHTS) -> str | None:
    """Choose the variant, as diffusers calls it, to load from a network's folder that has files of these names."""
    for variant in _VARIANTS:
        if _of_variant(weights, variant) in files or _index_of_shards(weights, variant) in files:
            return variant
    problem = f"it has no {weights}"
    others = sorted(name for name in files if name.endswith(_WEIGHT_SUFFIXES))
    if not others:
        raise ValueError(f"{problem}, and no other weights.")
    if any(name.endswith(".safetensors") for name in others):
        advice = "Give that name to the one that you mean, if it holds the whole network in diffusers' layout."
    else:
        advice = "Such a file is a pickle, which is never loaded."
    raise ValueError(f"{problem}, but {', '.join(others[:3])}. {advice}")


def _download_network(repository: str, revision: str | None, network_folder: NetworkFolder) -> Path:
    """Fetch a model's configs and the weights of one of its networks, and return the model's folder in the cache."""
    from huggingface_hub import list_repo_files, snapshot_download

    # The configs come first, so that gigabytes of another kind of model are not fetched only to be refused.
    with asking_the_hub(repository):
        snapshot = Path(snapshot_download(repository, revision=revision, allow_patterns="*.json"))
    network = network_folder(snapshot)
    if (network / DIFFUSERS_WEIGHTS).is_file():
        return snapshot

    commit = snapshot.name
    with asking_the_hub(repository):
        offered = [snapshot / name for name in list_repo_files(repository, revision=commit)]
    variant = weights_variant([path.name for path in offered if path.parent == network])
    wanted = [path.relative_to(snapshot).as_posix() for path in weight_files(network, variant)]
    with asking_the_hub(repository):
        snapshot_download(repository, revision=commit, allow_patterns=wanted)
    return snapshot


def _holds_network(snapshot: Path, network_folder: NetworkFolder) -> bool:
    try:
        return holds_weights(network_folder(snapshot))
    except (OSError, ValueError):
        return False


def holds_weights(folder: Path, weights: str = DIFFUSERS_WEIGHTS) -> bool:
    """Say whether a network's folder has all files of one variant of its weights."""
    try:
        variant = weights_variant([path.name for path in folder.iterdir()], weights)
        return all(path.is_file() for path in weight_files(folder, variant, weights))
    except (OSError, ValueError):
        return False


def weight_files(folder: Path, variant: str | None, weights: str = DIFFUSERS_WEIGHTS) -> list[Path]:
    index = folder / _index_of_shards(weights, variant)
    if not index.is_file():
        return [folder / _of_variant(weights, variant)]
    shards = set(json.loads(index.read_bytes())["weight_map"].values())
    return [folder / name for name in sorted(shards)]


def _index_of_shards(weights: str, variant: str | None) -> str:
    return _of_variant(f"{weights}.index.json", variant)


def _of_variant(file: str, variant: str | None) -> str:
    stem, _, suffix = file.rpartition(".")
    return f"{stem}.{variant}.{suffix}" if variant else file


def cached_snapshot(repository: str, revision: str | None) -> Path | None:
    """Return the cache's folder for this revision, if it has one.

    Ask before a download, which points the revision at a newer commit.
    """
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=[], local_files_only=True))
    except (OSError, ValueError):
        return None


@contextmanager
def asking_the_hub(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its HTTP client has errors of its own for an unreachable host
        raise HubError(explain_hub_error(error, repository)) from error
