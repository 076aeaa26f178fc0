"""A few steps of a strategy's own code, through all that a study will do with it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from diffreplay.config.learning import Sampler
from diffreplay.data.image_set import ImageSet
from diffreplay.diffusion.sampling import generate
from diffreplay.errors import DiffreplayError
from diffreplay.hardware import Hardware
from diffreplay.stages import TryPlugins
from diffreplay.training.resume import Resumable
from diffreplay.training.state import load_denoiser, save_denoiser, save_states
from diffreplay.training.tasks import take_over, train_task


def try_tasks(
    tasks: Sequence[ImageSet], start: Path | None, kept: Path | None, settings: TryPlugins, hardware: Hardware
) -> None:
    """Nothing is kept of it. Real images stand in for the replay set."""
    sizes = set()
    with tempfile.TemporaryDirectory() as folder:
        for number, images in enumerate(tasks, 1):
            own = settings.model_copy(update={"task": number})
            replay = tasks[number - 2] if settings.replays and (number > 1 or start) else None
            model, methods = take_over(own, start, kept, hardware.device)
            saving = Resumable(Path(folder, f"{number}.resume"), save_every_seconds=0)
            model, _ = train_task(images, replay, model, own, hardware, saving, methods=methods)
            sizes.add(sum(weights.numel() for weights in model.parameters()))
            if settings.needs_fixed_parameters and len(sizes) > 1:
                raise DiffreplayError(
                    f"{' and '.join(method.title for method in methods)} adds parameters after the first task, but the "
                    "strategy's penalty needs the same ones in every task. Leave out one of the two."
                )
            save_denoiser(start := Path(folder, "model"), model)
            save_states(kept := Path(folder, "state"), methods)
        assert start
        model = load_denoiser(start, settings.references_with(())).to_device(hardware)
        generate(model, {next(iter(model.classes)): 1}, Sampler(steps=2), seed=0)
