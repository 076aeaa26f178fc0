"""Fetching published data sets and weights."""

from collections.abc import Callable
from pathlib import Path

from diffreplay.errors import DiffreplayError

REPOSITORIES = {"dinov2": "facebook/dinov2-small", "resnet18": "timm/resnet18.a1_in1k"}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DIFFUSERS_WEIGHTS = "diffusion_pytorch_model.safetensors"
_INSTEAD = {"fid": "evaluation.inception_weights", "fd_dino": "evaluation.dino_weights"}


def download(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _fetch(name, folder)
    except Exception as error:  # each library has errors of its own for an unreachable host
        setting = _INSTEAD.get(name, "data.path")
        raise DiffreplayError(
            f"Cannot download {name}: {error}\n  Without a network, set {setting} to a local copy."
        ) from None


def folder_of(network: str, given: str | None) -> Path:
    """Where its config.json and model.safetensors are: in the user's folder, or else in the hub's cache."""
    if given:
        return Path(given).expanduser()
    from huggingface_hub import hf_hub_download

    try:
        files = [hf_hub_download(REPOSITORIES[network], name) for name in ("config.json", "model.safetensors")]
    except Exception as error:  # its HTTP client has errors of its own for an unreachable host
        raise OSError(error) from error
    return Path(files[0]).parent


def folder_and_revision(name: str, network_folder: Callable[[Path], Path]) -> tuple[Path, str | None]:
    """Of a diffusers model: a folder, or a hub id. `network_folder` finds the wanted part, or says what is wrong."""
    from huggingface_hub import snapshot_download

    if (folder := Path(name).expanduser()).exists():
        return folder, None
    repository, _, revision = name.partition("@")
    try:
        # The configs come first, so that gigabytes of another kind of model are not fetched only to be refused.
        folder = Path(snapshot_download(repository, revision=revision or None, allow_patterns="*.json"))
        weights = str((network_folder(folder) / DIFFUSERS_WEIGHTS).relative_to(folder))
        snapshot_download(repository, revision=folder.name, allow_patterns=weights)
    except Exception as error:  # its HTTP client has errors of its own for an unreachable host
        hint = "" if folder.exists() else "it is no folder, and the Hugging Face hub says: "
        raise OSError(f"{hint}{error}") from error
    return folder, folder.name


def _fetch(name: str, folder: Path) -> None:
    from torchvision import datasets

    match name:
        case "mnist":
            datasets.MNIST(folder, download=True)
        case "fashion_mnist":
            datasets.FashionMNIST(folder, download=True)
        case "kmnist":
            datasets.KMNIST(folder, download=True)
        case "emnist":
            datasets.EMNIST(folder, split="mnist", download=True)
        case "svhn":
            for url, file, md5 in (datasets.SVHN.split_list[split] for split in ("train", "test")):
                datasets.utils.download_url(url, folder, file, md5)
        case "cifar10":
            # datasets.CIFAR10 fetches the Python version, which is a pickle.
            url = datasets.CIFAR10.url.replace("python", "binary")
            datasets.utils.download_and_extract_archive(url, folder, md5="c32a1d4ab5d03f1284b67883e8d87530")
        case "fid":
            from torch.hub import download_url_to_file
            from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3

            download_url_to_file(URL_INCEPTION_V3, str(folder / "inception.pth"), hash_prefix="6726825d")
        case "fd_dino":
            from huggingface_hub import hf_hub_download

            for file in ("config.json", "model.safetensors"):
                hf_hub_download(REPOSITORIES["dinov2"], file, local_dir=folder)
