"""Refusing work that cannot fit this machine's memory, before any of it starts."""

from diffreplay.config.study import Study
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.machine import machine_bytes
from diffreplay.pipeline.run.gpus import has_usable_gpu

# These were measured on a CPU in fp32. A process takes this much for torch itself.
BYTES_PER_PROCESS = 0.8e9
BYTES_PER_ACTIVATION = 60
# This is with Stable Diffusion's autoencoder.
BYTES_PER_DECODED_PIXEL = 4000
USUAL_AUTOENCODER_STEP = 8


def require_memory(study: Study) -> None:
    """Refuse a study that does not fit on a CPU, where running out is a kill or hours of swapping.

    On a GPU it is an error at the first step, so nothing is checked there.
    """
    needed = max(bytes_needed(study.as_seen_by(name)) for name in study.strategies)
    present = machine_bytes()
    if needed > present and not has_usable_gpu(study.compute):
        raise DiffreplayError(
            f"Pictures of {study.data.shape.in_words} pixels need about {needed / 1e9:.1f} GB of memory here, and this "
            f"machine has {present / 1e9:.1f}. Take a smaller size, or lower train.batch_size or compute.threads."
        )


def bytes_needed(study: Study) -> float:
    """Estimate the memory of the largest stage."""
    return BYTES_PER_PROCESS + max(_bytes_to_train(study), _bytes_to_decode(study))


def _bytes_to_train(study: Study) -> float:
    model = study.model
    # Nothing is known of a pretrained network or a user's own, so those count as nothing.
    if model.pretrained or model.backbone:
        return 0
    pixels_per_position = model.patch_size * (USUAL_AUTOENCODER_STEP if model.autoencoder else 1)
    positions = _pixels(study) / pixels_per_position**2
    if model.transformer:
        activations_per_position = 2.0 * model.transformer.layers * model.transformer.width
    else:
        levels = sum(width / 4**level for level, width in enumerate(model.widths))
        activations_per_position = (2 * model.layers_per_block + 1) * levels
    return BYTES_PER_ACTIVATION * study.train.batch_size * positions * activations_per_position


def _bytes_to_decode(study: Study) -> float:
    if not study.model.autoencoder:
        return 0
    return BYTES_PER_DECODED_PIXEL * _pixels(study) * study.compute.threads


def _pixels(study: Study) -> int:
    return study.data.shape.height * study.data.shape.width
