"""Keeping a model from learning its task's pictures by heart."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from diffreplay.config.sampler import Sampler
from diffreplay.config.train import Train
from diffreplay.core.errors import warn
from diffreplay.data.image_set import ImageSet, rows_of
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.learner import TrainingStep
from diffreplay.models.pixels import to_floats
from diffreplay.models.sampling import generate
from diffreplay.storage.model_folder import MOST_COPIES, MOST_LOOKS, VIEWS_BETWEEN_LOOKS
from diffreplay.training.copies import CopySearch

# Refinement and a finer sampler add copies, so the watch is warier than the search by which a model is refused.
WARY_DEVIATIONS = 2.75
TOLERATED_COPIES = MOST_COPIES / 2
# The watch's moving average of the weights spans about this share of the steps between two looks.
AVERAGED_SHARE = 0.25
# So many samples at most are drawn to stand in for the pictures of a class that began to be copied.
STAND_INS = 200


class CopyWatch:
    """Looks at samples now and then. If a class's are copies, the model goes back to the last weights that drew none.

    That class then rehearses samples of those weights in place of its pictures, so that the others can learn on.
    In the midst of training the weights are rough, so the watch draws its samples from a moving average of them.
    """

    name = "(copy watch)"

    def __init__(self, model: Denoiser, images: ImageSet, train: Train) -> None:
        self._model = model
        self._images = images
        self._steps = train.steps
        self._sampler = train.watching_sampler
        self._interval = max(steps_between_looks(images, train.batch_size), train.steps // MOST_LOOKS)
        self._weights = [weights for weights in model.parameters() if weights.requires_grad]
        self._average = _copy_of(self._weights)
        self._last_safe = _copy_of(self._weights)
        self._stand_ins: dict[int, Tensor] = {}
        self._stopped_at: dict[int, int] = {}
        """For each class that began to be copied, the step at which that was seen."""

    def replace_pictures(self, step: TrainingStep) -> None:
        """Put stand-ins into a batch, for the classes that may see no more of their pictures."""
        for label, stand_ins in self._stand_ins.items():
            picks = torch.randint(len(stand_ins), (len(step.images),), device=stand_ins.device)
            is_replaced = (step.labels == label) & ~step.is_replay
            step.images = torch.where(is_replaced.view(-1, 1, 1, 1), to_floats(stand_ins[picks]), step.images)

    @torch.no_grad()
    def ends_training(self, done: int) -> bool:
        """Follow the weights after `done` steps, look at samples if that is due, and say whether training must end."""
        is_last = done == self._steps
        newest_share = 1.0 if is_last else min(1 / (AVERAGED_SHARE * self._interval), 1.0)
        for average, weights in zip(self._average, self._weights, strict=True):
            average.lerp_(weights, newest_share)
        is_due = is_last or done % self._interval == 0
        if not is_due:
            return False

        copied = self._classes_that_the_average_copies()
        if not copied:
            _assign(self._last_safe, self._average)
            return False
        _assign(self._weights, self._last_safe)
        _assign(self._average, self._last_safe)
        # If stand-ins have not kept a class from being copied, nothing will.
        have_failed = any(label in self._stand_ins for label in copied)
        # A class that was stopped before keeps its earlier step.
        self._stopped_at = dict.fromkeys(copied, done) | self._stopped_at
        are_all_stopped = len(self._stopped_at) == len(self._images.names)
        if is_last or have_failed or are_all_stopped:
            return True
        self._draw_stand_ins(copied)
        return False

    def warn_of_stopped_classes(self) -> None:
        for label, done in self._stopped_at.items():
            warn(
                f"After {done:,} of {self._steps:,} steps the model began to redraw the pictures of "
                f"'{self._images.names[label]}', so it went back a little and saw no more of them. With more pictures "
                "it could learn that class for longer, and draw it better."
            )

    def state(self) -> dict[str, Tensor]:
        groups: dict[str, Mapping[int, Tensor]] = {
            "average": dict(enumerate(self._average)),
            "safe": dict(enumerate(self._last_safe)),
            "stand_ins": self._stand_ins,
            "stopped_at": {label: torch.tensor(done) for label, done in self._stopped_at.items()},
        }
        return {f"{group}.{key}": tensor for group, tensors in groups.items() for key, tensor in tensors.items()}

    def load(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        places = range(len(self._weights))
        _assign(self._average, [state[f"average.{place}"] for place in places])
        _assign(self._last_safe, [state[f"safe.{place}"] for place in places])
        stopped = [label for label in self._images.names if f"stopped_at.{label}" in state]
        self._stopped_at = {label: int(state[f"stopped_at.{label}"]) for label in stopped}
        self._stand_ins = {label: state[f"stand_ins.{label}"].to(device) for label in stopped}

    def _classes_that_the_average_copies(self) -> list[int]:
        current = _copy_of(self._weights)
        _assign(self._weights, self._average)
        samples = self._draw(dict.fromkeys(self._images.names, self._model.samples_scored), self._sampler)
        _assign(self._weights, current)

        copied = []
        for label, search in self._searches.items():
            are_copies = search.are_copies(samples.pixels[samples.labels == label])
            if search.share_beyond_chance(are_copies) >= TOLERATED_COPIES:
                copied.append(label)
        return copied

    def _draw_stand_ins(self, labels: Sequence[int]) -> None:
        for label in labels:
            samples = self._draw({label: min(STAND_INS, 4 * self._model.samples_scored)}, Sampler(steps=20)).pixels
            are_copies = self._searches[label].are_copies(samples)
            # The copies are left out, but one sample must stay.
            originals_first = are_copies.argsort(stable=True)
            original_count = int((~are_copies).sum())
            kept = originals_first[: max(original_count, 1)]
            self._stand_ins[label] = torch.from_numpy(samples)[kept].to(self._model.device)
        # Each class takes random numbers in `replace_pictures`, so they must be in the order that `load` gives them.
        self._stand_ins = {label: self._stand_ins[label] for label in self._images.names if label in self._stand_ins}

    def _draw(self, counts: Mapping[int, int], sampler: Sampler) -> ImageSet:
        with self._model.evaluating(), self._model.without_experts():
            return generate(self._model, counts, sampler, seed=0)

    @cached_property
    def _searches(self) -> dict[int, CopySearch]:
        images = self._images.without_padding()
        pictures = {label: rows_of(images.pixels, images.indices_of(label)) for label in images.names}
        return {label: CopySearch(own, self._model.codec, WARY_DEVIATIONS) for label, own in pictures.items()}


def steps_between_looks(images: ImageSet, batch_size: int) -> int:
    """Count the steps in which each picture of the smallest class is seen `VIEWS_BETWEEN_LOOKS` times."""
    fewest_pictures = min(len(images.indices_of(label)) for label in images.names)
    return max(VIEWS_BETWEEN_LOOKS * fewest_pictures * len(images.names) // batch_size, 1)


def _copy_of(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [tensor.detach().clone() for tensor in tensors]


def _assign(targets: Iterable[Tensor], values: Iterable[Tensor]) -> None:
    for target, value in zip(targets, values, strict=True):
        target.copy_(value)
