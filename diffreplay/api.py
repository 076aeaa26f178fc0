"""The public Python interface: load a checkpoint and sample from it; and the types that your own functions receive."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from diffreplay.config.learning import Sampler
from diffreplay.config.loading import validate
from diffreplay.config.running import Compute
from diffreplay.continual.penalty import TrainingStep
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.sampling import generate
from diffreplay.errors import DiffreplayError, suggest
from diffreplay.models.denoiser import Denoiser, load_denoiser
from diffreplay.rl.reward import RewardContext
from diffreplay.runtime.hardware import Hardware, select_hardware

__all__ = ["DiffreplayError", "ImageSet", "Model", "RewardContext", "TrainingStep", "load"]


class Model:
    """A trained diffusion model. Get one from `load`."""

    def __init__(self, denoiser: Denoiser, hardware: Hardware) -> None:
        self._denoiser = denoiser.place(hardware)

    @property
    def classes(self) -> Mapping[int, str]:
        """The name of each label that the model has been taught, in order of arrival."""
        return dict(self._denoiser.classes)

    def sample(
        self,
        per_class: int,
        *,
        classes: Sequence[str] | None = None,
        seed: int = 0,
        steps: int = 10,
        eta: float = 1.0,
        guidance: float = 1.0,
    ) -> ImageSet:
        """Images of the named classes, by default all. The n-th image of a class does not depend on the others."""
        sampler = validate(Sampler, {"steps": steps, "eta": eta, "guidance": guidance})
        labels = {name: label for label, name in self.classes.items()}
        names = list(labels) if classes is None else [classes] if isinstance(classes, str) else list(map(str, classes))
        if per_class < 1 or not names:
            raise DiffreplayError("Ask for at least one image of at least one class.")
        for name in names:
            if name not in labels:
                raise DiffreplayError(f"The model has no class '{name}'. {suggest(name, labels)}")
        return generate(self._denoiser, {labels[name]: per_class for name in names}, sampler, seed)


def load(checkpoint: str | Path, *, device: str = "auto", precision: str = "fp32") -> Model:
    """`device` and `precision` are as under `compute` in the config. In fp32, devices agree within rounding."""
    compute = validate(Compute, {"device": device, "precision": precision})
    return Model(load_denoiser(Path(checkpoint)), select_hardware(compute))
