"""The public Python interface: studies, lessons, sampling, and what your own code extends or receives."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field
from torch import nn

from diffreplay.classify.answers import Answers
from diffreplay.classify.classifier import Classifier
from diffreplay.classify.pictures import classify
from diffreplay.config.base import Settings, validate
from diffreplay.config.compute import Compute
from diffreplay.config.network import Network
from diffreplay.config.sampler import Sampler
from diffreplay.core.errors import DiffreplayError, printable, suggest, warn
from diffreplay.data.image_set import ImageSet
from diffreplay.lessons.forgetting import forget
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.renaming import rename
from diffreplay.lessons.teaching import learn
from diffreplay.methods.refiner import Refinement, Refiner
from diffreplay.methods.rewards.context import RewardContext
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.hardware import Hardware, select_hardware, without_tf32
from diffreplay.models.learner import TrainingStep
from diffreplay.models.merged_classes import drawn_by_name
from diffreplay.models.objectives import Objective
from diffreplay.models.pixels import to_floats
from diffreplay.models.pretrained import pretrained_denoiser
from diffreplay.models.sampling import SamplingStep, generate
from diffreplay.models.text_to_image.denoiser import TextToImageDenoiser
from diffreplay.pipeline.run.running import Config, run_study
from diffreplay.results import Results
from diffreplay.storage.checkpoints import LEARNER_KINDS, learner_in
from diffreplay.storage.header import named_code
from diffreplay.storage.model_folder import DRAWS_COPIES, MANIFEST
from diffreplay.storage.start import Start
from diffreplay.streams.base import LatentGenerator
from diffreplay.streams.spec import load_learner
from diffreplay.training.checkpoints import load_denoiser
from diffreplay.training.method import Method, ReplayTask, Task

__all__ = [
    "Answers",
    "Classifier",
    "DiffreplayError",
    "ImageSet",
    "Lesson",
    "Method",
    "Model",
    "Objective",
    "Refinement",
    "Refiner",
    "ReplayTask",
    "Results",
    "RewardContext",
    "SamplingStep",
    "Task",
    "TrainingStep",
    "classify",
    "forget",
    "learn",
    "load",
    "rename",
    "run",
    "to_floats",
]


def run(config: Config, *, cores: int | None = None, options: Sequence[str] = ()) -> Results:
    """Run a study in the current folder, on all cores by default. `options` go to Snakemake.

    `config` is laid over the defaults alone, not over the folder's config.yaml. Finished work is not done again.
    """
    return Results(run_study(config, cores=cores, options=options))


class _Request(Settings):
    per_class: int = Field(le=1_000_000)
    seed: int
    classes: tuple[object, ...] | None


class Model:
    """A trained generator. Get one from `load`."""

    def __init__(self, learner: Denoiser | LatentGenerator, hardware: Hardware) -> None:
        self._learner = learner.to_device(hardware)

    @property
    def module(self) -> nn.Module:
        """The torch module itself. A diffusion model's is the one that a method gets as `task.model`."""
        return self._learner

    @property
    def classes(self) -> Mapping[int, str]:
        """The name of each label that the model has been taught, in order of arrival. A merged class has several."""
        return dict(self._learner.classes)

    def sample(
        self,
        per_class: int,
        *,
        classes: Sequence[str] | None = None,
        prompt: str | None = None,
        seed: int = 0,
        steps: int | None = None,
        eta: float | None = None,
        guidance: float | None = None,
        order: int | None = None,
        finish: str | None = None,
    ) -> ImageSet:
        """Draw images of the named classes, by default all. The n-th image of a class does not depend on the others.

        Settings of the sampler that are not given are the checkpoint's. `finish` names a pretrained model, as
        `model.pretrained` does, that redraws the fine detail. A text-to-image model draws `prompt` in place of a
        class's own, by default for each class that it names.
        """
        asked = {"steps": steps, "eta": eta, "guidance": guidance, "order": order}
        given = {name: value for name, value in asked.items() if value is not None}
        names = [classes] if isinstance(classes, str | int) else classes
        if prompt is not None and names is None:
            names = self._text_to_image().classes_named_in(prompt)
        request = validate(_Request, {"per_class": per_class, "seed": seed, "classes": names}, "The request")
        known_names = self._known_names(request)
        model = self._learner if prompt is None else self._text_to_image().with_prompt(prompt)
        if isinstance(model, LatentGenerator):
            unused = [*given, "finish"] if finish else list(given)
            if unused:
                raise DiffreplayError(f"This model draws an image in one pass, so it takes no {' or '.join(unused)}.")
            with without_tf32():
                draw = partial(model.generate, seed=request.seed)
                return drawn_by_name(draw, model.classes, {}, known_names, request.per_class)

        sampler = validate(Sampler, dict(model.sampler) | given, "The request")
        finisher = None
        if finish:
            if not model.codec.sketches_are_exact:
                raise DiffreplayError("This model's autoencoder draws the fine detail, so it takes no finish.")
            finisher = pretrained_denoiser(Network(pretrained=str(finish)), model.shape).to_device(model.hardware)
        with without_tf32():
            draw = partial(generate, model, sampler=sampler, seed=request.seed, finisher=finisher)
            images = drawn_by_name(draw, model.classes, model.pictures, known_names, request.per_class)
            return model.codec.decoded(images)

    def _text_to_image(self) -> TextToImageDenoiser:
        if not isinstance(self._learner, TextToImageDenoiser):
            raise DiffreplayError("This model knows its classes by their names alone, so it takes no prompt.")
        return self._learner

    def _known_names(self, request: _Request) -> list[str]:
        labels = {name: label for label, name in self.classes.items()}
        names = list(labels if request.classes is None else map(str, request.classes))
        if request.per_class < 1 or not names:
            raise DiffreplayError("Ask for at least one image of at least one class.")
        for name in names:
            if name not in labels:
                raise DiffreplayError(f"The model has no class '{name}'. {suggest(name, labels)}")
        return list(dict.fromkeys(names))


def load(
    checkpoint: str | Path, *, device: str = "auto", precision: str | None = None, trust_code: bool = False
) -> Model:
    """Open a model folder, a task's folder or a checkpoint.

    `device` and `precision` are as under `compute` in the config. The precision is by default fp32, in which
    devices agree within rounding, and auto for a text-to-image model.
    A checkpoint with a user's backbone, objective or added layers names their code, which runs only if `trust_code`.
    """
    compute = validate(Compute, {"device": device, "precision": precision or "fp32"})
    start = Start(Path(checkpoint))
    is_checkpoint = not any((start.given / name).exists() for name in ("model_index.json", MANIFEST))
    kind = learner_in(start.model) if is_checkpoint else "diffusion"
    learner = _load_diffusion(start, trust_code) if kind == "diffusion" else _load_other_generator(start.model, kind)
    if precision is None and isinstance(learner, TextToImageDenoiser):
        compute = compute.model_copy(update={"precision": "auto"})
    return Model(learner, select_hardware(compute))


def _load_diffusion(start: Start, trust_code: bool) -> Denoiser:
    for name in start.copied:
        warn(DRAWS_COPIES.format(printable(name)))
    denoiser = load_denoiser(start.model, trusted=named_code(start.description) if trust_code else ())
    denoiser.sampler = start.sampler
    return denoiser


def _load_other_generator(path: Path, kind: str) -> LatentGenerator:
    learner = load_learner(path, kind)
    if not isinstance(learner, LatentGenerator):
        raise DiffreplayError(f"{path} holds a {LEARNER_KINDS[kind]}, which draws no images.")
    return learner
