"""The diffusion learner, whatever its backbone."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from diffreplay.config.data import ImageShape
from diffreplay.config.network import NOISE_LEVELS, Model
from diffreplay.config.sampler import Sampler, uneven_stride
from diffreplay.config.train import Train
from diffreplay.core.errors import DiffreplayError
from diffreplay.models.augmentation import augmented
from diffreplay.models.codec import Codec
from diffreplay.models.experts import Expert, Experts
from diffreplay.models.hardware import Hardware
from diffreplay.models.learner import Learner, TrainingStep
from diffreplay.models.objectives import objective_of
from diffreplay.storage.header import Adapter, Extension
from diffreplay.storage.model_folder import SAMPLES_SCORED
from diffreplay.storage.references import FileReference

# The weight of the loss on padding. At 0, the model would draw noise where no picture of the class reaches.
PADDING_WEIGHT = 0.003


class Denoiser(Learner):
    """Given a noisy image, its noise level and its class, predicts what its objective asks for."""

    reads_mirroring = False
    """Whether it can take a step's `conditions`. Any other network learns a mirrored image without its class."""
    samples_scored = SAMPLES_SCORED
    """How many samples of a class are drawn to score it, or to search it for copies."""
    file: FileReference | None = None
    """The checkpoint from which its own network was loaded."""
    base: FileReference | None = None
    """A checkpoint that shares weights with it, so that its own need not hold those again."""

    def __init__(self, settings: Model, shape: ImageShape) -> None:
        super().__init__(shape)
        self.settings = settings
        self.canvas = shape.height, shape.width
        """The size that the network itself takes, which may be a little larger."""
        self.objective = objective_of(settings)
        self.alpha_bar = self.objective.alpha_bars().float()
        self.codec = Codec()
        """What turns the model's own images, which have `shape`, into pictures."""
        self.recipe = Train()
        self.sampler = Sampler()
        """How it is sampled unless told otherwise. Training cannot know its study's, so `Start.sampler` gives that."""

        # What it has been taught.
        self.guidable = False
        """Whether it has also been taught without classes, which guidance needs."""
        self.tasks_learned = 0
        self.pictures: dict[int, int] = {}
        """How many pictures of each class it has been taught from."""
        self.prompts: dict[int, str] = {}
        """The text for which each label stands, in a text-to-image model."""
        self.copied: tuple[int, ...] = ()
        """The labels of the classes of which it was found to draw near copies of real pictures."""

        # What methods have added to it.
        self.experts = Experts()
        """A network for each task, if it keeps those. Its own network is then the newest of them."""
        self.adapter: Adapter | None = None
        self.extensions: tuple[Extension, ...] = ()
        self.added_bytes = 0
        """The size of the tensors that the extensions have added."""
        self.frozen_by: tuple[str, ...] = ()
        """The methods that froze parameters. Without any of them, a task trains all."""

    @property
    def network(self) -> nn.Module:
        """The backbone."""
        raise NotImplementedError

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        """Ask the backbone, in the form that it takes."""
        raise NotImplementedError

    def outer_layers(self) -> Iterator[nn.Module]:
        """Yield the layers that read the image or write the prediction."""
        raise NotImplementedError

    @property
    def no_class(self) -> int:
        """The label of an image whose class is withheld."""
        return self.settings.max_classes

    @property
    def weight_bytes(self) -> int:
        return sum(weights.nbytes for weights in self.parameters())

    @property
    def most_at_once(self) -> int:
        """How many images it takes at once to keep its device busy, in work without gradients."""
        return self.hardware.batch_size(self.shape.side)

    @property
    def learning_labels(self) -> list[int]:
        """The classes that training may still change: all but those which only frozen experts draw."""
        if not self.experts:
            return list(self.classes)
        return list(self.experts.learning.pictures) if self.experts.learning else []

    @contextmanager
    def without_experts(self) -> Iterator[None]:
        """Let the model's own network answer for every class meanwhile."""
        experts = self.experts
        self.experts = Experts()
        try:
            yield
        finally:
            self.experts = experts

    def class_tables(self) -> dict[str, Tensor]:
        """Give the parameters that have a row for each label, by their names."""
        return {
            f"{name}.weight": layer.weight
            for name, layer in self.named_modules()
            if isinstance(layer, nn.Embedding) and layer.num_embeddings == self.no_class + 1
        }

    def to_device(self, hardware: Hardware, calls: int = 0) -> Self:
        super().to_device(hardware)
        self.codec.hardware = hardware
        self.alpha_bar = self.alpha_bar.to(hardware.device)
        on_cuda = hardware.device.type == "cuda"
        # On a CPU, channels-last slows GroupNorm by more than it speeds the convolutions.
        # A user's backbone may call `view`, and a layer that a method added may have five axes.
        if on_cuda and not self.settings.backbone:
            for layer in self.network.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.to(memory_format=torch.channels_last)
        if calls and hardware.compiles(calls):
            self.is_compiled = True
            self.network.compile(mode="reduce-overhead" if on_cuda else None, dynamic=False)
        return self

    def network_of(self, expert: Expert | None) -> "Denoiser":
        """Give the model that draws for this expert: a frozen one, or else this one itself."""
        if expert is None or expert.file is None:
            return self
        frozen = self.experts.network_in(expert.file)
        frozen.codec = self.codec
        frozen.prompts = self.prompts
        return frozen if frozen.hardware == self.hardware else frozen.to_device(self.hardware)

    def forward(self, noisy: Tensor, timesteps: Tensor, labels: Tensor, *, classes: Tensor | None = None) -> Tensor:
        """Predict from [batch, channels, height, width], [batch] and [batch] a tensor like the first, in fp32.

        Outside training, each image goes to the newest expert of its label. If labels are withheld, `classes` gives
        the true ones.
        """
        if self.is_compiled and noisy.is_cuda:
            torch.compiler.cudagraph_mark_step_begin()
        if self.experts and not self.training:
            prediction = self._predict_by_experts(noisy, timesteps, labels, labels if classes is None else classes)
        else:
            with self.hardware.autocast(noisy):
                prediction = self.predict(noisy, timesteps, labels)
        # A copy, because a CUDA graph writes its next result into the same memory.
        return prediction.to(torch.float32, copy=True)

    def _predict_by_experts(self, noisy: Tensor, timesteps: Tensor, labels: Tensor, classes: Tensor) -> Tensor:
        networks = [self.network_of(self.experts.newest_of(label)) for label in classes.tolist()]
        timesteps = timesteps.expand(len(noisy))
        prediction = torch.empty_like(noisy)
        for network in dict.fromkeys(networks):
            rows = [row for row, chosen in enumerate(networks) if chosen is network]
            with self.hardware.autocast(noisy):
                prediction[rows] = network.predict(noisy[rows], timesteps[rows], labels[rows]).float()
        return prediction

    def scales(self, timesteps: Tensor) -> tuple[Tensor, Tensor]:
        """Give the signal and the spread at these timesteps, each [batch, 1, 1, 1]."""
        alpha_bar = self.alpha_bar[timesteps].view(-1, 1, 1, 1)
        return alpha_bar.sqrt(), (1 - alpha_bar).sqrt()

    def add_noise(self, images: Tensor, timesteps: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Give the noisy images, and what the network should predict from them."""
        signal, spread = self.scales(timesteps)
        return signal * images + spread * noise, self.objective.target(images, noise, signal, spread)

    def noise_levels_of(self, steps: int) -> tuple[list[int], float]:
        """Give the timesteps of a sampler of so many steps, and the alpha_bar at which it ends.

        diffusers calls this spacing trailing.
        """
        if uneven_stride(steps):
            raise DiffreplayError(f"The sampler's steps {uneven_stride(steps)}.")
        return list(range(NOISE_LEVELS - 1, -1, -(NOISE_LEVELS // steps))), 1.0

    def take_on(self, names: Mapping[int, str], prompts: Mapping[str, str]) -> None:
        """Add the classes that a task teaches. A text-to-image model finds their prompts here, by their names."""
        self.classes |= names

    def train_by(self, recipe: Train) -> None:
        """Set how the coming steps augment images, withhold labels and choose noise levels, and reset the sampler."""
        self.recipe = recipe
        self.guidable = recipe.label_dropout > 0
        self.sampler = Sampler()

    def sample_timesteps(self, step: TrainingStep) -> None:
        """Augment the images, withhold some labels, and draw the timesteps."""
        count = len(step.labels)
        is_mirrored = self._augment(step)
        is_withheld = torch.rand(count, device=self.device) < self.recipe.label_dropout
        if self.recipe.flip and self.reads_mirroring:
            step.is_mirrored = is_mirrored
        else:
            is_withheld |= is_mirrored
        step.classes = step.labels
        step.labels = step.labels.masked_fill(is_withheld, self.no_class)
        step.timesteps = _random_timesteps(self.recipe.noise_levels, count, self.device)
        step.weights = torch.ones(count, device=self.device)

    def _augment(self, step: TrainingStep) -> Tensor:
        """Change the step's images at random, and say which are mirrored."""
        if step.is_picture is None:
            step.images, is_mirrored = augmented(step.images, self.recipe)
            return is_mirrored
        # As one more channel, the mask of the padding moves with its image.
        with_mask, is_mirrored = augmented(torch.cat([step.images, step.is_picture], dim=1), self.recipe)
        step.images = with_mask[:, :-1]
        step.is_picture = with_mask[:, -1:].bool()
        return is_mirrored

    def add_noise_to(self, step: TrainingStep) -> None:
        step.noisy, step.target = self.add_noise(step.images, step.timesteps, torch.randn_like(step.images))

    def loss(self, step: TrainingStep) -> Tensor:
        step.prediction = self(step.noisy, step.conditions, step.labels)
        errors = (step.prediction - step.target).square()
        if step.is_picture is not None:
            errors = torch.where(step.is_picture, errors, PADDING_WEIGHT * errors)
        return (step.weights * errors.flatten(1).mean(1)).mean()


def _random_timesteps(distribution: str, count: int, device: torch.device) -> Tensor:
    if distribution == "uniform":
        return torch.randint(NOISE_LEVELS, (count,), device=device)
    if distribution == "stratified":
        # Shuffled, as replayed images have fixed places in a batch.
        times = (torch.randperm(count, device=device) + torch.rand(count, device=device)) / count
    else:
        times = torch.randn(count, device=device).sigmoid()
    return (times * NOISE_LEVELS).long().clamp(max=NOISE_LEVELS - 1)
